"""What each webhook has yet to post.

A consumer group reads the results stream, and keeps undelivered entries from being trimmed. A sorted set
says when each post is next due: at the end of its lease, or of its backoff. A post's id is its entry's, in
the results stream or, after `dead:`, in the dead stream. So no result is copied where a delete would miss it.
"""

import contextlib
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from wakeline.kernel.types.limits import Limits
from wakeline.store.connection.channel import Argument
from wakeline.store.connection.link import CommandError
from wakeline.store.scripts import Script
from wakeline.store.shared import streams
from wakeline.store.store import Store, to_dict

DEAD_KIND = "webhook"
_GROUP = "wakeline-webhook"
_RESENT = b"dead:"
_CLAIM = Script("webhooks/claim")
_FINISH = Script("webhooks/finish")
_POSTPONE = Script("webhooks/postpone")
_RESEND = Script("webhooks/resend")


class Claim(NamedTuple):
    retries: list[bytes]
    new: list[bytes]
    last_read: bytes
    next_due_seconds: float
    oldest_seconds: float


class Failures(NamedTuple):
    attempts: int
    first_ms: int


class Posts:
    """One webhook's posts."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._stream = stream = store.keys.results(name)
        # The stream's name as a hash tag puts these in its Cluster slot.
        prefix = b"%b{%b}:webhook-" % (store.keys.prefix, stream)
        self._state = prefix + b"state"
        self._keys = stream, prefix + b"due", self._state

    async def claim(
        self, worker: str, lease_seconds: float, held: Collection[bytes], room: int = 0, retry_room: int = 0
    ) -> Claim:
        """Renew the leases on `held`, and take up to `room` more posts, at most `retry_room` of them old."""
        lease_ms = int(lease_seconds * 1000)
        arguments: tuple[Argument, ...] = (_GROUP, worker, lease_ms, room, min(room, retry_room), *held)
        retries, new, last_read, due_ms, age_ms = await self._store.link.run(_CLAIM, self._keys, arguments)
        return Claim(retries, new, last_read, math.inf if due_ms < 0 else due_ms / 1000, age_ms / 1000)

    async def wait_for_entry(self, after: bytes, seconds: float) -> None:
        """This blocks the store's connection."""
        wait_ms = int(seconds * 1000)
        await self._store.link.call("XREAD", "COUNT", 1, "BLOCK", wait_ms, "STREAMS", self._stream, after)

    async def read(self, post: bytes) -> dict[str, str] | None:
        """The result's fields. None if a delete or a trim has removed it."""
        if not post.startswith(_RESENT):
            return await _fields(self._store, self._stream, post)
        dead = await _fields(self._store, self._store.keys.dead, post.removeprefix(_RESENT)) or {}
        with contextlib.suppress(msgspec.DecodeError):  # Anyone may write to the dead stream.
            return msgspec.json.decode(dead.get("fields", ""), type=dict[str, str])
        return None

    async def failures(self, post: bytes) -> Failures | None:
        stored = await self._store.link.call("HGET", self._state, b"failures:" + post)
        return _failures_in(stored) if stored else None

    async def all_failures(self, most: int) -> list[Failures]:
        found, cursor = dict[bytes, bytes](), b"0"
        while True:
            scan = ("HSCAN", self._state, cursor, "MATCH", "failures:*", "COUNT", 1000)
            cursor, flat = await self._store.link.call(*scan)
            found.update(zip(flat[::2], flat[1::2], strict=True))
            if not int(cursor) or len(found) >= most:
                return list(map(_failures_in, found.values()))[:most]

    async def postpone(self, post: bytes, worker: str, failures: Failures, seconds: float) -> None:
        arguments = (worker, post, b"%d %d" % failures, int(seconds * 1000))
        await self._store.link.run(_POSTPONE, self._keys, arguments)

    async def finish(self, post: bytes, *, is_delivered: bool = False) -> None:
        is_resent = post.startswith(_RESENT)
        if is_resent and is_delivered:
            await self._store.link.call("XDEL", self._store.keys.dead, post.removeprefix(_RESENT))
        await self._store.link.run(_FINISH, self._keys, (_GROUP, post, *(() if is_resent else (post,))))

    async def give_up(self, post: bytes, reason: str, limits: Limits) -> bool:
        """Copy the whole result to the dead stream, unless it came from there. False if there is no room."""
        if not post.startswith(_RESENT) and (result := await self.read(post)):
            fields = (
                *("prompt", result.get("prompt", ""), "kind", DEAD_KIND, "reason", reason),
                *("fields", msgspec.json.encode(result).decode()),
                *("session", result.get("session", ""), "webhook", self._name),
            )
            try:
                dead = await streams.post_dead(self._store, fields, limits, may_evict=False)
            except CommandError:  # The key is not a stream.
                return False
            if not dead:
                return False
            # A delete clears the results first, and may have searched the dead stream already.
            if not await self.read(post):
                await self._store.link.call("XDEL", self._store.keys.dead, dead, confirm=True)
        await self.finish(post)
        return True

    async def resend(self, dead_entries: Sequence[bytes]) -> None:
        await self._store.link.run(_RESEND, self._keys, [_RESENT + each for each in dead_entries])


async def webhook_of(store: Store, dead_entry: bytes) -> str | None:
    """The webhook that gave a dead entry up. Empty if none did, and None if there is no such entry."""
    fields = await _fields(store, store.keys.dead, dead_entry)
    return None if fields is None else fields.get("webhook", "")


def _failures_in(stored: bytes) -> Failures:
    return Failures(*map(int, stored.split()))


async def _fields(store: Store, stream: bytes, entry: bytes) -> dict[str, str] | None:
    with contextlib.suppress(CommandError):  # The key is not a stream.
        for _, flat in await store.link.call("XRANGE", stream, entry, entry):
            pairs = to_dict(flat).items()
            return {name.decode(errors="replace"): value.decode(errors="replace") for name, value in pairs}
    return None
