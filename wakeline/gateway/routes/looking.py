"""The routes that read."""

import contextlib
from typing import Annotated, TypeAlias, TypeVar

import msgspec
from litestar import get
from litestar.params import FromQuery, QueryParameter

from wakeline.client import variants
from wakeline.client.client import MAX_PAGE
from wakeline.client.run_stream import marks_of
from wakeline.gateway.auth import hiding
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.bodies import MAX_SEQ
from wakeline.gateway.errors import bad_request
from wakeline.gateway.hub import Hub
from wakeline.gateway.routing import Id, TheCaller, TheHub, needs
from wakeline.kernel.types.errors import ResultTimeout
from wakeline.kernel.types.messages import JsonObject, Message
from wakeline.projections.approvals import Approval
from wakeline.projections.branches import Branch
from wakeline.projections.results import Result
from wakeline.projections.sessions import Session

Limit: TypeAlias = Annotated[int, QueryParameter(ge=1, le=MAX_PAGE)]
After: TypeAlias = Annotated[str | None, QueryParameter(description="The last id of the page before.")]
Listed = TypeVar("Listed", Session, Approval)
_LONGEST_WAIT_SECONDS = 60


@get("/v1/sessions", **needs("read"))
async def sessions(
    hub: TheHub, caller: TheCaller, prefix: FromQuery[str] = "", limit: Limit = 100, after: After = None
) -> list[Session]:
    """A page of sessions, in the order of their ids."""
    return _in_reach(caller, await hub.sessions(prefix=caller.narrowed(prefix), limit=limit, after=after))


@get("/v1/approvals", **needs("read"))
async def approvals(
    hub: TheHub, caller: TheCaller, prefix: FromQuery[str] = "", limit: Limit = 100, after: After = None
) -> list[Approval]:
    """The calls that wait for a person, in a page of sessions."""
    return _in_reach(caller, await hub.approvals(prefix=caller.narrowed(prefix), limit=limit, after=after))


@get("/v1/sessions/{session:str}/approvals", **needs("read"))
async def approvals_of_session(hub: TheHub, session: Id) -> list[Approval]:
    """The session's calls that wait for a person."""
    return await hub.approvals(session)


@get("/v1/sessions/{session:str}/events", **needs("read"))
async def events(
    hub: TheHub,
    caller: TheCaller,
    session: Id,
    after: Annotated[
        int, QueryParameter(ge=0, le=MAX_SEQ, description="The last seq of the page before.")
    ] = 0,
    limit: Limit = 1000,
) -> list[JsonObject]:
    """A page of the log. events.schema.json describes each event."""
    found = await hub.events(session, after=after, limit=limit)
    plain: list[JsonObject] = msgspec.to_builtins(
        list(map(hiding.in_event, found)) if caller.grant else found
    )
    return plain


@get("/v1/sessions/{session:str}/transcript", **needs("read"))
async def transcript(hub: TheHub, caller: TheCaller, session: Id) -> list[Message]:
    """The session's messages."""
    messages = await hub.transcript(session)
    return hiding.in_transcript(messages) if caller.grant else messages


@get("/v1/sessions/{session:str}/branches", **needs("read"))
async def branches(
    hub: TheHub, caller: TheCaller, session: Id, limit: Limit = 1000, after: After = None
) -> list[Branch]:
    """A page of the session's branches, oldest first."""
    if after is not None and variants.number_of(after) is None:
        raise bad_request("`after` must be the id of a branch, like b12.")
    found = await hub.branches(session, after=after, limit=limit)
    return list(map(hiding.in_branch, found)) if caller.grant else found


@get("/v1/sessions/{session:str}/runs/{run:str}", **needs("read"))
async def run(
    hub: TheHub,
    caller: TheCaller,
    session: Id,
    run: Id,
    wait: Annotated[
        float, QueryParameter(ge=0, le=_LONGEST_WAIT_SECONDS, description="Seconds to wait for the result.")
    ] = 0,
) -> Result:
    """The run's result. Until it has one, `status` is `queued` or `running`."""
    result = await _result(hub, session, run, wait)
    return hiding.in_result(result) if caller.grant else result


async def _result(hub: Hub, session: str, run: str, wait: float) -> Result:
    found = await hub.run(session, run)
    async with hub.waiting(wait):
        return await found.result()
    with contextlib.suppress(ResultTimeout):
        return await found.result(0)
    marks = await marks_of(*await hub.locate(session), run)
    return Result(session=session, run=run, status="running" if marks.start else "queued", text="")


def _in_reach(caller: Caller, listed: list[Listed]) -> list[Listed]:
    return [each for each in listed if caller.grant is None or caller.grant.covers(each.session)]


ROUTES = (sessions, approvals, approvals_of_session, events, transcript, branches, run)
