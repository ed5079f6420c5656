"""The routes that show an operator what the pool does. All need the full token."""

from datetime import date, datetime
from typing import Annotated, Literal, TypeAlias

from litestar import get
from litestar.params import FromQuery, PathParameter, QueryParameter
from msgspec import Struct

from wakeline.admin import dead_entries
from wakeline.admin.dead_entries import DeadEntry
from wakeline.admin.model_calls import ModelCall, model_call
from wakeline.admin.versions import Version, versions
from wakeline.gateway.bodies import MAX_SEQ
from wakeline.gateway.errors import bad_request
from wakeline.gateway.routes.looking import After
from wakeline.gateway.routing import Id, TheHub, needs
from wakeline.kernel.types.times import time_of
from wakeline.projections.sessions import Session
from wakeline.projections.spending import list_usage
from wakeline.projections.usage import DayUsage
from wakeline.store.inspection import reads
from wakeline.store.scheduling import leases
from wakeline.store.shared import streams
from wakeline.store.shared.agents import workers as present_workers

SEARCHED_AT_ONCE = 500
_MAX_DEAD_ENTRIES = 200

Status: TypeAlias = Literal[
    "queued", "running", "waiting", "succeeded", "failed", "cancelled", "idle", "damaged"
]


class Found(Struct):
    """`after` is where the search goes on. It is null once no session is left to look at."""

    sessions: list[Session]
    after: str | None


class Worker(Struct):
    """`versions` are those that it can run, and `seen` is when it last reported."""

    worker: str
    host: str
    versions: list[str]
    draining: bool
    seen: datetime


class AgentBacklog(Struct):
    """The sessions that are due, and that no worker holds. `age_seconds` is the oldest's wait."""

    agent: str
    sessions: int
    age_seconds: float


class Backlog(Struct):
    agents: list[AgentBacklog]
    prompts_unread: int
    prompts_unread_age_seconds: float
    dead_entries: int


@get("/v1/search", **needs())
async def search(
    hub: TheHub,
    status: FromQuery[Status],
    prefix: FromQuery[str] = "",
    limit: Annotated[int, QueryParameter(ge=1, le=SEARCHED_AT_ONCE)] = 100,
    after: After = None,
) -> Found:
    """The sessions of one status among the next 500. Go on from `after`, even if none was found."""
    seen = await hub.sessions(prefix=prefix, limit=SEARCHED_AT_ONCE, after=after)
    found = [each for each in seen if each.status == status]
    if len(found) > limit:
        return Found(found[:limit], found[limit - 1].session)
    return Found(found, seen[-1].session if len(seen) == SEARCHED_AT_ONCE else None)


@get("/v1/sessions/{session:str}/requests/{seq:str}", **needs())
async def model_request(
    hub: TheHub,
    session: Id,
    seq: Annotated[int, PathParameter(ge=1, le=MAX_SEQ, description="That of a reasoning_started event.")],
) -> ModelCall:
    """The exact request of one model call."""
    return await model_call(await hub.store(), session, await hub.events(session), seq)


@get("/v1/agents", **needs())
async def agents(hub: TheHub) -> list[Version]:
    """Each version of each agent, the newest first, with its workers and the sessions that none will take."""
    store = await hub.store()
    return await versions(store, await present_workers(store))


@get("/v1/workers", **needs())
async def workers(hub: TheHub) -> list[Worker]:
    """The workers that have reported in the last 15 seconds."""
    present = await present_workers(await hub.store())
    return [
        Worker(name, each.host, sorted({*each.deployed, *each.serves}), each.draining, time_of(each.at_ms))
        for name, each in sorted(present.items())
    ]


@get("/v1/backlog", **needs())
async def backlog(hub: TheHub) -> Backlog:
    """The work that waits for a worker."""
    store = await hub.store()
    by_agent = leases.by_agent(await leases.backlog(store))
    return Backlog(
        [AgentBacklog(agent, *waiting) for agent, waiting in sorted(by_agent.items())],
        await streams.unread_prompts(store),
        await reads.oldest_prompt_seconds(store),
        await streams.dead_count(store),
    )


@get("/v1/usage", **needs())
async def usage(
    hub: TheHub, agent: FromQuery[str | None] = None, since: FromQuery[date | None] = None
) -> list[DayUsage]:
    """Tokens and cost by day, agent and model, the oldest day first."""
    return await list_usage(await hub.store(), agent=agent, since=since)


@get("/v1/dead", **needs())
async def dead(
    hub: TheHub,
    limit: Annotated[int, QueryParameter(ge=1, le=_MAX_DEAD_ENTRIES)] = 100,
    after: After = None,
) -> list[DeadEntry]:
    """A page of the refused entries of the prompts stream, the newest first."""
    if after is not None and not dead_entries.is_id(after):
        raise bad_request("`after` must be the id of a dead entry, like 1700000000000-0.")
    found = await streams.read_dead(await hub.store(), after=after, limit=limit, newest_first=True)
    return list(map(dead_entries.described, found))


ROUTES = (search, model_request, agents, workers, backlog, usage, dead)
