"""A client whose writes count against a quota, for the gateway's limited tokens."""

import contextlib
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence

import msgspec

from wakeline.client.client import Client
from wakeline.client.connection import Connection
from wakeline.client.rewinds import Rewind
from wakeline.kernel.log.commands import Decision, NamedSignal, Prompt
from wakeline.kernel.log.events import Event
from wakeline.kernel.types.errors import NotFound, OverQuota, Refused, Unavailable
from wakeline.store.sessions import log, quotas
from wakeline.store.sessions.outbox import Address
from wakeline.store.sessions.quotas import Quota as Quota

_RECORD_BYTES = 1024
"""What Redis keeps beside the content: keys, marks, and the events that start and end a run."""
_SMALL_DECISION_BYTES = 16 << 10
"""A decision up to this size is never refused, so that a run which waits can always be ended."""


class MeteredClient(Client):
    """A request that stores nothing is refunded. One whose fate is unknown stays charged."""

    def __init__(self, connection: Connection, quota: Quota) -> None:
        self._connection, self._quota = connection, quota

    async def _accept(self, session: str, prompt: Prompt, reply: Address | None) -> str:
        try:
            request = await self._charge(_size_of(prompt), self._quota)
        except OverQuota:
            if await quotas.is_resend(await self._store(), session, prompt, self._limits):
                return await super()._accept(session, prompt, reply)
            raise
        async with self._refunded_if_refused(request):
            run = await super()._accept(session, prompt, reply)
        if run != prompt.run:
            await self._refund(request)
        return run

    async def _signal(self, session: str, signal: NamedSignal) -> bool:
        try:
            request = await self._charge(_size_of(signal), self._quota)
        except OverQuota:
            if await quotas.has_signal_key(await self._store(), session, signal, self._limits):
                return await super()._signal(session, signal)
            raise
        async with self._refunded_if_refused(request):
            is_first = await super()._signal(session, signal)
        if not is_first:
            await self._refund(request)
        return is_first

    async def _create(
        self, session: str, events: Sequence[Event], agent: str | None = None, kept: Mapping[str, bytes] = {}
    ) -> None:
        size = (
            _RECORD_BYTES
            + sum(len(msgspec.json.encode(each)) for each in events)
            + sum(map(len, kept.values()))
        )
        async with self._refunded_if_refused(await self._charge(size, self._quota)):
            await super()._create(session, events, agent, kept)

    async def _append(self, session: str, rewind: Rewind, reply: Address | None) -> bool:
        request = await self._charge(_RECORD_BYTES + rewind.size, self._quota)
        async with self._refunded_if_refused(request):
            is_stored = await super()._append(session, rewind, reply)
        if not is_stored:
            await self._refund(request)
        return is_stored

    async def _decide(self, session: str, decision: Decision) -> bool:
        size = _size_of(decision)
        if size <= _SMALL_DECISION_BYTES:
            if is_first := await super()._decide(session, decision):
                with contextlib.suppress(Unavailable):
                    await self._charge(size, self._quota._replace(limit_bytes=2**53))
            return is_first
        try:
            request = await self._charge(size, self._quota)
        except OverQuota:
            store, keys = await self._connection.locate(session)
            has_asked = await log.has_asked(store, keys, decision.call)
            if has_asked and not await log.undecided(store, keys, [decision.call]):
                return False
            raise
        async with self._refunded_if_refused(request):
            is_first = await super()._decide(session, decision)
        if not is_first:
            await self._refund(request)
        return is_first

    async def _charge(self, size: int, quota: Quota) -> str:
        """Returns the request's id, for a refund."""
        request = secrets.token_hex(8)
        fits, total = await quotas.charge(await self._store(), quota, request, size)
        if not fits:
            raise OverQuota(
                "limit",
                f"The token has stored {total:,} bytes, and this would add {size:,}; "
                f"its limit is {quota.limit_bytes:,} (max_stored_bytes). Send less, or get a new token.",
            )
        return request

    @contextlib.asynccontextmanager
    async def _refunded_if_refused(self, request: str) -> AsyncIterator[None]:
        try:
            yield
        except (Refused, NotFound):
            await self._refund(request)
            raise

    async def _refund(self, request: str) -> None:
        with contextlib.suppress(Unavailable):
            await quotas.charge(await self._store(), self._quota, request, 0)


async def post_decision(client: Client, session: str, decision: Decision) -> bool:
    """For a decision that is parsed already. It counts against the client's quota, if there is one."""
    return await client._decide(session, decision)


def _size_of(command: Prompt | Decision | NamedSignal) -> int:
    return _RECORD_BYTES + len(msgspec.json.encode(command))
