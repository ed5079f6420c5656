"""The route: it stores what is new in a request, and answers with the thread's events."""

from dataclasses import dataclass
from typing import Any

import msgspec
from litestar import Request as HttpRequest
from litestar import post
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from litestar.response import Stream

from wakeline.admin import pool
from wakeline.client.call_decisions import decisions_from
from wakeline.client.metered_client import post_decision
from wakeline.client.viewer import cursor_after
from wakeline.gateway.agui.follower import Follower, thread_of
from wakeline.gateway.agui.request import Request
from wakeline.gateway.agui.schema import TakesRunAgentInput
from wakeline.gateway.agui.thread import KEY_PREFIX, Thread, interrupt_id, tool_message, user_message
from wakeline.gateway.agui.translation import Translation
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.errors import bad_request, forbidden
from wakeline.gateway.routes.streams import MEDIA_TYPE, Relay
from wakeline.gateway.routing import Id, TheCaller, TheGateway, needs
from wakeline.gateway.state import GatewayState
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.run_options import options_of
from wakeline.kernel.log.commands import Decision
from wakeline.kernel.log.events import Event
from wakeline.kernel.types.errors import NotFound, Refused
from wakeline.kernel.types.messages import Content, JsonObject, Message
from wakeline.workers.tools.client_tools import check_schemas


async def _guard(request: ASGIConnection[Any, Any, Any, Any], _: BaseRouteHandler) -> None:
    """The response shows the whole thread, so the right to send is not enough."""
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
async def ag_ui(
    gateway: TheGateway, caller: TheCaller, agent: Id, request: HttpRequest[Any, Any, Any]
) -> Stream:
    """Run the agent for an AG-UI client, and stream the protocol's events. The thread is the session."""
    return await _run(gateway, caller, agent, Request(await _body_of(request), gateway.limits))


async def _body_of(request: HttpRequest[Any, Any, Any]) -> JsonObject:
    """Litestar would keep a body that it has parsed until the stream ends."""
    try:
        return msgspec.json.decode(b"".join([piece async for piece in request.stream()]), type=JsonObject)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise bad_request(f"The body is not a JSON object: {str(error)[:200]}.") from None


async def _run(gateway: GatewayState, caller: Caller, agent: str, request: Request) -> Stream:
    session = checks.check_name("threadId", request.input.thread_id, gateway.limits.max_session_id_bytes)
    caller.must_reach(session)
    caller.must_not_set(**request.extras())
    if not await pool.is_published(gateway.connection, checks.check_agent(agent)):
        raise NotFound(f"No worker has published an agent named {agent!r}. Check the name, or start one.")

    handle = await gateway.connection.session(session, must_exist=False)
    intake = _Intake(gateway, caller, request, session)
    thread, logged = await intake.read()
    new = request.new_messages(thread)
    decisions = await intake.decisions(thread, goes_on=bool(new))
    if logged is None and await intake.create(has_prompt=bool(new)):
        thread, logged = await intake.read()
        new = request.new_messages(thread)
    if decisions:
        await handle.check_decisions(decisions)
    for id, blocks in new.items():
        await intake.send(agent, id, blocks, may_be_queued=logged is not None)
    unlogged = [user_message(*each) for each in new.items()]
    for decision in decisions:
        await post_decision(gateway.client_for(caller), session, decision)
        if decision.decision == "answer" and (result := request.results.get(decision.call)):
            unlogged.append(tool_message(result.id, decision.call, decision.result))
    if not (request.input.messages or request.input.resume):
        thread.outcome = None  # A page that loads the thread has not asked how its last run went.

    open_prompts = await handle.open_prompts(logged[-1].seq if logged else 0)
    translation = Translation(request, thread, unlogged)
    cursor = cursor_after(logged or ())
    follower = Follower(gateway.client, handle, caller, translation, cursor, open_prompts)
    return Relay(gateway, caller, follower.frames(), follower.error_frames).response()


@dataclass
class _Intake:
    """Stores what is new in one request."""

    gateway: GatewayState
    caller: Caller
    request: Request
    session: str

    async def read(self) -> tuple[Thread, list[Event] | None]:
        """The thread and its log, which is None if the session does not exist."""
        try:
            logged = await self.gateway.client.events(self.session)
        except NotFound:
            logged = None
        result_ids = {call: each.id for call, each in self.request.results.items()}
        return thread_of(self.session, logged or (), self.caller, result_ids), logged

    async def decisions(self, thread: Thread, *, goes_on: bool) -> tuple[Decision, ...]:
        """The decisions whose calls still wait. One that comes second is dropped, and needs no right."""
        said = self.request.decisions(thread, goes_on=goes_on)
        meant = {interrupt_id(thread.asks[call]) for call in said}
        approvals = await self.gateway.client.approvals(self.session) if said else []
        waiting = [each for each in approvals if interrupt_id(each) in meant]
        if any(each.kind == "approval" for each in waiting):
            self.caller.must_have("decide")
        by = {"by": self.caller.grant.user if self.caller.grant else None}
        return decisions_from({each.call: said[each.call] | by for each in waiting}, self.gateway.limits)

    async def create(self, *, has_prompt: bool) -> bool:
        """Start the session from the client's history. False if there is none to take."""
        history, limits = self.request.history(), self.gateway.limits
        if not any(isinstance(each, Message) and each.role == "user" for each in history):
            return False  # At most a greeting of the page's own.
        if not has_prompt:
            raise bad_request("The `messages` of a new thread must end with one of the user's.")
        if self.caller.grant:
            raise forbidden(
                "A limited token cannot supply a history. Send only the new message, "
                "or create the session with the full token first."
            )
        check_schemas(options_of(limits, None, None, None, self.request.client_tools(), ()).client_tools)
        try:
            await self.gateway.client.create(self.session, history=history)
        except Refused as refused:
            if refused.kind != "key_conflict":
                raise
        return True

    async def send(self, agent: str, id: str, blocks: tuple[Content, ...], *, may_be_queued: bool) -> None:
        extras, grant = self.request.extras(), self.caller.grant
        # Nested under `ag_ui`, since a backend with the full token may forward them from a browser.
        fields: dict[str, Any] = {"context": {"ag_ui": extras} if extras else None}
        if grant:
            fields = {"context": grant.context, "tenant": grant.tenant, "priority": grant.priority}
            fields["budget"] = grant.budget
        fields |= {"key": KEY_PREFIX + id, "client_tools": self.request.client_tools()}
        client = self.gateway.client_for(self.caller)
        try:
            await client.send(agent, blocks, session=self.session, on_busy="steer", **fields)
        except Refused as refused:
            # A message that is queued may come again with newer tools or state. The first copy wins.
            if not (may_be_queued and refused.kind == "key_conflict"):
                raise


ROUTES = (ag_ui,)
