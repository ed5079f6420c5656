"""Changes agents' routes. The namespace has each route, and each partition a copy for its prompts.

Any worker may change a route, by compare-and-set. With the copy, a run learns its version with its prompt.
"""

import asyncio
from collections.abc import Callable, Mapping

from wakeline.store.scheduling.routes import Deploy, Route, route_in
from wakeline.store.scripts import Script
from wakeline.store.shared import agents
from wakeline.store.store import Store

_SWAP = Script("shared/swap_route")
_COPY = Script("shared/copy_routes")


async def live_deploys(store: Store) -> dict[str, list[Deploy]]:
    """By agent. A worker that drains does not count."""
    found: dict[str, list[Deploy]] = {}
    for each in (await agents.workers(store)).values():
        if not each.draining:
            for agent, version in zip(each.agents, each.deployed, strict=False):
                found.setdefault(agent, []).append(Deploy(each.stamp, version))
    return found


async def update(store: Store, agent: str, change: Callable[[Route, list[Deploy]], Route]) -> Route:
    """Compare and set. `change` gets the stored route and the live deploys, which are read after it."""
    while True:
        stored = await store.link.call("HGET", store.keys.agents, agent)
        old = route_in(stored)
        new = change(old, (await live_deploys(store)).get(agent, []))
        if new == old:
            return old
        new = new.replace(stamp=max(store.clock.now_ms(), old.stamp + 1, new.stamp + 1))
        arguments = agent, stored or b"", new.encode()
        if await store.link.run(_SWAP, (store.keys.agents,), arguments, confirm=True):
            return new


async def copy_to_partitions(store: Store, routes: Mapping[str, Route]) -> None:
    arguments: list[str | bytes] = []
    for agent, each in routes.items():
        arguments += agent, each.encode()
    await asyncio.gather(
        *(store.link.run(_COPY, (each.newest,), arguments) for each in store.keys.partitions)
    )
