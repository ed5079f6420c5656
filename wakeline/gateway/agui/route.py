"""The route: it stores what is new in a request, and answers with the thread's events."""

from typing import Any

from ag_ui import core
from litestar import Request as HttpRequest
from litestar import post
from litestar.response import Stream

from wakeline.gateway.agui.editing import go_back
from wakeline.gateway.agui.frames import Frames
from wakeline.gateway.agui.request import Request
from wakeline.gateway.agui.thread import IDS, Thread, thread_of, tool_message, user_message
from wakeline.gateway.agui.translation import Translation
from wakeline.gateway.chat.intake import Chat, body_of, guard
from wakeline.gateway.chat.reading import Reading
from wakeline.gateway.chat.schema import taking
from wakeline.gateway.errors import bad_request
from wakeline.gateway.routes.streams import MEDIA_TYPE, Relay
from wakeline.gateway.routing import Id, TheCaller, TheGateway, needs
from wakeline.kernel.admission import checks
from wakeline.kernel.log.events import AssistantMessage
from wakeline.kernel.types.messages import JsonObject, ToolUse, text_of


@post(
    "/v1/agents/{agent:str}/ag-ui",
    status_code=200,
    media_type=MEDIA_TYPE,
    guards=[guard],
    operation_class=taking(core.RunAgentInput.model_json_schema),
    **needs("send"),
)
async def ag_ui(
    gateway: TheGateway, caller: TheCaller, agent: Id, request: HttpRequest[Any, Any, Any]
) -> Stream:
    """Run the agent for an AG-UI client, and stream the protocol's events. The thread is the session."""
    asked = Request(await body_of(request), gateway.limits)
    session = checks.check_name("threadId", asked.input.thread_id, gateway.limits.max_session_id_bytes)
    caller.must_not_set(**asked.extras())
    chat = await Chat.open(gateway, caller, agent, session)
    reading, thread, unlogged = await _take_in(chat, asked)
    if not (asked.input.messages or asked.input.resume):
        thread.outcome = None  # A page that loads the thread has not asked how its last run went.
    frames = Frames(chat, await chat.follow(reading), Translation(asked, thread, unlogged))
    return Relay(gateway, caller, frames.stream(), frames.error).response()


async def _take_in(chat: Chat, request: Request) -> tuple[Reading, Thread, list[JsonObject]]:
    """Stores what is new. Returns the thread as it was before, and the messages that the log lacks."""
    replacing = await go_back(chat, request, request.marker) if request.marker else []
    reading, thread = await _read(chat, request)
    new, tools = request.new_messages(thread), request.client_tools()
    decisions = await chat.decisions(thread, request.decisions(thread, goes_on=bool(new)))
    history, keys = ([], []) if reading.exists else request.history()
    if keys:  # Replies alone are a greeting of the page's own.
        if not new:
            raise bad_request("The `messages` of a new thread must end with one of the user's.")
        await chat.create(history, tools, keys)
        reading, thread = await _read(chat, request)
        new = request.new_messages(thread)
    for id, blocks in new.items():
        await chat.send(blocks, key=IDS.key(id), context=request.context(), client_tools=tools)
    await chat.decide(decisions)
    logged = {each["id"] for each in thread.messages}
    unlogged = [each for each in replacing if each["id"] not in logged and each["id"] not in new]
    unlogged += (user_message(*each) for each in new.items())
    for decision in decisions:
        if decision.decision == "answer" and (result := request.results.get(decision.call)):
            unlogged.append(tool_message(result.id, decision.call, decision.result))
    return reading, thread, unlogged


async def _read(chat: Chat, request: Request) -> tuple[Reading, Thread]:
    """Only the last turns are read, if a reply among them shows that the client has the earlier ones."""
    held, result_ids = request.held(), {call: each.id for call, each in request.results.items()}
    places = {each["id"]: at for at, each in enumerate(held)}
    reading = await chat.read(_has_reply)
    if not reading.is_whole:
        earlier = held[: places.get(IDS.id_of(reading.prompts[0]), 0)]
        thread = thread_of(chat.session, reading, result_ids, earlier)
        replies = {each["id"] for each in thread.messages[len(earlier) :] if each["role"] == "assistant"}
        resumed = {each.interrupt_id for each in request.input.resume or ()}
        if replies & places.keys() and resumed <= thread.asked:
            return reading, thread
        reading = await chat.read(lambda _: False)
    return reading, thread_of(chat.session, reading, result_ids)


def _has_reply(reading: Reading) -> bool:
    replies = (each.blocks for each in reading.standing if type(each) is AssistantMessage)
    return any(text_of(blocks) or ToolUse in map(type, blocks) for blocks in replies)


ROUTES = (ag_ui,)
