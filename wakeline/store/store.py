"""An open namespace: its link to Redis, its keys, and Redis's clock."""

import asyncio
import contextlib
import re
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from redis.credentials import CredentialProvider as CredentialProvider

from wakeline.kernel.log.formats import BASE_FORMAT, FORMAT
from wakeline.kernel.types.errors import Refused, SetupError, StorageError, WakelineError
from wakeline.store.connection import rights, server
from wakeline.store.connection.bucket import Bucket
from wakeline.store.connection.credentials import provider_from
from wakeline.store.connection.endpoint import Endpoint
from wakeline.store.connection.link import CommandError, Link
from wakeline.store.connection.notices import Listener, Notices
from wakeline.store.keys import Keys, Partition, format_key
from wakeline.store.topics import Topic, channel_prefix

DEFAULT_PARTITIONS = 16
MAX_PARTITIONS = 256
_UPGRADE_POLL_SECONDS = 0.5
_CLOCK_FRESH_SECONDS = 15


class Namespace(NamedTuple):
    """A namespace's stored settings. `format` is the oldest storage format whose workers may join it."""

    format: int
    partitions: int


class Clock:
    """Redis's time, which all workers share, carried forward by this process's monotonic clock."""

    def __init__(self, now_ms: int) -> None:
        self.set(now_ms)

    def set(self, now_ms: int) -> None:
        self._offset_ms = now_ms - time.monotonic() * 1000

    def now_ms(self) -> int:
        return int(time.monotonic() * 1000 + self._offset_ms)


class Store:
    """An open namespace. The functions in this package take one as their first argument."""

    def __init__(
        self, link: Link, keys: Keys, clock: Clock, format: int = BASE_FORMAT, *, may_shard: bool = True
    ) -> None:
        self.link = link
        self.keys = keys
        self.clock = clock
        self.format = format
        """The namespace's format, as last read. New sessions get it too."""
        self.skew_ms = [0] * len(keys.partitions)
        """How far each partition's server is ahead of `clock`, as of the last claim from it."""
        self.bucket: Bucket | None = None
        """The archive, as last looked up. See `archive/location.py`."""
        self.waits_for_archive = True
        """Not so for a worker, whose sessions would hold their slots meanwhile."""
        self._is_sharded = may_shard and link.endpoint.topology == "cluster"
        self._notices = Notices(link.nodes, is_sharded=self._is_sharded)
        self._following: asyncio.Task[None] | None = None
        self._clock_read_at = time.monotonic()

    @classmethod
    async def open(
        cls,
        url: str,
        namespace: str,
        *,
        patience: float | None,
        partitions: int | None = None,
        replicated: bool = False,
        credential_provider: CredentialProvider | None = None,
        is_client: bool = False,
    ) -> "Store":
        """Connect, refuse an unfit server or user, and create a new namespace. An outage fails at once."""
        check_namespace(namespace)
        if partitions is not None and not 1 <= partitions <= MAX_PARTITIONS:
            raise SetupError(
                f"The number of partitions must be from 1 to {MAX_PARTITIONS}, not {partitions}."
            )
        link = Link(Endpoint(url, provider_from(credential_provider)), patience=0, replicated=replicated)
        try:
            clock = Clock(await server_ms(link))
            away = [master.address for master in await server.check(link) if master.outage]
            allowed = await rights.check(link, Keys(namespace, DEFAULT_PARTITIONS), away, is_client=is_client)
            found = await _agree_on_format(link, namespace, partitions)
        except BaseException:
            await link.close()
            raise
        link.patience, link.endpoint.has_logged_in = patience, True
        store = cls(link, Keys(namespace, found.partitions), clock, found.format, may_shard=allowed.may_shard)
        if store.format < BASE_FORMAT:
            store._following = asyncio.create_task(store._follow_upgrade())
        return store

    def with_own_connection(self, patience: float | None) -> "Store":
        """The same namespace, for another thread or for blocking reads."""
        link = Link(self.link.endpoint, patience, replicated=self.link.replicated)
        return Store(link, self.keys, self.clock, self.format, may_shard=self._is_sharded)

    def topics(self, partition: Partition | None) -> bytes:
        """The `topics` argument of a script that publishes. None is for those of the namespace's own keys."""
        if self.format < BASE_FORMAT:
            return self.keys.prefix
        return b"+" * self._is_sharded + channel_prefix(self.keys, partition)

    def listening(self, topic: Topic, listener: Listener) -> AbstractContextManager[None]:
        # The namespace may be upgraded at any moment.
        older = [topic.format_1_channel(self.keys)] if self.format < BASE_FORMAT else []
        return self._notices.listening([*older, *topic.channels(self.keys)], listener)

    async def listeners(self, topic: Topic) -> int | None:
        """How many processes listen on a topic now. None if the server will not say."""
        # One channel of each master, since a master may be down.
        names = {self.link.nodes.owner_of(name): name for name in topic.channels(self.keys)}.values()
        older = [topic.format_1_channel(self.keys)] if self.format < BASE_FORMAT else []
        try:
            answers = await self.link.call_masters("PUBSUB", "NUMSUB", *older, *names)
        except (CommandError, SetupError):
            return None
        return int(max(map(sum, zip(*(answer[1::2] for answer in answers), strict=True))))

    async def require_format(self, least: int, feature: str) -> None:
        """Refuse a feature that the namespace's workers may be too old for."""
        if self.format < least:
            await self._read_format()
        if self.format < least:
            raise Refused(
                "invalid_prompt",
                f"{feature} needs storage format {least}, and the namespace {self.keys.namespace!r} has "
                f"format {self.format}. Replace its workers with this release's, which upgrade it.",
            )

    async def sync_clock(self) -> None:
        asked_ms = self.clock.now_ms()
        now_ms = await server_ms(self.link)
        self._clock_read_at, answered_ms = time.monotonic(), self.clock.now_ms()
        # A slow answer is stale by an unknown time, so it counts only if it shows that the clock is wrong.
        if answered_ms - asked_ms < 100 or not asked_ms - 1000 < now_ms < answered_ms + 1000:
            self.clock.set(now_ms)

    async def catch_up_clock(self) -> None:
        """Set the clock past any time that a master has stored so far. `sync_clock` may leave it behind."""
        times = await self.link.call_masters("TIME")
        self.clock.set(max(int(seconds) * 1000 + int(micros) // 1000 for seconds, micros in times) + 1)

    async def freshen_clock(self) -> None:
        """For a process that does not sync its clock by a timer. Redis's may have stepped."""
        if time.monotonic() - self._clock_read_at > _CLOCK_FRESH_SECONDS:
            await self.sync_clock()

    async def restore_format(self) -> bool:
        """Write the namespace's format again. True if it was gone, as after Redis has come back empty."""
        was_gone = await partition_count(self.link, self.keys.namespace) is None
        await _agree_on_format(self.link, self.keys.namespace, len(self.keys.partitions))
        return was_gone

    async def close(self) -> None:
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])
        if self.bucket:
            self.bucket.close()
        await self._notices.close()
        await self.link.close()

    async def _read_format(self) -> None:
        if found := await read_namespace(self.link, self.keys.namespace):
            self.format = max(self.format, found.format)

    async def _follow_upgrade(self) -> None:
        """Workers of format 2 listen on other channels, so a sender must learn of the upgrade."""
        while self.format < BASE_FORMAT:
            await asyncio.sleep(_UPGRADE_POLL_SECONDS)
            with contextlib.suppress(WakelineError):
                await self._read_format()


def to_dict(flat: Sequence[bytes]) -> dict[bytes, bytes]:
    """Pair up a Redis reply in which names and values alternate."""
    return dict(zip(flat[::2], flat[1::2], strict=True))


async def server_ms(link: Link) -> int:
    seconds, microseconds = await link.call("TIME")
    return int(seconds) * 1000 + int(microseconds) // 1000


def check_namespace(namespace: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", namespace):
        raise SetupError(f"The namespace {namespace!r} must be 1 to 64 letters, digits, `_`, `.` or `-`.")


async def read_namespace(link: Link, namespace: str) -> Namespace | None:
    """None if nothing has created the namespace yet."""
    check_namespace(namespace)
    stored = await link.call("GET", format_key(namespace))
    if stored is None:
        return None
    known = re.fullmatch(rb"([1-9]\d{0,8}) ([1-9]\d{0,2})", stored)
    if known and int(known[1]) <= FORMAT:
        return Namespace(int(known[1]), int(known[2]))
    raise StorageError(
        f"The namespace {namespace!r} is not in a storage format up to {FORMAT}, which this release reads. "
        "Upgrade Wakeline, or use another namespace."
    )


async def partition_count(link: Link, namespace: str) -> int | None:
    return found.partitions if (found := await read_namespace(link, namespace)) else None


async def _agree_on_format(link: Link, namespace: str, partitions: int | None) -> Namespace:
    while (found := await read_namespace(link, namespace)) is None:
        stored = f"{BASE_FORMAT} {partitions or DEFAULT_PARTITIONS}"
        await link.call("SET", format_key(namespace), stored, "NX")
    if partitions not in (None, found.partitions):
        raise SetupError(
            f"The namespace {namespace!r} has {found.partitions} partitions, not {partitions}, and the "
            "number is fixed. Leave the setting out, or use a new namespace."
        )
    return found
