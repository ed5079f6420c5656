"""On a format 1 namespace, a worker waits until the workers of that format are gone, and then upgrades it."""

import asyncio
import time

from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.store.shared import agents, handover
from wakeline.store.store import Store, read_namespace
from wakeline.workers.common.logs import log

_POLL_SECONDS = 0.25


async def older_workers(store: Store) -> list[str]:
    """The workers that keep this one from starting."""
    if store.format < BASE_FORMAT and (found := await read_namespace(store.link, store.keys.namespace)):
        store.format = found.format
    present = await agents.workers(store) if store.format < BASE_FORMAT else {}
    return sorted(worker for worker, each in present.items() if each.format < BASE_FORMAT)


async def wait_for_older_workers(store: Store) -> None:
    # After an outage every worker looks absent, until it has had the time to report again.
    while await older_workers(store) or (
        store.format < BASE_FORMAT
        and time.monotonic() < store.link.last_outage + agents.ABSENT_AFTER_MS / 1000
    ):
        await asyncio.sleep(_POLL_SECONDS)


async def upgrade(store: Store) -> None:
    """Also finishes an upgrade that was interrupted."""
    was_older = store.format < BASE_FORMAT
    await handover.hand_over(store)
    if was_older:
        log.warning("The namespace %r is now in storage format %d.", store.keys.namespace, BASE_FORMAT)
