"""Posts a webhook's results, at least once. Every worker that has the webhook takes a share of them."""

import asyncio
import contextlib
import math
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from wakeline.kernel.types.errors import SetupError, WakelineError
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.shared.webhooks import Failures, Posts
from wakeline.workers.agents.webhook import Webhook
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services

if TYPE_CHECKING:
    from wakeline.workers.background.webhook_request import PostFailure

_SLOTS = 32
_RETRY_SLOTS = 16
"""The others stay free for new results."""
_REST_SECONDS = 1.0
"""How long a slot stays taken after a failure. This bounds the rate at which a backlog fails."""
_FIRST_WAIT_SECONDS = 4.0
_LONGEST_WAIT_SECONDS = 3600.0
_GIVE_UP_SECONDS = 24 * 3600.0
_POLL_SECONDS = 2.0
_STOP_SECONDS = 0.75
_WARN_SECONDS = 60


async def check_settings(webhook: Webhook) -> None:
    """Raises SetupError for certificates or a proxy with which nothing could be posted."""
    from wakeline.workers.models.http.transport import open_client

    try:
        async with open_client(webhook._endpoint):
            pass
    except SetupError as error:
        raise SetupError(f"The webhook {webhook.name!r} cannot start: {error}.") from None


async def keep_posting(webhook: Webhook, services: Services) -> None:
    # The HTTP client takes long to import, and a worker without webhooks may not need it.
    from wakeline.workers.background.webhook_request import post
    from wakeline.workers.models.http.transport import open_client

    reader = services.store.with_own_connection(patience=None)
    try:
        async with open_client(webhook._endpoint) as http:
            send = partial(post, http, webhook, services.store.keys.namespace)
            await _Poster(webhook.name, services, send).run(Posts(reader, webhook.name))
    finally:
        await reader.close()


def wait_seconds(attempts: int, retry_after_seconds: float) -> float:
    backoff = min(_FIRST_WAIT_SECONDS * 2.0 ** min(attempts - 1, 32), _LONGEST_WAIT_SECONDS)
    return max(backoff * random.uniform(0.75, 1), min(retry_after_seconds, _LONGEST_WAIT_SECONDS))


class _Poster:
    def __init__(
        self,
        name: str,
        services: Services,
        send: Callable[[Mapping[str, str]], Awaitable["PostFailure | None"]],
    ) -> None:
        self._name, self._services, self._send = name, services, send
        self._posts, self._wakeup = Posts(services.store, name), Wakeup()
        self._held: set[bytes] = set()
        self._slots: Counter[str] = Counter()
        self._warned_at = {False: -math.inf, True: -math.inf}
        counter = services.metrics.webhook_posts
        self._outcomes = {each: counter.labels(name, each) for each in ("delivered", "failed", "dead")}

    async def run(self, reader: Posts) -> None:
        async with asyncio.TaskGroup() as tasks:
            try:
                await self._keep_claiming(tasks, reader)
            finally:
                await self._hand_over()

    async def _keep_claiming(self, tasks: asyncio.TaskGroup, reader: Posts) -> None:
        worker, lease = self._services.worker_id, self._services.lease_seconds
        arrival: asyncio.Task[None] | None = None
        while True:
            claim = await self._posts.claim(worker, lease, self._held, *self._room())
            self._services.metrics.pool.set_webhook_age(self._name, claim.oldest_seconds)
            for kind, posts in (("retry", claim.retries), ("new", claim.new)):
                self._slots[kind] += len(posts)
                self._held.update(posts)
                for post in posts:
                    tasks.create_task(self._use_slot(kind, post))
            room, retry_room = self._room()
            if room and (arrival is None or arrival.done()):
                # Its time-out is the poll for resends, and for what a dead worker has left.
                arrival = tasks.create_task(reader.wait_for_entry(claim.last_read, _POLL_SECONDS))
                arrival.add_done_callback(self._wakeup.set)
            next_due = claim.next_due_seconds if room and retry_room else math.inf
            await self._wakeup.wait(min(next_due, lease / 3 if self._held else 2 * _POLL_SECONDS))

    def _room(self) -> tuple[int, int]:
        return _SLOTS - self._slots.total(), _RETRY_SLOTS - self._slots["retry"]

    async def _use_slot(self, kind: str, post: bytes) -> None:
        has_failed = await self._attempt(post)
        self._held.discard(post)
        if has_failed:
            await asyncio.sleep(_REST_SECONDS)
        self._slots[kind] -= 1
        self._wakeup.set()

    async def _attempt(self, post: bytes) -> bool:
        """True if it failed."""
        if (result := await self._posts.read(post)) is None:
            await self._posts.finish(post)
            return False
        if failure := await self._send(result):
            self._outcomes[await self._after_failure(post, failure)].inc()
            return True
        await self._posts.finish(post, is_delivered=True)
        self._outcomes["delivered"].inc()
        return False

    async def _after_failure(self, post: bytes, failure: "PostFailure") -> str:
        """The day counts from the first failure, and only a failure ends it. So no entry dies untried."""
        services, now_ms = self._services, self._services.store.clock.now_ms()
        earlier = await self._posts.failures(post) or Failures(0, now_ms)
        failures = earlier._replace(attempts=earlier.attempts + 1)
        if is_overdue := now_ms - failures.first_ms >= _GIVE_UP_SECONDS * 1000:
            reason = f"Webhook `{self._name}` gave up after {failures.attempts} attempts: {failure.cause}."
            if await self._posts.give_up(post, reason, services.limits):
                services.metrics.dead_entries.inc()
                log.warning("%s `wakeline resend --webhook %s` tries again.", reason, self._name)
                return "dead"
        if time.monotonic() - self._warned_at[is_overdue] > _WARN_SECONDS:
            self._warned_at[is_overdue] = time.monotonic()
            note = " Its day is over, but the dead stream has no room for it." if is_overdue else ""
            log.warning("Webhook `%s` will try a result again: %s.%s", self._name, failure.cause, note)
        wait = wait_seconds(failures.attempts, failure.retry_after_seconds)
        await self._posts.postpone(post, services.worker_id, failures, wait)
        return "failed"

    async def _hand_over(self) -> None:
        """Give the posts in flight a moment, then end their leases so that another worker need not wait."""
        deadline = time.monotonic() + _STOP_SECONDS
        while self._held and (left := deadline - time.monotonic()) > 0:
            await self._wakeup.wait(left)
        if self._held:
            with contextlib.suppress(WakelineError, TimeoutError):
                async with asyncio.timeout(_STOP_SECONDS):
                    await self._posts.claim(self._services.worker_id, 0, self._held)
