"""Reads a page of commits from Redis or the archive, whichever has them.

Large content is put back from its files. A `hollow` read spares that, if no prompt or result is needed.
"""

from typing import NamedTuple

from wakeline.kernel.log.commits import Position, Sealed, damaged_log
from wakeline.kernel.log.stored_files import has_files
from wakeline.store.archive import files, segments
from wakeline.store.archive.segments import Stub
from wakeline.store.connection.link import CommandError
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import paging
from wakeline.store.store import Store


class Page(NamedTuple):
    commits: list[Sealed]
    is_full: bool
    next_bytes: int = 0


async def read(
    store: Store,
    keys: SessionKeys,
    first: int,
    last: int | None = None,
    *,
    count: int = paging.ENTRIES,
    confirm: bool = False,
    first_bytes: int = 0,
    hollow: bool = False,
) -> Page:
    """From the commit that holds seq `first`."""
    try:
        bounds = keys.log, first, "+" if last is None else last, count
        in_redis = await paging.read(
            store.link, *bounds, confirm=confirm, first_bytes=first_bytes, head=keys.head
        )
        stub = Stub.read(in_redis.stub) if in_redis.stub else None
    except (CommandError, ValueError) as error:
        raise damaged_log(keys.session, f"it cannot be read ({error})") from None
    if stub and max(first, 1) <= stub.seq:
        found = await segments.commits_from(store, keys.session, stub, first, first if count == 1 else last)
        found = [each for each in found if last is None or each.position.seq <= last]
        page = Page(found[:1] if count == 1 else found, is_full=True)
        await paging.reserve(sum(each.size for each in page.commits))
    else:
        page = Page(list(map(_sealed, in_redis.entries)), in_redis.is_full, in_redis.next_bytes)
    if hollow or not any(has_files(each.body) for each in page.commits):
        return page
    listings, size = files.needed_by(page.commits)
    await paging.reserve(size, is_extra=True)
    return Page(await files.attached(store, keys, page.commits, listings), is_full=True)


def _sealed(entry: paging.Entry) -> Sealed:
    entry_id, fields = entry
    # An entry of another shape fails the hash check.
    commit = fields[1].decode(errors="replace")
    return Sealed(Position(int(entry_id.partition(b"-")[0]), commit), fields[-1])
