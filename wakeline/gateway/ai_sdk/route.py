"""The routes that `useChat` calls, and the one that gives a page its earlier messages."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from litestar import Request as HttpRequest
from litestar import Response, get, post
from litestar.params import QueryParameter
from litestar.response import Stream

from wakeline.client.viewer import StreamEvent
from wakeline.gateway.ai_sdk import intake
from wakeline.gateway.ai_sdk.answer import IDS, answer_id, messages_of
from wakeline.gateway.ai_sdk.request import Body, Request
from wakeline.gateway.ai_sdk.translation import Chunks, Translation
from wakeline.gateway.chat.intake import Chat, body_of, guard
from wakeline.gateway.chat.reading import is_prompt
from wakeline.gateway.chat.schema import taking
from wakeline.gateway.errors import Problem
from wakeline.gateway.memory import current_claim
from wakeline.gateway.routes.prompts import Key
from wakeline.gateway.routes.streams import DONE, MEDIA_TYPE, Relay, frame_of
from wakeline.gateway.routing import Id, TheCaller, TheGateway, needs
from wakeline.kernel.admission import checks
from wakeline.kernel.log.events import AssistantMessage, Event, RunStarted
from wakeline.kernel.types.messages import JsonObject

_PATH = "/v1/agents/{agent:str}/ai-sdk"

Sdk: TypeAlias = Annotated[
    Literal["6", "7"], QueryParameter(description="The SDK's major version, or 7 for any later one.")
]


@post(
    _PATH,
    status_code=200,
    media_type=MEDIA_TYPE,
    guards=[guard],
    operation_class=taking(lambda: msgspec.json.schema(Body)),
    **needs("send"),
)
async def ai_sdk(
    gateway: TheGateway,
    caller: TheCaller,
    agent: Id,
    request: HttpRequest[Any, Any, Any],
    key: Key = None,
    sdk: Sdk = "7",
) -> Stream:
    """Run the agent for the AI SDK's `useChat`, and stream one UI message. The chat is the session.

    **The request.** A message counts once, by its id, and so does a decision. A resend gets the answer that
    the first request got.

    - The user's `messages` after the last reply are sent as prompts, up to 32, and steer a run in progress.
      In a new chat the earlier ones become the history. System messages reach no model.
    - `message` stands for a list of one. Keep `trigger` and `messageId` beside it. Its id is remembered for
      `key_seconds`.
    - A `file` part is a link, or a `data:` URL in base64. A message's `metadata` and `data-` parts are not
      stored. Unknown fields of the body are logged, in `context["ai_sdk"]`.
    - A bad request gets an HTTP error and no stream. One about a message that an edit has removed gets 409.

    **The answer.** Each prompt has one assistant message, with a step for each reply of the model.

    - `tool-NAME` is a call, from when it starts. `output` is the result's text, or the object or list that
      this text spells, or a list of parts if it has files. A failed call is `output-error`, and a denied one
      `output-denied`. With `preliminary`, `output` is the last value of `ctx.progress`.
    - The agent's own tools are `providerExecuted`. A delegate's request and a `flow.approval` are tool parts
      too, whose `output` is only `{"decision": ...}`.
    - `data-step` is a workflow's step, with its `name` and an `outcome`: `open`, `ok`, `error`, `unknown` or
      `blocked`. `data-output` is the typed output, or a workflow's return value.
    - `data-waiting` lists the sleeps and signals that the run is parked on, each with `kind`, `tool`, `until`
      and `name`. The stream ends there, and a later request empties the list.
    - A wait for a person ends the stream with the finish reason `tool-calls`, and a cancel with `abort`.
      `data-queued` lists what a new message waits behind.
    - `reset-step` takes back the tokens of a failed model call. With `sdk=6` they stay, and their parts have
      `providerMetadata.wakeline.void`.
    - The SDK refuses JSON with the key `__proto__`, so a value with that key or `prototype` comes as text.
    - A response cannot change other messages. If another prompt is answered while it is open, that answer
      goes into the same message. The route `messages` has each in its own place.

    **Regenerate and edit.** The user's message keeps its id, and an open run is cancelled first. The answer
    is 409 if that run is a workflow's, or if other prompts are queued. It is also 409, and nothing changes,
    if:

    - Another text for that message is still queued. Send the edit again once a run has taken that one.
    - `regenerate` brings a text that an edit has replaced, as a second tab may.
    - The chat has later prompts, and the request is `regenerate()` with no `messageId`, or an edit that keeps
      the original text. A tab that is behind sends the same.

    A repeat does nothing if it has the same `Idempotency-Key`, regenerates by the reply's id, or is an edit
    whose text the message still has. Any other repeated `regenerate` joins the run that the first has
    started, and regenerates again once that has ended or parked.

    A limited token also needs `read`. Its prompts have its own `context`, `tenant`, `priority` and `budget`,
    also when it edits or regenerates.
    """
    asked = Request(await body_of(request), gateway.limits)
    session = checks.check_name("id", asked.body.id, gateway.limits.max_session_id_bytes)
    caller.must_not_set(**{name[:80]: True for name in asked.extras})
    chat = await Chat.open(gateway, caller, agent, session)
    return _response(chat, await intake.take_in(chat, asked, key), sdk)


@get(_PATH + "/{chat:str}/stream", media_type=MEDIA_TYPE, guards=[guard], **needs("read"))
async def resume_ai_sdk(
    gateway: TheGateway, caller: TheCaller, agent: Id, chat: Id, sdk: Sdk = "7"
) -> Stream:
    """Stream the UI message that is being written, from its start. With no open run, the answer is 204."""
    opened = await Chat.open(gateway, caller, agent, chat)
    if subject := await intake.resumed(opened):
        return _response(opened, subject, sdk)
    idle: Any = Response(None, status_code=204)
    return idle  # type: ignore[no-any-return]


@get(_PATH + "/{chat:str}/messages", guards=[guard], **needs("read"))
async def ai_sdk_messages(gateway: TheGateway, caller: TheCaller, agent: Id, chat: Id) -> list[JsonObject]:
    """The chat's UI messages, for `useChat` to start from. A chat that does not exist has none.

    A prompt is in the list once a worker has started it.
    """
    reading = await (await Chat.open(gateway, caller, agent, chat)).read(lambda _: False)
    return messages_of(chat, reading.standing)


def _response(chat: Chat, subject: intake.Subject, sdk: str) -> Stream:
    translation = Translation(can_reset=sdk != "6")

    def error(problem: Problem) -> bytes:
        frames = _framed(translation.break_off(problem.kind, problem.message))
        return frames and frames + DONE

    response = Relay(chat.gateway, chat.caller, _frames(chat, subject, translation), error).response()
    response.headers = {**response.headers, "x-vercel-ai-ui-message-stream": "v1"}
    return response


async def _frames(
    chat: Chat, subject: intake.Subject, translation: Translation
) -> AsyncGenerator[bytes, None]:
    def start(logged: list[Event]) -> bytes:
        held, subject.logged, subject.held, subject.last_turn = subject.held, (), (), ()
        return _framed(translation.start(answer_id(chat.session, logged[0].seq), logged, held))

    claim = current_claim.get()
    if subject.logged:
        yield start([*subject.logged])
    claim.keep(translation.answer.kept_bytes + len(msgspec.json.encode(subject.last_turn)))
    async with contextlib.aclosing(subject.follower.items()) as items:
        async for item in items:
            event = item.event if isinstance(item, StreamEvent) else None
            if translation.has_started:
                yield _framed(translation.see(item))
            elif event and is_prompt(event) and subject.awaited in (None, IDS.id_of(event)):
                yield start([event])
            elif type(event) is RunStarted and subject.last_turn:
                yield start([*subject.last_turn, event])
            if isinstance(event, AssistantMessage | RunStarted):
                claim.kept = translation.answer.kept_bytes
    yield _framed(translation.finish(subject.follower.state)) + DONE


def _framed(chunks: Chunks) -> bytes:
    return b"".join(map(frame_of, chunks))


ROUTES = (ai_sdk, resume_ai_sdk, ai_sdk_messages)
