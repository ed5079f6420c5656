"""Upgrades a namespace from format 1. It is safe to race and to interrupt, and rewrites no log.

A format 1 worker that was frozen looks absent, and does not check the format when it wakes. So its leases are
revoked, and the locks that it would take are retired for good.

The namespace's number is raised first, which keeps new format 1 workers out. The old intake lock's value says
whether the rest is finished. Format 2 has other locks, and its own key for agent definitions, which a format
1 worker could not decode.
"""

import asyncio

from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.store.keys import Partition
from wakeline.store.scheduling import queues
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_BEGIN = Script("shared/begin_handover")
_RETIRE = Script("shared/retire_partition")
_ADD_TIMERS = Script("shared/add_timers")
_END = Script("shared/end_handover")
RETIRED = b"retired"
_RETIRING = b"retiring"


async def hand_over(store: Store) -> None:
    """The format is raised first, so that no format 1 worker can start on a half-upgraded namespace."""
    keys, link = store.keys, store.link
    if store.format < BASE_FORMAT:
        names = keys.format, keys.format_1_intake_lock
        await link.run(_BEGIN, names, (BASE_FORMAT, _RETIRING), confirm=True)
        store.format = BASE_FORMAT
    if await link.call("GET", keys.format_1_intake_lock) == _RETIRING:
        by_partition = [(each.format_1_outbox_lock, each.leases) for each in keys.partitions]
        await asyncio.gather(*(link.run(_RETIRE, each, (RETIRED,), confirm=True) for each in by_partition))
        await asyncio.gather(*(_add_timers(store, each) for each in keys.partitions))
        await link.run(_END, (keys.format_1_intake_lock,), (RETIRED,))


async def _add_timers(store: Store, partition: Partition) -> None:
    """Format 1 kept no timer for a run that waits for a version. One that is due now makes a worker look."""
    for queue in map(bytes.decode, await store.link.call("SMEMBERS", partition.wanted)):
        if queues.version_of(queue):
            await store.link.run(_ADD_TIMERS, (partition.timers, partition.due(queue)), (), confirm=True)
