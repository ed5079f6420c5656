"""Lists each agent's versions, with their workers and the sessions that no worker will take."""

import asyncio
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from wakeline.client.connection import Connection
from wakeline.kernel.types.messages import Value
from wakeline.kernel.types.times import time_of
from wakeline.store.scheduling import leases, queues
from wakeline.store.scheduling.leases import Backlog
from wakeline.store.shared import agents
from wakeline.store.store import Store

_SESSIONS_NAMED = 10
STRANDED_ADVICE = (
    "Start a worker with that version's code, or end each with `wakeline cancel SESSION`. "
    "The workers' logs say what they lack."
)


class Stranded(NamedTuple):
    """Sessions that are due, and that no worker will take. `version` is None if any worker would do."""

    agent: str
    version: str | None
    queue: str
    backlog: Backlog
    some_sessions: list[str]


class Version(Value, frozen=True, kw_only=True, omit_defaults=False):
    """`status` is `served`, `idle` (nobody runs it, and nothing is due) or `stranded`."""

    agent: str
    version: str | None
    status: str = "idle"
    newest: bool = False
    model: str | None = None
    published: datetime | None = None
    workers: int = 0
    worker_ids: tuple[str, ...] = ()
    stranded_sessions: int = 0
    stranded_seconds: float = 0
    stranded_session_ids: tuple[str, ...] = ()


async def stranded_on_versions(store: Store, backlog: Mapping[str, Backlog]) -> list[Stranded]:
    return [
        await _stranded(store, queue, version, backlog[queue])
        for queue in sorted(backlog)
        if (version := await agents.unserved_version(store, queue))
    ]


async def versions(connection: Connection) -> list[Version]:
    """By agent: the newest, and then the others from the latest deploy back."""
    store = await connection.store()
    present = await agents.workers(store)
    newest, published = await agents.newest(store), await agents.published(store)
    definitions = await asyncio.gather(*(agents.readable_definition(store, each) for each in published))
    rows: dict[tuple[str, str | None], Version] = {}
    for (version, at_ms), definition in zip(published.items(), definitions, strict=True):
        if definition:
            ids = tuple(sorted(worker for worker, each in present.items() if each.runs(version)))
            rows[definition.name, version] = Version(
                agent=definition.name,
                version=version,
                status="served" if ids else "idle",
                newest=newest.get(definition.name) == version,
                model=definition.model,
                published=time_of(at_ms),
                workers=len(ids),
                worker_ids=ids,
            )
    backlog, served = await leases.backlog(store), {row.agent for row in rows.values() if row.workers}
    lost = await stranded_on_versions(store, backlog)
    for queue in backlog.keys() - served:
        if not queues.version_of(queue):
            lost.append(await _stranded(store, queue, None, backlog[queue]))
    for each in lost:
        row = rows.get((each.agent, each.version)) or Version(agent=each.agent, version=each.version)
        rows[each.agent, each.version] = row.replace(
            status="stranded",
            stranded_sessions=row.stranded_sessions + each.backlog.sessions,
            stranded_seconds=max(row.stranded_seconds, each.backlog.oldest_seconds),
            stranded_session_ids=(*row.stranded_session_ids, *each.some_sessions)[:_SESSIONS_NAMED],
        )
    return sorted(
        rows.values(), key=lambda row: (row.agent, not row.newest, -published.get(row.version or "", 0))
    )


async def _stranded(store: Store, queue: str, version: str | None, backlog: Backlog) -> Stranded:
    named = sorted(await leases.due_sessions(store, queue, _SESSIONS_NAMED))
    return Stranded(queues.agent_of(queue), version, queue, backlog, named)
