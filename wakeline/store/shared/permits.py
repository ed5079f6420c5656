"""A provider account's rate limits, shared by all workers: permits to call, and the queue for them.

A call books its start under a fresh id, which makes a resend harmless. One that would wait long is queued.
"""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple

import msgspec

from wakeline.kernel.effects import QueueRank
from wakeline.kernel.types.rate_limits import RateLimits
from wakeline.store.connection.channel import Argument
from wakeline.store.scheduling.tenant_queues import rank_of
from wakeline.store.scripts import Script
from wakeline.store.store import Store, to_dict
from wakeline.store.topics import Topic

_TAKE = Script("permits/take")
_SETTLE = Script("permits/settle")
_CALL_NEXT = Script("permits/call_next")
_PAUSE = Script("permits/pause_account")
_LEAVE = Script("permits/leave_queue")
_PLACE = Script("permits/place_in_queue")
_RENEW = Script("permits/renew_calls")

# Requests do not arrive as evenly as they leave, and a provider may count them by the second.
_SPACING = 1.05
_LEAD_MS = 500
_CALLED_MS = 3000
_RESEND_MS = 60_000
_LONGEST_CALL_MS = 3_600_000
_KINDS = ("pace", "spent", "calls", "line", "tickets", "called", "tenants")


class Ticket(NamedTuple):
    """Identifies a call in an account's rate-limit queue. `key` is the key of the model call's effect."""

    session: str
    key: str


class PermitRequest(NamedTuple):
    """`call` is a new id for each request. A permit is given if the call can start within `patience_ms`."""

    call: str
    ticket: Ticket
    tokens: int
    patience_ms: int
    rank: QueueRank
    may_queue: bool = True


class InQueue(NamedTuple):
    reason: str
    ahead: int


class Called(NamedTuple):
    """The tickets to wake, the time until the next poll (None once not slowed), and the queue's length."""

    tickets: list[Ticket]
    rest_ms: int | None
    waiting: int


def needs_settling(limits: RateLimits | None) -> bool:
    return bool(limits and (limits.tokens_per_minute or limits.concurrent_calls))


async def take(
    store: Store, account: str, limits: RateLimits | None, request: PermitRequest, lease_seconds: float
) -> int | InQueue:
    """Ask for a permit. Returns the milliseconds until the call may start (perhaps < 0), or its position."""
    keys, arguments = _shared(store, account, limits)
    call_rank = request.rank
    tenant = hashlib.sha256((call_rank.tenant or "").encode()).hexdigest()[:16]
    rank = f"{rank_of(call_rank.priority)}{int(not call_rank.is_under_way)}"
    arguments += (request.call, msgspec.json.encode(request.ticket), tenant, rank)
    arguments += (int(call_rank.has_waited), int(request.may_queue), request.tokens, request.patience_ms)
    arguments += (int(lease_seconds * 1000), _LONGEST_CALL_MS if needs_settling(limits) else _RESEND_MS)
    sent_ms = store.clock.now_ms()
    keys.append(_key(store, "booking", request.call))
    answer, number, *ran_ms = await store.link.run(_TAKE, keys, arguments)
    if answer != b"go":
        return InQueue(answer.decode(), number)
    # Subtract how late the reply was read. Node clocks may differ, so the round trip caps the correction.
    now_ms = store.clock.now_ms()
    return int(number - min(max(now_ms - ran_ms[0], 0), now_ms - sent_ms))


async def settle(store: Store, account: str, call: str, tokens: int) -> None:
    keys = (_key(store, "booking", call), _key(store, "spent", account), _key(store, "calls", account))
    await store.link.run(_SETTLE, keys, (call, tokens, _RESEND_MS))


async def renew(store: Store, account: str, calls: Iterable[str], seconds: float) -> None:
    await store.link.run(_RENEW, (_key(store, "calls", account),), (int(seconds * 1000), *calls))


async def call_next(store: Store, account: str, limits: RateLimits | None) -> Called:
    keys, arguments = _shared(store, account, limits)
    rest_ms, waiting, wake = await store.link.run(_CALL_NEXT, keys, (*arguments, _LEAD_MS, _CALLED_MS))
    tickets = [msgspec.json.decode(each, type=Ticket) for each in wake]
    return Called(tickets, None if rest_ms < 0 else rest_ms, waiting)


async def place(store: Store, account: str, ticket: Ticket) -> int | None:
    """How many calls are ahead of a ticket. None if it has been woken, or if Redis has lost it."""
    keys, arguments = _shared(store, account, None)
    ahead: int | None = await store.link.run(_PLACE, keys, (*arguments, msgspec.json.encode(ticket)))
    return ahead


async def leave(store: Store, account: str, ticket: Ticket) -> None:
    keys, arguments = _shared(store, account, None)
    await store.link.run(_LEAVE, keys, (*arguments, msgspec.json.encode(ticket)))


async def pause(store: Store, account: str, limits: RateLimits | None, until_ms: int, began_ms: int) -> None:
    """Pause the account, after a 429 to a call that started at `began_ms`."""
    keys, arguments = _shared(store, account, limits)
    await store.link.run(_PAUSE, keys, (*arguments, until_ms, began_ms, store.clock.now_ms()))


async def slowed(store: Store) -> dict[str, int]:
    """The accounts that have a rate-limit queue or a recent 429, each with the end of its pause."""
    found = await store.link.call("ZRANGE", store.keys.slowed, 0, -1, "WITHSCORES")
    return {name.decode(): int(float(score)) for name, score in to_dict(found).items()}


def subscribe_to_slowed(store: Store, listener: Callable[[str, int], None]) -> AbstractContextManager[None]:
    """`listener` gets each account as it is slowed, with the end of its pause."""

    def on_notice(notice: bytes | None) -> None:
        until_ms, _, account = (notice or b"").partition(b" ")
        if until_ms.isdigit():
            listener(account.decode(errors="replace"), int(until_ms))

    return store.listening(Topic("slowed"), on_notice)


def _shared(store: Store, account: str, limits: RateLimits | None) -> tuple[list[Argument], list[Argument]]:
    figures: list[Argument] = [0, 0, 0]
    if limits:
        gap_ms = 60_000 * _SPACING / limits.requests_per_minute if limits.requests_per_minute else 0
        figures = [f"{gap_ms:.3f}", limits.tokens_per_minute or 0, limits.concurrent_calls or 0]
    keys: list[Argument] = [*(_key(store, kind, account) for kind in _KINDS), store.keys.slowed]
    return keys, [account, store.topics(None), *figures]


def _key(store: Store, kind: str, name: str) -> bytes:
    return store.keys.of_account(kind, name)
