"""Runs one loop for each partition, which that partition's notices wake."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.keys import Partition
from wakeline.store.store import Store
from wakeline.store.topics import Topic


async def watch_partitions(
    store: Store, topic: str, loop: Callable[[Partition, Wakeup], Coroutine[Any, Any, None]]
) -> None:
    wakeups = {b"%d" % partition.number: Wakeup() for partition in store.keys.partitions}

    def on_notice(partition: bytes | None) -> None:
        for wakeup in [wakeups[partition]] if partition in wakeups else wakeups.values():
            wakeup.set()

    with store.listening(Topic(topic), on_notice):
        async with asyncio.TaskGroup() as group:
            for partition, wakeup in zip(store.keys.partitions, wakeups.values(), strict=True):
                group.create_task(loop(partition, wakeup))
