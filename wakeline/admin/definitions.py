"""The definitions of the agents that workers have published."""

import asyncio

from wakeline.client.connection import Connection
from wakeline.kernel.types.definition import Definition
from wakeline.store.shared import agents


async def newest(connection: Connection, agent: str) -> Definition | None:
    """That of the version which most of the agent's new runs get. None if this release cannot read one."""
    store = await connection.store()
    route = (await agents.routes(store)).get(agent)
    if not (route and (shares := route.shares)):
        return None
    return await agents.readable_definition(store, max(shares, key=shares.__getitem__))


async def published_ms(connection: Connection) -> dict[str, int]:
    """When each agent's newest version was first deployed, in the order of the agents' names."""
    store = await connection.store()
    routes, published = await asyncio.gather(agents.routes(store), agents.published(store))
    return {agent: published.get(routes[agent].newest, 0) for agent in sorted(routes)}
