"""Deletes the sessions that an export holds, as read back from its file."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from wakeline.admin.backups.reading import Item, Problem, Whole
from wakeline.kernel.types.errors import StorageError
from wakeline.kernel.types.limits import Limits
from wakeline.store.backups import staging
from wakeline.store.backups.parts import Summary
from wakeline.store.deleting import remnants
from wakeline.store.deleting.tombstones import Order
from wakeline.store.store import Store
from wakeline.workers.background import deleting

_FAMILIES_AT_ONCE = 256


@dataclass
class PutAway:
    deleted: int = 0
    kept: int = 0


async def put_away(store: Store, items: Iterable[tuple[int, Item]], limits: Limits, tally: PutAway) -> None:
    """A session stays, with its family, if one of them is unfinished or is no longer as the file has it."""
    families = _families(items)
    while batch := list(islice(families, _FAMILIES_AT_ONCE)):
        through = await remnants.last_prompt(store)
        prompted = {each.session async for each in deleting.unforwarded(store, through, limits)}
        are_done = await asyncio.gather(*(_is_done(store, family, prompted) for family in batch))
        done = [family for family, is_done in zip(batch, are_done, strict=True) if is_done]
        orders = [
            Order(root.session, "idle", through, only_at=f"{root.seq} {root.posted}") for root, *_ in done
        ]
        verdicts = await deleting.carry_out(store, orders)
        gone = [family for family, verdict in zip(done, verdicts, strict=True) if verdict == "deleted"]
        await deleting.finish(store, [root.session for root, *_ in gone], limits)
        tally.deleted += sum(map(len, gone))
        tally.kept += sum(map(len, batch)) - sum(map(len, gone))


def _families(items: Iterable[tuple[int, Item]]) -> Iterator[list[Summary]]:
    family: list[Summary] = []
    for _, item in items:
        if isinstance(item, Problem):
            raise StorageError(f"The file does not read back whole, so no more is deleted. {item.message}")
        if isinstance(item, Whole):
            if family and item.summary.parent is None:
                yield family
                family = []
            family.append(item.summary)
    if family:
        yield family


async def _is_done(store: Store, family: list[Summary], prompted: set[str]) -> bool:
    if any(each.unfinished or each.session in prompted for each in family):
        return False
    # The delete itself checks the first, in the same script.
    for child in family[1:]:
        here = await staging.holding(store, store.keys.of(child.session))
        if here and not here.tombstone and (here.seq, here.posted) != (child.seq, child.posted):
            return False
    return True
