"""The routes that act on a session: cancel, signal, decide a call, choose a variant, or delete."""

from collections.abc import Awaitable

from litestar import HttpMethod, post, route
from litestar.params import JSONBody

from wakeline.gateway.auth.access import Caller
from wakeline.gateway.bodies import (
    AnswerBody,
    ApproveBody,
    Chosen,
    Decided,
    DecisionBody,
    DenyBody,
    RunId,
    SignalBody,
    Signalled,
)
from wakeline.gateway.errors import bad_request, forbidden
from wakeline.gateway.routes.prompts import Key
from wakeline.gateway.routing import Id, TheCaller, TheClient, TheGateway, needs
from wakeline.gateway.state import GatewayState
from wakeline.kernel.types.errors import ResultTimeout

_CALL = "/v1/sessions/{session:str}/calls/{call:str}"
_BRANCH = "/v1/sessions/{session:str}/branches/{branch:str}"
_CHOICE_SECONDS = 5


@post("/v1/sessions/{session:str}/cancel", status_code=200, **needs("send"))
async def cancel(client: TheClient, session: Id) -> RunId:
    """Ask for the session's current run to end. `run` is null if there is none."""
    run = await client.cancel(session)
    return RunId(session, run.id if run else None)


@post("/v1/sessions/{session:str}/runs/{run:str}/cancel", status_code=200, **needs("send"))
async def cancel_run(client: TheClient, session: Id, run: Id) -> RunId:
    """Ask for one run to end, be it open, queued or delayed. `run` is null if it has run to its end."""
    found = await client.cancel(session, run=run)
    return RunId(session, found.id if found else None)


@post("/v1/sessions/{session:str}/signals", status_code=202, **needs("signal"))
async def signal(client: TheClient, session: Id, data: JSONBody[SignalBody], key: Key = None) -> Signalled:
    """End a call's wait for the signal of this name, with `data` as its result. An early one is kept.

    Its key is the `Idempotency-Key` header or `key` in the body. If both are given, they must be the same.
    `first` is false for a repeated key.
    """
    if None not in (key, data.key) and key != data.key:
        raise bad_request("`key` and the `Idempotency-Key` header differ. Give one of them.")
    return Signalled(await client.signal(session, data.name, data.data, key=data.key if key is None else key))


@route("/v1/sessions/{session:str}", http_method=HttpMethod.DELETE, status_code=204, **needs("delete"))
async def delete(client: TheClient, session: Id) -> None:
    """Remove the session and its children, for good, even children that the token does not reach."""
    await client.delete(session)


@post(f"{_CALL}/approve", status_code=200, **needs("decide"))
async def approve(
    client: TheClient, caller: TheCaller, session: Id, call: Id, data: JSONBody[ApproveBody | None] = None
) -> Decided:
    """Let a call that waits run, with other arguments if they are given.

    `first` is false if the call had been decided before.
    """
    data = data or ApproveBody()
    return Decided(await client.approve(session, call, by=_by(caller, data), arguments=data.arguments))


@post(f"{_CALL}/deny", status_code=200, **needs("decide", "send"))
async def deny(
    gateway: TheGateway, caller: TheCaller, session: Id, call: Id, data: JSONBody[DenyBody | None] = None
) -> Decided:
    """Keep a call that waits from running.

    The right `send` is enough for a question or a client tool. An approval needs `decide`.
    """
    data = data or DenyBody()
    if await _is_settled_for_sender(gateway, caller, session, call):
        return Decided(False)
    client = gateway.client_for(caller)
    return Decided(await client.deny(session, call, by=_by(caller, data), reason=data.reason))


@post(f"{_CALL}/answer", status_code=200, **needs("decide", "send"))
async def answer(
    gateway: TheGateway, caller: TheCaller, session: Id, call: Id, data: JSONBody[AnswerBody]
) -> Decided:
    """Give a call that waits its result.

    The right `send` is enough for a question or a client tool. An approval needs `decide`.
    """
    if await _is_settled_for_sender(gateway, caller, session, call):
        return Decided(False)
    client = gateway.client_for(caller)
    return Decided(await client.answer(session, call, data.result, by=_by(caller, data)))


@post(f"{_BRANCH}/commit", status_code=200, **needs("decide"))
async def commit_branch(client: TheClient, session: Id, branch: Id) -> Chosen:
    """Make a variant the answer, and discard the others.

    `done` is false if no worker has acted within 5 s. The choice is stored all the same, and a later one that
    contradicts it gets `settled_branch`.
    """
    return await _chosen(session, branch, client.commit_branch(session, branch, timeout=_CHOICE_SECONDS))


@post(f"{_BRANCH}/discard", status_code=200, **needs("decide"))
async def discard_branch(client: TheClient, session: Id, branch: Id) -> Chosen:
    """Give a variant up. The answer is as for a commit."""
    return await _chosen(session, branch, client.discard_branch(session, branch, timeout=_CHOICE_SECONDS))


async def _chosen(session: str, branch: str, choosing: Awaitable[object]) -> Chosen:
    try:
        await choosing
    except ResultTimeout:
        return Chosen(session, branch, done=False)
    return Chosen(session, branch, done=True)


def _by(caller: Caller, body: DecisionBody) -> str | None:
    caller.must_not_set(by=body.by)
    return caller.grant.user if caller.grant else body.by


async def _is_settled_for_sender(gateway: GatewayState, caller: Caller, session: str, call: str) -> bool:
    """The right to send covers questions and client tools, which are the sender's own to answer.

    A call that does not wait yet could become an approval, so a sender's decision on it is ignored.
    """
    if caller.has("decide"):
        return False
    kind = await (await gateway.connection.session(session)).kind_of_wait(call)
    if kind == "approval":
        raise forbidden("The call waits for approval, and the token lacks the right to decide.")
    return kind is None


ROUTES = (cancel, cancel_run, signal, approve, deny, answer, commit_branch, discard_branch, delete)
