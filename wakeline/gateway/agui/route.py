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
    """Run the agent for an AG-UI client, and stream the protocol's events. The thread is the session.

    **The request.** A message counts once, by its id, and a decision once, by its interrupt.

    - The user's `messages` after the last reply are sent as prompts, up to 32, and steer a run in progress.
      For the rest the log wins, and the client's list is set to match it. On a new thread the earlier
      messages become the history, less a greeting with no user's message before it. System and developer
      messages stay in the client's list, and reach no model.
    - A document's name is its `metadata.filename`. A link with no `mimeType` has the type of its extension,
      or else is a PDF. A message may have `max_prompt_blocks` parts and calls, and a request ten times as
      many.
    - `tools`, and any `state`, `context` and `forwardedProps` that is not empty, apply to the run that a new
      message starts. Those three are logged, under their names in `context["ag_ui"]`.
    - `runId` is echoed, and is not the id of Wakeline's run. `parentRunId` is not used.
    - If the client has the thread up to its last reply, only the last turns of the log are read. Any other
      list costs a read of the whole log, and gets a snapshot.
    - A bad request gets an HTTP error and no stream. An agent that no worker has ever published is a 404.

    **Going back.** `forwardedProps.wakeline` may hold a marker, which is no part of the context. With neither
    of these fields it is forwarded like any other value.

    - `regenerate` names a reply, or the user's message before it. That message is answered again.
    - `edit` names a user's message. The one with that id in `messages` replaces it or, if there is none, the
      user's last one does, with its new id.
    - An open run is cancelled first. The answer is 409 if that is a workflow's, if other prompts are queued,
      or if another text for the edited message is still queued. An unknown id is a 404.
    - A marker does nothing if its request comes again with the same `runId`, if its message has been
      replaced, or if the edit is in place already. A user's message with a new `runId` is answered anew.

    **The answer.** Text and reasoning stream, and a tool call comes whole once its reply is logged.

    - A text's `name` is its agent's, which shows a handoff.
    - A `MESSAGES_SNAPSHOT` takes back a failed attempt's tokens, and brings in edited arguments and other
      senders' messages. It holds the whole thread, and `@ag-ui/client` takes at most 10 MB in one event.
    - `ctx.progress` is an `ACTIVITY_SNAPSHOT` with the `activityType` `progress`, whose `content` has
      `toolCallId` and `value`. The client keeps the latest for each call, as an `activity` message. It is not
      logged.
    - A workflow's step is a `STEP_STARTED` and a `STEP_FINISHED`, with its name as `stepName`. The latter's
      `metadata.outcome` is `ok`, `error`, `unknown` or `blocked`. No step may outlast a request, so one that
      goes on is finished as `open`, and the next request starts it again. The return value is the assistant's
      message. A new message wakes no workflow, and one with `tools` fails as `capability_mismatch`.
    - The stream ends once the thread's open prompts have, or where it waits, and first closes whatever is
      open. It does not wait for delayed prompts. `RUN_FINISHED` has the typed output as `result`, or the
      outcome `cancelled` or `interrupt`, or `pendingToolCallIds`.
    - `RUN_ERROR` has the failure's kind as `code`. That is `busy` for a run that waits for a choice among
      variants. With `unavailable` or `token_expired` the run goes on, so run the client again.

    **Waits.** Others may decide the same calls, so the gateway is more lenient than the protocol. Interrupts
    that a request leaves open are reported again, its new messages queue behind them, and a late answer
    changes nothing.

    - An interrupt's `reason` is `tool_call` for an approval, `confirmation` for that of a delegate's call or
      a workflow's step, and `input_required` for a question. Its `metadata` has `tool` and `arguments`. A
      delegate's also has `child`, and no `toolCallId`.
    - `flow.approval` has its question as `message`, and takes no `editedArgs`.
    - The status `cancelled` denies the call. A front-end tool's call is denied by a `tool` message with an
      `error`, or by a new message of the user's.
    - A sleep or a wait for a signal is no interrupt. Before `RUN_FINISHED` comes a `CUSTOM` event named
      `waiting`, whose `value` lists each `kind`, `id`, `tool`, `until` and `name`. The client may list that
      call in `pendingToolCallIds`, but a `tool` message for it is dropped.

    A limited token also needs `read`. If it sends a marker, the new run has the token's own `context`,
    `tenant`, `priority` and `budget`.
    """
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
