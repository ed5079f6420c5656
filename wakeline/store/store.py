"""An open namespace: its link to Redis, its keys, and Redis's clock."""

import re
import time

from wakeline.kernel.types.errors import SetupError, StorageError
from wakeline.store.connection import server
from wakeline.store.connection.endpoint import Endpoint
from wakeline.store.connection.link import Link
from wakeline.store.connection.notices import Notices
from wakeline.store.keys import Keys, format_key

FORMAT = 1
DEFAULT_PARTITIONS = 16
MAX_PARTITIONS = 256


class Clock:
    """Redis's time, which all workers share, carried forward by this process's monotonic clock."""

    def __init__(self, now_ms: int) -> None:
        self.set(now_ms)

    def set(self, now_ms: int) -> None:
        self._offset_ms = now_ms - time.monotonic() * 1000

    def now_ms(self) -> int:
        return int(time.monotonic() * 1000 + self._offset_ms)


class Store:
    """The other modules of this package are functions of a store, one for each script or read."""

    def __init__(self, link: Link, keys: Keys, clock: Clock) -> None:
        self.link = link
        self.keys = keys
        self.clock = clock
        self.skew_ms = [0] * len(keys.partitions)
        """How far each partition's server is ahead of `clock`, as of the last claim from it."""
        self.notices = Notices(link.nodes)

    @classmethod
    async def open(
        cls,
        url: str,
        namespace: str,
        *,
        patience: float | None,
        partitions: int | None = None,
        replicated: bool = False,
    ) -> "Store":
        """Connect, refuse an unfit server, and create the namespace if it is new. An outage fails at once."""
        check_namespace(namespace)
        if partitions is not None and not 1 <= partitions <= MAX_PARTITIONS:
            raise SetupError(
                f"The number of partitions must be from 1 to {MAX_PARTITIONS}, not {partitions}."
            )
        link = Link(Endpoint(url), patience=0, replicated=replicated)
        try:
            clock = Clock(await server_ms(link))
            await server.check(link)
            count = await _agree_on_format(link, namespace, partitions)
        except BaseException:
            await link.close()
            raise
        link.patience = patience
        return cls(link, Keys(namespace, count), clock)

    def with_own_connection(self, patience: float | None) -> "Store":
        """The same namespace, for another thread or for blocking reads."""
        return Store(
            Link(self.link.endpoint, patience, replicated=self.link.replicated), self.keys, self.clock
        )

    async def sync_clock(self) -> None:
        asked = time.monotonic()
        now_ms = await server_ms(self.link)
        # A slow answer is stale by an unknown time.
        if time.monotonic() - asked < 0.1:
            self.clock.set(now_ms)

    async def restore_format(self) -> bool:
        """Write the namespace's format again. True if it was gone, as after Redis has come back empty."""
        was_gone = await partition_count(self.link, self.keys.namespace) is None
        await _agree_on_format(self.link, self.keys.namespace, len(self.keys.partitions))
        return was_gone

    async def close(self) -> None:
        await self.notices.close()
        await self.link.close()


async def server_ms(link: Link) -> int:
    seconds, microseconds = await link.call("TIME")
    return int(seconds) * 1000 + int(microseconds) // 1000


def check_namespace(namespace: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", namespace):
        raise SetupError(f"The namespace {namespace!r} must be 1 to 64 letters, digits, `_`, `.` or `-`.")


async def partition_count(link: Link, namespace: str) -> int | None:
    """None if nothing has created the namespace yet."""
    check_namespace(namespace)
    stored = await link.call("GET", format_key(namespace))
    if stored is None:
        return None
    if known := re.fullmatch(rb"%d ([1-9]\d{0,2})" % FORMAT, stored):
        return int(known[1])
    raise StorageError(
        f"The namespace {namespace!r} is not in storage format {FORMAT}, which this release reads. "
        "Upgrade Wakeline, or use another namespace."
    )


async def _agree_on_format(link: Link, namespace: str, partitions: int | None) -> int:
    while (count := await partition_count(link, namespace)) is None:
        stored = f"{FORMAT} {partitions or DEFAULT_PARTITIONS}"
        await link.call("SET", format_key(namespace), stored, "NX")
    if partitions not in (None, count):
        raise SetupError(
            f"The namespace {namespace!r} has {count} partitions, not {partitions}, and the number is fixed. "
            "Leave the setting out, or use a new namespace."
        )
    return count
