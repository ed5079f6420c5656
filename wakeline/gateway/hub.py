"""What all requests of one gateway share."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from contextvars import ContextVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from wakeline.client.client import Client
from wakeline.gateway.auth.access import Door
from wakeline.gateway.settings import Settings
from wakeline.kernel.admission.checks import traceparent_in
from wakeline.kernel.types.limits import Limits
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import inbox, log
from wakeline.store.store import Store
from wakeline.workers.common.settings import Durability
from wakeline.workers.metrics.of_pool import PoolGauges

_PATIENCE_SECONDS = 2
"""Short, since the caller can try again, and a proxy in between may not wait."""

traceparent_header: ContextVar[str | None] = ContextVar("traceparent_header", default=None)


class Hub(Client):
    """One client, and so a fixed number of connections to Redis, however many callers there are."""

    def __init__(
        self, settings: Settings, url: str | None, namespace: str | None, durability: Durability | None = None
    ) -> None:
        super().__init__(url, namespace=namespace, patience=_PATIENCE_SECONDS, durability=durability)
        self.settings = settings
        self.door = Door(settings, self._namespace)
        self.is_draining = False
        self._waits: set[asyncio.Timeout] = set()
        self.registry = registry = CollectorRegistry()
        self.requests = Counter(
            "wakeline_http_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "wakeline_http_seconds", "Time until an answer begins.", ["route"], registry=registry
        )
        self.viewers = Gauge("wakeline_http_viewers", "Open event streams.", registry=registry)
        self.pool = PoolGauges()
        registry.register(self.pool)

    @property
    def limits(self) -> Limits:
        return self._limits

    def _traceparent(self) -> str | None:
        # The standard says to ignore a header that is not valid.
        return traceparent_in(traceparent_header.get())

    async def store(self) -> Store:
        return await self._store()

    async def locate(self, session: str) -> tuple[Store, SessionKeys]:
        """Raises NotFound."""
        return (await self._existing(session))[:2]

    async def kind_of_wait(self, session: str, call: str) -> str | None:
        """None if the call waits no more. Raises NotFound if it never did."""
        store, keys = await self.locate(session)
        if not await log.has_asked(store, keys, call):
            raise inbox.unknown_call(session, call)
        return next((each.kind for each in await self.approvals(session) if each.call == call), None)

    def drain(self) -> None:
        """End every wait, so that its caller goes on at another gateway."""
        self.is_draining = True
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(0)

    @contextlib.asynccontextmanager
    async def waiting(self, seconds: float | None) -> AsyncIterator[None]:
        """The block is left quietly after this time, or when the gateway drains."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0 if self.is_draining else seconds) as wait:
                self._waits.add(wait)
                try:
                    yield
                finally:
                    self._waits.discard(wait)
