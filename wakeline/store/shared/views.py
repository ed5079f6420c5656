"""Stored views, and the feed that tells projectors which sessions have changed."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from wakeline.store.connection.channel import Argument
from wakeline.store.connection.link import CommandError
from wakeline.store.keys import Partition, SessionKeys
from wakeline.store.scripts import Script
from wakeline.store.shared import run_index
from wakeline.store.store import Store, to_dict

_WRITE = Script("shared/write_view")
_UNPROJECTED = Script("shared/unprojected")
_CREATE_GROUP = Script("shared/create_group")
_TRIM = Script("shared/trim")
BUILT_IN = "sessions"
PAGE = 1000
_RUNS_A_SCRIPT = 128
# All workers read under one name, so a group does not collect the names of workers long gone.
_CONSUMER = "projector"
_ABANDONED_MS = 10_000


class Change(NamedTuple):
    """An update of a session's row, from `old` to `new`.

    `parts` are stored beside the row, so that it need not grow. `sums` are added to the view's totals.
    `runs` go into their index. If the row `is_whole`, folded from the start, they replace the session's.
    """

    session: str
    old: bytes
    new: bytes
    parts: Mapping[str, bytes]
    sums: Mapping[str, int] = {}
    runs: Mapping[str, run_index.Record] = {}
    is_whole: bool = False


async def read_feed(
    store: Store, partition: Partition, view: str, *, abandoned: bool = False
) -> dict[bytes, str]:
    """Sessions by entry id: new entries, or those that a projector took and never acknowledged."""
    link, feed = store.link, partition.feed
    try:
        if abandoned:
            found = await link.call("XAUTOCLAIM", feed, view, _CONSUMER, _ABANDONED_MS, "0", "COUNT", PAGE)
            entries = found[1]
        else:
            reading = ("XREADGROUP", "GROUP", view, _CONSUMER, "COUNT", PAGE)
            found = await link.call(*reading, "STREAMS", feed, ">")
            entries = found[0][1] if found else []
    except CommandError:
        # The group is new, or Redis has come back without it. The next read finds what it missed.
        await link.run(_CREATE_GROUP, (feed,), (view,))
        return {}
    return {entry_id: fields[1].decode() for entry_id, fields in entries}


async def acknowledge(store: Store, partition: Partition, view: str, entry_ids: Sequence[bytes]) -> None:
    await store.link.call("XACK", partition.feed, view, *entry_ids)
    await store.link.run(_TRIM, (partition.feed,), (0,))


async def read_rows(store: Store, partition: Partition, view: str, sessions: Sequence[str]) -> list[bytes]:
    """Each session's row; empty where there is none."""
    return [row or b"" for row in await store.link.call("HMGET", partition.view(view), *sessions)]


async def read_parts(store: Store, keys: SessionKeys, view: str, names: Sequence[str]) -> list[bytes]:
    found: list[bytes | None] = []
    for first in range(0, len(names), PAGE):
        fields = [_field(keys.session, name) for name in names[first : first + PAGE]]
        found += await store.link.call("HMGET", keys.partition.view_parts(view), *fields)
    return [part or b"" for part in found]


async def read_sums(store: Store, partition: Partition, view: str) -> list[dict[bytes, bytes]]:
    """The view's totals, and the totals of removed ephemeral children, which a rebuild could not recount."""
    hashes = partition.view_sums(view), partition.gone_sums
    return [to_dict(await store.link.call("HGETALL", key)) for key in hashes]


async def unprojected(store: Store, partition: Partition, view: str) -> AsyncGenerator[list[str], None]:
    """Pages of the sessions that have changed up to now, and whose rows may be out of date."""
    first = await store.link.run(_UNPROJECTED, (partition.feed,), (view,))
    newest = await store.link.call("XREVRANGE", partition.feed, "+", "-", "COUNT", 1)
    while newest and (
        page := await store.link.call("XRANGE", partition.feed, first, newest[0][0], "COUNT", PAGE)
    ):
        yield list({fields[1].decode(): None for _, fields in page})
        first = b"(" + page[-1][0]


async def write_rows(store: Store, partition: Partition, view: str, changes: Sequence[Change]) -> list[str]:
    """Compare and set. Returns the sessions whose row was not the old one.

    It waits for the replicas, or a failover could lose a row and keep the feed's acknowledgement.
    """
    keys = partition.view(view), partition.view_parts(view), partition.index, partition.view_sums(view)
    arguments: list[Argument] = []
    stale, run_count = list[bytes](), 0
    for change in changes:
        session, old, new, parts, sums, runs, is_whole = change
        arguments += (session, old, new, int(is_whole), len(parts), len(sums), len(runs))
        arguments += chain(*((_field(session, name), part) for name, part in parts.items()))
        arguments += chain(*sums.items(), run_index.arguments_of(runs))
        if (run_count := run_count + len(runs)) >= _RUNS_A_SCRIPT or change is changes[-1]:
            stale += await store.link.run(_WRITE, (*keys, *partition.runs), arguments, confirm=True)
            arguments, run_count = [], 0
    return [name.decode() for name in stale]


async def drop_row(store: Store, keys: SessionKeys, view: str) -> None:
    await store.link.call("HDEL", keys.partition.view(view), keys.name, confirm=True)


async def note_rebuilt(store: Store, names: Sequence[str]) -> None:
    """Record rebuilt views, so that a delete finds their rows even if no worker maintains them."""
    await store.link.call("SADD", store.keys.rebuilt_views, *names)


async def note_rebuilding(store: Store, is_unfinished: bool) -> None:
    key = store.keys.rebuilding
    await (store.link.call("SET", key, 1) if is_unfinished else store.link.call("UNLINK", key))


async def is_rebuilding(store: Store) -> bool:
    """Also true after a rebuild was interrupted."""
    return bool(await store.link.call("EXISTS", store.keys.rebuilding))


async def drop_rows(store: Store, view: str) -> None:
    for each in store.keys.partitions:
        runs = each.runs if view == BUILT_IN else ()
        await store.link.call("UNLINK", each.view(view), each.view_parts(view), each.view_sums(view), *runs)


async def drop(store: Store, view: str) -> None:
    """Drop a view's rows and its consumer group, which would otherwise keep the feed from being trimmed."""
    await drop_rows(store, view)
    await store.link.call("SREM", store.keys.rebuilt_views, view)
    for partition in store.keys.partitions:
        if await store.link.call("EXISTS", partition.feed):
            await store.link.call("XGROUP", "DESTROY", partition.feed, view)


async def names(store: Store) -> list[str]:
    """The views that have a consumer group on the feed."""
    feed = store.keys.partitions[0].feed
    groups = await store.link.call("XINFO", "GROUPS", feed) if await store.link.call("EXISTS", feed) else []
    return [fields[fields.index(b"name") + 1].decode() for fields in groups]


async def with_rows(store: Store) -> list[str]:
    """The views that may have rows."""
    rebuilt = await store.link.call("SMEMBERS", store.keys.rebuilt_views)
    return sorted({*await names(store), *(each.decode() for each in rebuilt)})


def _field(session: str, part: str) -> str:
    return f"{part}:{session}"
