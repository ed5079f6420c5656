"""The routes that read sessions and runs."""

import contextlib
from typing import Annotated, TypeAlias, TypeVar

import msgspec
from litestar import Response, get
from litestar.params import FromQuery, QueryParameter

from wakeline.client import listings, variants
from wakeline.client.reads import MAX_PAGE
from wakeline.gateway.auth import hiding
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.bodies import MAX_SEQ
from wakeline.gateway.errors import bad_request
from wakeline.gateway.memory import current_claim
from wakeline.gateway.routing import Id, TheCaller, TheClient, TheGateway, needs
from wakeline.gateway.state import GatewayState
from wakeline.kernel.types.errors import ResultTimeout, SetupError
from wakeline.kernel.types.messages import JsonObject, Message
from wakeline.projections.approvals import Approval
from wakeline.projections.branches import Branch
from wakeline.projections.delayed import DelayedPrompt
from wakeline.projections.results import Result
from wakeline.projections.runs import OUTCOMES, STATUSES, RunInfo
from wakeline.projections.sessions import Session

Limit: TypeAlias = Annotated[int, QueryParameter(ge=1, le=MAX_PAGE)]
After: TypeAlias = Annotated[str | None, QueryParameter(description="The last id of the page before.")]
Filter: TypeAlias = FromQuery[str | None]
PastTime: TypeAlias = Annotated[
    str | None, QueryParameter(description="How long ago, like 90s, 2h or 7d, or an RFC 3339 time.")
]
Listed = TypeVar("Listed", Session, Approval, DelayedPrompt)
_LONGEST_WAIT_SECONDS = 60
_LARGEST_FILE_BYTES = 64 << 20
_BYTES = "application/octet-stream"
_NO_PAGE = {"Content-Disposition": "attachment", "Content-Security-Policy": "default-src 'none'; sandbox"}


@get("/v1/sessions", **needs("read"))
async def sessions(
    client: TheClient,
    caller: TheCaller,
    prefix: FromQuery[str] = "",
    limit: Limit = 100,
    after: After = None,
    order: FromQuery[listings.SessionOrder] = "id",
) -> list[Session]:
    """A page of sessions, by id or by latest activity. For that, `after` may also be "UPDATED ID"."""
    if order == "activity" and after and not listings.ACTIVITY_CURSOR.fullmatch(after):
        caller.must_reach(after)
    if order == "activity" and caller.grant and not caller.grant.is_prefix:
        # Its one session is the only page. Longer ids, which are not its own, come after it only by id.
        order, after = "id", after and caller.grant.scope
    found = await client.sessions(prefix=caller.narrowed(prefix), limit=limit, after=after, order=order)
    return _in_reach(caller, found)


@get("/v1/runs", **needs("read"))
async def runs(
    gateway: TheGateway,
    caller: TheCaller,
    agent: Filter = None,
    version: Filter = None,
    tenant: Filter = None,
    status: Annotated[str | None, QueryParameter(description=f"One of: {', '.join(STATUSES)}.")] = None,
    failure: Annotated[str | None, QueryParameter(description="The kind of failure.")] = None,
    tool: Filter = None,
    outcome: Annotated[str | None, QueryParameter(description=f"One of: {', '.join(OUTCOMES)}.")] = None,
    since: PastTime = None,
    until: PastTime = None,
    only: Annotated[str | None, QueryParameter(name="session")] = None,
    prefix: FromQuery[str] = "",
    limit: Limit = 100,
    after: Annotated[str | None, QueryParameter(description="The last row's `cursor` or `run`.")] = None,
) -> list[RunInfo]:
    """A page of the runs that meet all the filters, the newest first.

    A limited token gets only the runs of its own sessions. It does not see `tenant`, and cannot filter by it.
    """
    caller.must_not_set(tenant=tenant)
    if only is not None:
        caller.must_reach(only)
    elif caller.grant and not caller.grant.is_prefix:
        only = caller.grant.scope
    given = {"agent": agent, "version": version, "tenant": tenant, "status": status, "failure": failure}
    given |= {"tool": tool, "outcome": outcome, "since": since, "until": until}
    given |= {"session": only, "prefix": caller.narrowed(prefix)}
    now_ms = await gateway.connection.now_ms()
    try:
        wanted = listings.filter_of(now_ms, given)
    except SetupError as error:
        raise bad_request(str(error)) from None
    found = await listings.page_of_matches(gateway.connection, wanted, limit, after)
    return [each.replace(tenant=None) for each in found] if caller.grant else found


@get("/v1/approvals", **needs("read"))
async def approvals(
    client: TheClient, caller: TheCaller, prefix: FromQuery[str] = "", limit: Limit = 100, after: After = None
) -> list[Approval]:
    """The calls that wait for a person, in a page of sessions."""
    return _in_reach(caller, await client.approvals(prefix=caller.narrowed(prefix), limit=limit, after=after))


@get("/v1/sessions/{session:str}/approvals", **needs("read"))
async def approvals_of_session(client: TheClient, session: Id) -> list[Approval]:
    """The session's calls that wait for a person."""
    return await client.approvals(session)


@get("/v1/delayed", **needs("read"))
async def delayed(
    client: TheClient, caller: TheCaller, prefix: FromQuery[str] = "", limit: Limit = 100, after: After = None
) -> list[DelayedPrompt]:
    """The prompts whose time has not come, in a page of sessions."""
    return _in_reach(caller, await client.delayed(prefix=caller.narrowed(prefix), limit=limit, after=after))


@get("/v1/sessions/{session:str}/delayed", **needs("read"))
async def delayed_of_session(client: TheClient, session: Id) -> list[DelayedPrompt]:
    """The session's prompts whose time has not come, the earliest first."""
    return await client.delayed(session)


@get("/v1/sessions/{session:str}/events", **needs("read"))
async def events(
    client: TheClient,
    caller: TheCaller,
    session: Id,
    after: Annotated[
        int, QueryParameter(ge=0, le=MAX_SEQ, description="The last seq of the page before.")
    ] = 0,
    limit: Limit = 1000,
) -> list[JsonObject]:
    """A page of the log. events.schema.json describes each event.

    Unlike a stream, it has the text of branches too, for the full token.
    """
    found = await client.events(session, after=after, limit=limit)
    plain: list[JsonObject] = msgspec.to_builtins(
        list(map(hiding.in_event, found)) if caller.grant else found
    )
    return plain


@get("/v1/sessions/{session:str}/transcript", **needs("read"))
async def transcript(client: TheClient, caller: TheCaller, session: Id) -> list[Message]:
    """The session's messages."""
    messages = await client.transcript(session)
    return hiding.in_transcript(messages) if caller.grant else messages


@get("/v1/sessions/{session:str}/files/{name:str}", media_type=_BYTES, **needs("read"))
async def file(client: TheClient, session: Id, name: Id) -> Response[bytes]:
    """A file that the session keeps in the archive, such as a whole result. An event's `kept` has its name.

    It always comes as an attachment, with `nosniff` and a sandbox policy, so no browser shows it as a page. A
    limited token is not told the names of a branch's files. The gateway finds the archive in Redis, and needs
    the `archive` extra and the store's credentials.
    """
    # Its size is known only once it has been read.
    if wait := (claim := current_claim.get()).reserve(_LARGEST_FILE_BYTES):
        await wait
    data = await client.file(session, name)
    claim.keep(len(data))
    return Response(data, media_type=_BYTES, headers=_NO_PAGE)


@get("/v1/sessions/{session:str}/branches", **needs("read"))
async def branches(
    client: TheClient, caller: TheCaller, session: Id, limit: Limit = 1000, after: After = None
) -> list[Branch]:
    """A page of the session's branches, oldest first."""
    if after is not None and variants.number_of(after) is None:
        raise bad_request("`after` must be the id of a branch, like b12.")
    found = await client.branches(session, after=after, limit=limit)
    return list(map(hiding.in_branch, found)) if caller.grant else found


@get("/v1/sessions/{session:str}/runs/{run:str}", **needs("read"))
async def run(
    gateway: TheGateway,
    caller: TheCaller,
    session: Id,
    run: Id,
    wait: Annotated[
        float, QueryParameter(ge=0, le=_LONGEST_WAIT_SECONDS, description="Seconds to wait for the result.")
    ] = 0,
) -> Result:
    """The run's result. Until it has one, `status` is `queued` or `running`."""
    result = await _result(gateway, session, run, wait)
    return hiding.in_result(result) if caller.grant else result


async def _result(gateway: GatewayState, session: str, run: str, wait: float) -> Result:
    found = await gateway.client.run(session, run)
    async with gateway.waiting(wait):
        return await found.result()
    with contextlib.suppress(ResultTimeout):
        return await found.result(0)
    is_queued = await (await gateway.connection.session(session)).run_status(run) == "queued"
    return Result(session=session, run=run, status="queued" if is_queued else "running", text="")


def _in_reach(caller: Caller, listed: list[Listed]) -> list[Listed]:
    return [each for each in listed if caller.grant is None or caller.grant.covers(each.session)]


ROUTES = (
    sessions,
    runs,
    approvals,
    approvals_of_session,
    delayed,
    delayed_of_session,
    events,
    transcript,
    file,
    branches,
    run,
)
