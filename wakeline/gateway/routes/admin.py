"""The routes that show an operator what the pool does. All need the full token."""

from datetime import date
from typing import Annotated, Literal, TypeAlias

from litestar import get, post
from litestar.params import FromQuery, PathParameter, QueryParameter
from msgspec import Struct

from wakeline.admin import dead_entries, pool
from wakeline.admin.dead_entries import DeadEntry, Resent
from wakeline.admin.model_calls import ModelCall, read_model_call
from wakeline.admin.versions import Version, versions
from wakeline.gateway.bodies import MAX_SEQ
from wakeline.gateway.errors import bad_request
from wakeline.gateway.routes import overviews
from wakeline.gateway.routes.reads import After
from wakeline.gateway.routing import Id, TheClient, TheGateway, needs
from wakeline.projections.sessions import Session
from wakeline.projections.usage import DayUsage

SEARCHED_AT_ONCE = 500
_MAX_DEAD_ENTRIES = 200

Status: TypeAlias = Literal[
    "queued", "running", "waiting", "succeeded", "failed", "cancelled", "idle", "damaged"
]


class Found(Struct):
    """`after` is where the search goes on. It is null once no session is left to look at."""

    sessions: list[Session]
    after: str | None


@get("/v1/search", **needs())
async def search(
    client: TheClient,
    status: FromQuery[Status],
    prefix: FromQuery[str] = "",
    limit: Annotated[int, QueryParameter(ge=1, le=SEARCHED_AT_ONCE)] = 100,
    after: After = None,
) -> Found:
    """The sessions of one status among the next 500. Go on from `after`, even if none was found."""
    seen = await client.sessions(prefix=prefix, limit=SEARCHED_AT_ONCE, after=after)
    found = [each for each in seen if each.status == status]
    if len(found) > limit:
        return Found(found[:limit], found[limit - 1].session)
    return Found(found, seen[-1].session if len(seen) == SEARCHED_AT_ONCE else None)


@get("/v1/sessions/{session:str}/requests/{seq:str}", **needs())
async def model_request(
    gateway: TheGateway,
    session: Id,
    seq: Annotated[int, PathParameter(ge=1, le=MAX_SEQ, description="That of a reasoning_started event.")],
) -> ModelCall:
    """The exact request of one model call."""
    return await read_model_call(gateway.connection, session, seq)


@get("/v1/agents", **needs())
async def agents(gateway: TheGateway) -> list[Version]:
    """Each version of each agent, the newest first, with its share, runs, workers and stranded sessions."""
    return await versions(gateway.connection)


@get("/v1/workers", **needs())
async def workers(gateway: TheGateway) -> list[pool.Worker]:
    """The workers that have reported in the last 15 seconds."""
    return await pool.workers(gateway.connection)


@get("/v1/backlog", **needs())
async def backlog(gateway: TheGateway) -> pool.Backlog:
    """The work that waits for a worker."""
    return await pool.backlog(gateway.connection)


@get("/v1/usage", **needs())
async def usage(
    gateway: TheGateway, agent: FromQuery[str | None] = None, since: FromQuery[date | None] = None
) -> list[DayUsage]:
    """Tokens and cost by day, agent and model, the oldest day first."""
    return await pool.usage(gateway.connection, agent, since)


@get("/v1/dead", **needs())
async def dead(
    gateway: TheGateway,
    limit: Annotated[int, QueryParameter(ge=1, le=_MAX_DEAD_ENTRIES)] = 100,
    after: After = None,
) -> list[DeadEntry]:
    """A page of refused entries of the prompts stream and failed webhook posts, the newest first."""
    if after is not None and not dead_entries.is_id(after):
        raise bad_request("`after` must be the id of a dead entry, like 1700000000000-0.")
    return await dead_entries.read(gateway.connection, after, limit, newest_first=True)


@post("/v1/dead/{entry:str}/resend", status_code=202, **needs())
async def resend(gateway: TheGateway, entry: Id) -> Resent:
    """Have a webhook post one of its dead entries again, with another day of attempts.

    The entry stays listed until it is delivered. Other readers of the results stream do not see it again.
    """
    return await dead_entries.resend(gateway.connection, [entry])


@post("/v1/webhooks/{webhook:str}/resend", status_code=202, **needs())
async def resend_all(gateway: TheGateway, webhook: Id) -> Resent:
    """Have a webhook post all its dead entries again."""
    return await dead_entries.resend_all(gateway.connection, webhook)


ROUTES = (search, model_request, agents, workers, backlog, usage, dead, resend, resend_all, *overviews.ROUTES)
