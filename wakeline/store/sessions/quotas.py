"""Counts the bytes that one sender stores. Sessions lie in other slots, so each write is charged first."""

from typing import NamedTuple

from wakeline.kernel.log.commands import SIGNAL_MS, NamedSignal, Prompt
from wakeline.kernel.types.limits import Limits
from wakeline.store.scripts import Script
from wakeline.store.sessions.posting import digest, key_digests
from wakeline.store.store import Store

_CHARGE = Script("sessions/charge")


class Quota(NamedTuple):
    """`owner` is stored, so it must be no secret. The count is kept for `seconds` after its last change."""

    owner: str
    limit_bytes: int
    seconds: int


async def charge(store: Store, quota: Quota, request: str, size: int) -> tuple[bool, int]:
    """Whether the request fits, and the owner's total. A size of 0 takes its charge back."""
    arguments = (request, size, quota.limit_bytes, quota.seconds)
    fits, total = await store.link.run(_CHARGE, (store.keys.quota(quota.owner),), arguments)
    return bool(fits), total


async def is_resend(store: Store, session: str, prompt: Prompt, limits: Limits) -> bool:
    """Whether the session has this prompt under its key, so that accepting it again stores nothing."""
    key, content = key_digests(prompt)
    held = key and await store.link.call("HGET", store.keys.of(session).head, f"key:{key}")
    if not held:
        return False
    _, first_digest, at_ms = held.decode().split()
    return bool(first_digest == content and store.clock.now_ms() - int(at_ms) < limits.key_seconds * 1000)


async def has_signal_key(store: Store, session: str, signal: NamedSignal, limits: Limits) -> bool:
    """Whether the session has had this signal's key, so that posting it again stores nothing."""
    head = store.keys.of(session).head
    held = signal.key and await store.link.call("HGET", head, f"signal:{digest(signal.key.encode())}")
    if not held:
        return False
    return store.clock.now_ms() - int(held.split()[1]) < max(SIGNAL_MS, limits.key_seconds * 1000)
