"""Queues delayed prompts when their time has come. Every worker does, whichever agents it serves."""

import asyncio
import contextlib
from functools import partial

from wakeline.kernel.types.errors import Unavailable
from wakeline.store.connection.link import CommandError
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.keys import Partition
from wakeline.store.sessions import delays
from wakeline.workers.background.partition_loops import watch_partitions
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services

_AT_ONCE = 64
_POLL_SECONDS = 5


async def queue_when_due(services: Services, likely_agent: str) -> None:
    await watch_partitions(services.store, "delays", partial(_watch, services, likely_agent))


async def _watch(services: Services, likely_agent: str, partition: Partition, wakeup: Wakeup) -> None:
    damaged: set[str] = set()
    lateness = services.metrics.timer_lateness_seconds.labels("prompt")

    async def queue(session: str) -> None:
        try:
            for late_ms in await delays.queue_due(services.store, session, likely_agent):
                lateness.observe(late_ms / 1000)
        except CommandError as error:
            if session not in damaged:
                damaged.add(session)
                log.error("Session %r is damaged, so its delayed prompts are held up. %s", session, error)

    while True:
        seconds = None
        with contextlib.suppress(Unavailable):
            sessions, seconds = await delays.claim_due(services.store, partition, _AT_ONCE)
            await asyncio.gather(*map(queue, sessions))
        await wakeup.wait(_POLL_SECONDS if seconds is None else min(seconds, _POLL_SECONDS))
