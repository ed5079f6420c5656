"""The route: it stores what is new in a request, and answers with the thread's events."""

from typing import Any

from litestar import post
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from litestar.params import JSONBody
from litestar.response import Stream

from wakeline.client import call_decisions, run_stream, tool_schemas
from wakeline.gateway.agui.following import Follower
from wakeline.gateway.agui.reading import Request
from wakeline.gateway.agui.schema import TakesRunAgentInput
from wakeline.gateway.agui.thread import (
    KEY_PREFIX,
    Thread,
    interrupt_id,
    put_result,
    tool_message,
    user_message,
)
from wakeline.gateway.agui.translation import Translation
from wakeline.gateway.auth import hiding
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.errors import bad_request, forbidden
from wakeline.gateway.hub import Hub
from wakeline.gateway.routes.streams import MEDIA_TYPE, Relay
from wakeline.gateway.routing import Id, TheCaller, TheHub, needs
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.run_options import options_of
from wakeline.kernel.log.commands import Decision
from wakeline.kernel.log.events import Event
from wakeline.kernel.types.errors import NotFound, Refused
from wakeline.kernel.types.messages import Content, JsonObject, Message
from wakeline.store.sessions import inbox, log
from wakeline.store.shared import agents
from wakeline.workers.background.decisions import check


async def _guard(request: ASGIConnection[Any, Any, Any, Any], _: BaseRouteHandler) -> None:
    """The answer shows the whole thread, so the right to send is not enough."""
    caller: Caller = request.state.caller
    caller.must_have("read")
    if caller.grant and caller.grant.agent != request.path_params["agent"]:
        raise forbidden(f"The token was issued for the agent {caller.grant.agent!r}.")


@post(
    "/v1/agents/{agent:str}/ag-ui",
    status_code=200,
    media_type=MEDIA_TYPE,
    guards=[_guard],
    operation_class=TakesRunAgentInput,
    **needs("send"),
)
async def ag_ui(hub: TheHub, caller: TheCaller, agent: Id, data: JSONBody[JsonObject]) -> Stream:
    """Run the agent for an AG-UI client, and stream the protocol's events. The thread is the session."""
    request = Request(data)
    session = checks.check_name("threadId", request.input.thread_id, hub.limits.max_session_id_bytes)
    caller.must_reach(session)
    caller.must_not_set(**request.extras())
    store = await hub.store()
    keys = store.keys.of(session)
    if checks.check_agent(agent) not in await agents.newest(store):
        raise NotFound(f"No worker has published an agent named {agent!r}. Check the name, or start one.")

    thread, logged = await _read(hub, caller, request)
    new = request.new_messages(thread)
    decisions = await _decisions(hub, caller, session, thread, request.decisions(thread, goes_on=bool(new)))
    if logged is None and await _create(hub, caller, request, has_prompt=bool(new)):
        thread, logged = await _read(hub, caller, request)
        new = request.new_messages(thread)
    if decisions:
        await check(store, keys, decisions)
    for id, blocks in new.items():
        await _send(hub, caller, request, agent, id, blocks, may_be_queued=logged is not None)
    for decision in decisions:
        await inbox.decide(store, session, decision)
        if decision.decision == "answer" and (result := request.results.get(decision.call)):
            put_result(thread.messages, tool_message(result.id, decision.call, decision.result))
    if not (request.input.messages or request.input.resume):
        thread.outcome = None  # A page that loads the thread has not asked how its last run went.

    read_to = logged[-1].seq if logged else 0
    marks = await log.prompts(store, keys)
    open_prompts = {prompt for prompt, each in marks.items() if not 0 < each.end <= read_to}
    translation = Translation(request, thread, [user_message(*each) for each in new.items()])
    follower = Follower(store, keys, caller, translation, run_stream.cursor_after(logged or ()), open_prompts)
    return Relay(hub, caller, follower.frames(), follower.last_words).response()


async def _read(hub: Hub, caller: Caller, request: Request) -> tuple[Thread, list[Event] | None]:
    """There are no events if there is no session."""
    session = request.input.thread_id
    thread = Thread(session, {call: each.id for call, each in request.results.items()})
    try:
        logged = await hub.events(session)
    except NotFound:
        return thread, None
    for event in logged:
        thread.see(hiding.in_event(event) if caller.grant else event)
    return thread, logged


async def _decisions(
    hub: Hub, caller: Caller, session: str, thread: Thread, said: dict[str, JsonObject]
) -> tuple[Decision, ...]:
    """One that another has made first may not be in the log yet. A word on that call needs no right."""
    meant = {interrupt_id(thread.asks[call]) for call in said}
    waiting = [each for each in await hub.approvals(session) if interrupt_id(each) in meant] if said else []
    if any(each.kind == "approval" for each in waiting):
        caller.must_have("decide")
    by = {"by": caller.grant.user if caller.grant else None}
    return call_decisions.decisions_from({each.call: said[each.call] | by for each in waiting}, hub.limits)


async def _create(hub: Hub, caller: Caller, request: Request, *, has_prompt: bool) -> bool:
    """Start the session from the client's history. False if there is none to take."""
    history = request.history()
    if not any(isinstance(each, Message) and each.role == "user" for each in history):
        return False  # At most a greeting of the page's own.
    if not has_prompt:
        raise bad_request("The `messages` of a new thread must end with one of the user's.")
    if caller.grant:
        raise forbidden(
            "A limited token cannot supply a history. Send only the new message, "
            "or create the session with the full token first."
        )
    tools = options_of(hub.limits, None, None, None, request.client_tools(), ()).client_tools
    tool_schemas.check(tools)
    try:
        await hub.create(request.input.thread_id, history=history)
    except Refused as refused:
        if refused.kind != "key_conflict":
            raise
    return True


async def _send(
    hub: Hub,
    caller: Caller,
    request: Request,
    agent: str,
    id: str,
    blocks: tuple[Content, ...],
    *,
    may_be_queued: bool,
) -> None:
    extras = request.extras()
    # Under a name of their own: a backend with the full token may pass them on from a browser.
    context = caller.grant.context if caller.grant else {"ag_ui": extras} if extras else None
    try:
        await hub.send(
            agent,
            blocks,
            session=request.input.thread_id,
            key=KEY_PREFIX + id,
            context=context,
            tenant=caller.grant.tenant if caller.grant else None,
            priority=caller.grant.priority if caller.grant else None,
            on_busy="steer",
            client_tools=request.client_tools(),
        )
    except Refused as refused:
        # A message that is queued may come again with newer tools or state. The first copy stands.
        if not (may_be_queued and refused.kind == "key_conflict"):
            raise


ROUTES = (ag_ui,)
