"""The routes: the agents as models, and a chat completion."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypeAlias
from urllib.parse import quote, unquote_to_bytes

import msgspec
from litestar import Request as HttpRequest
from litestar import Response, get, post
from litestar.background_tasks import BackgroundTask
from litestar.params import HeaderParameter

from wakeline.admin import definitions
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.chat.intake import Chat, body_of, guard
from wakeline.gateway.chat.schema import taking
from wakeline.gateway.completions import errors, shapes, unnamed
from wakeline.gateway.completions.answer import Answer
from wakeline.gateway.completions.intake import Intake
from wakeline.gateway.completions.reply import Form
from wakeline.gateway.completions.request import CompletionRequest, Request
from wakeline.gateway.errors import (
    DRAINING,
    EXPIRED,
    Problem,
    Rejected,
    bad_request,
    forbidden,
    problem_of,
    rejection,
)
from wakeline.gateway.routes.prompts import Key
from wakeline.gateway.routes.streams import Relay
from wakeline.gateway.routing import Id, TheCaller, TheGateway, needs
from wakeline.gateway.state import GatewayState
from wakeline.kernel.admission.checks import quoted
from wakeline.kernel.types.errors import NotFound

_SESSION_HEADER = "Wakeline-Session"
_SHARE_OF_DRAIN = 0.8
"""How much of `--drain` a whole answer may still take. The rest is for sending it, or the error."""

SessionHeader: TypeAlias = Annotated[
    str | None,
    HeaderParameter(name=_SESSION_HEADER, description="Percent-encoded. Only the new message is then taken."),
]


@get("/v1/models", guards=[guard], **needs("send", error=errors.OpenAIError))
async def models(gateway: TheGateway, caller: TheCaller) -> shapes.Models:
    """The agents, as OpenAI's list of models. A limited token gets only its own."""
    published = await definitions.published_ms(gateway.connection)
    names = [each for each in published if not caller.grant or caller.grant.agent == each]
    return shapes.Models([shapes.Model(each, published[each] // 1000) for each in names])


@get("/v1/models/{agent:str}", guards=[guard], **needs("send", error=errors.OpenAIError))
async def model(gateway: TheGateway, agent: Id) -> shapes.Model:
    """One agent, as OpenAI's model."""
    published = await definitions.published_ms(gateway.connection)
    if agent not in published:
        raise _unknown(f"No worker has published an agent named {quoted(agent)}.")
    return shapes.Model(agent, published[agent] // 1000)


def _unknown(cause: str) -> Rejected:
    return Rejected(404, "model_not_found", f"{cause} /v1/models lists the agents.")


@post(
    "/v1/chat/completions",
    status_code=200,
    guards=[guard],
    operation_class=taking(partial(msgspec.json.schema, CompletionRequest)),
    **needs("send", error=errors.OpenAIError),
)
async def chat_completions(
    gateway: TheGateway,
    caller: TheCaller,
    request: HttpRequest[Any, Any, Any],
    session: SessionHeader = None,
    key: Key = None,
) -> Response[shapes.Completion]:
    """OpenAI's Chat Completions. `model` is an agent's name.

    **Sessions.** Each answer names its session in `Wakeline-Session`, and its run in `x-request-id`.

    With that header, the request's last user message is taken, and the `tool` messages just before it or at
    the end. It steers a run in progress, and never takes a message back.

    Without it, all `messages` from the user's first on are the history of a new session, `openai-...`. That
    is deleted once the answer is sent, though its usage stays. It is kept for the agent's `retention` if:

    - The request has `store: true` or an `Idempotency-Key`, or ended in an error, or its client dropped.
    - The run may have had an effect: it used a tool that is not `read`, or a delegate, or is a workflow's or
      a remote agent's.
    - The run is parked, or has waited for an approval, a time or a signal.

    **The request.**

    - `messages` may hold text, `image_url` parts, and `file` parts with `file_data`. They must end with a
      user's message or a tool's result. System and developer messages reach no model.
    - `tools` are client tools. `tool_choice` may be `auto`, or `none` to leave them out. With
      `parallel_tool_calls: false` the client gets one call at a time. A call that gets no result is asked
      again, and a new user's message denies it. A `tool` message cannot decide an approval.
    - `temperature`, `max_completion_tokens`, `max_tokens` and `reasoning_effort` are overrides, and the cap
      is for each model call. An agent that takes no overrides, such as a workflow, runs without them.
    - A `response_format` of JSON needs an agent with typed output, whose own schema decides. It is a 400 for
      any other agent, or if it requires a field that the agent's type lacks.
    - These are a 400, since the answer would not be what was asked for: `n` above 1, `stop`, `logprobs`,
      `logit_bias`, `audio`, `modalities` other than text, `functions`, `web_search_options`, `moderation`,
      and a `tool_choice` that forces a call.
    - `top_p`, `seed`, the penalties, `user`, `metadata` and all other fields have no effect. Chat apps send
      them to every model.

    **The answer.** With `stream` it is server-sent events, whose first chunk comes once the request is
    stored.

    - `content` has the text of each reply, with a blank line between them. Typed output comes as JSON in one
      piece, once it is valid. Artifacts are not shown. `usage` is the sum of this answer's model calls, with
      failed attempts and delegates.
    - If a model call fails halfway and the next attempt starts with other words, a stream first says
      `[The answer broke off, and starts again.]`. A whole answer has neither that nor the failed text.
    - `finish_reason` is `stop` for a run that succeeded or is parked, and `tool_calls` for client tools. It
      is `length` or `content_filter`, with the text so far, for the failures `truncated` and
      `content_filter`.
    - A parked run's `waiting_for` is in the completion, or in the chunk with the finish reason. If JSON was
      asked for, the words about the wait are in `refusal`. With no session named, the text ends in
      `(Session openai-...)`, which leads the next request to the same session. A call's id does so too.
    - The next message answers a question, unless the client's last reply shows that the user has not seen it.
      It ends an agent's sleep, but not a workflow's. Otherwise it is stored, and read after the wait.

    **Resends.** A resend joins the run of its first copy, and gets the same answer from its start. OpenAI's
    SDKs count their tries in `x-stainless-retry-count`. The first rule that fits a request holds:

    1. With an `Idempotency-Key`, it is a resend if the key was used before. With another message it gets 409.
    2. A second or later try is a resend of the latest request with the same body in the last hour, if any.
    3. With no session it is new, since two users may say the same.
    4. With the body of a request that is still queued or running, it is a resend.
    5. If it differs from the session's last request, it is new.
    6. A first try is new if it follows a run with no effect and no approval, and either holds no earlier
       answer or follows an error.
    7. Any other is a resend.

    **Errors.** `code` is the gateway's kind of error, the run's kind of failure, `cancelled` or
    `model_not_found`. Once a stream has begun, an error is its last chunk. `x-should-retry` is `false`,
    except for a token with too many requests open, and for a 503 before the request is known to be stored.

    - A failed run is a 502 for the provider's fault, a 400 if the agent cannot take the request, and else a
      500. A cancelled run is a 409.
    - If the gateway drains (503) or the token expires (401), the run goes on. In a session, send the request
      again. A drain ends streams at once, and gives other answers most of `--drain`.
    - If Redis goes away after the request is stored, the answer waits for it.

    A limited token also needs `read`, must name a session, and can set no overrides.
    """
    if session is None and caller.grant:
        raise forbidden(f"A limited token must name a session. Send the header {_SESSION_HEADER}.")
    parsed = Request(
        await body_of(request), key, request.headers.get("x-stainless-retry-count"), gateway.limits
    )
    is_streamed, leaving = parsed.body.stream, asyncio.create_task(_until_client_leaves(request))
    try:
        answer = await _accept(gateway, caller, parsed, _decoded(session), leaving.done)
        del parsed
        response = _streamed(answer) if is_streamed else await _whole(answer, leaving)
    finally:
        leaving.cancel()
    response.headers |= {_SESSION_HEADER: quote(answer.chat.session), "x-request-id": answer.run}
    return response


async def _accept(
    gateway: GatewayState,
    caller: Caller,
    request: Request,
    named: str | None,
    is_abandoned: Callable[[], bool],
) -> Answer:
    body, session = request.body, named
    if session is None and (parked := unnamed.parked_session(request)):
        handle = await gateway.connection.session(parked, must_exist=False)
        session = parked if await handle.exists() else None
    try:
        own = await unnamed.session_for(gateway, request) if session is None else session
        chat = await Chat.open(gateway, caller, body.model, own)
    except NotFound as error:
        raise _unknown(str(error)) from None
    definition = await definitions.newest(gateway.connection, body.model)
    output_schema = definition.output_schema if definition else None
    request.check_format(output_schema)
    intake = Intake(chat, request, request.overrides(definition))
    for name in intake.overrides or ():
        caller.must_not_set(**{"max_tokens" if name == "max_output_tokens" else name: True})
    if gateway.is_draining:
        raise Rejected(503, "unavailable", "The gateway is draining, and has stored nothing. Try again.")
    accepted = await (intake.with_history(is_abandoned) if session is None else intake.without_history())
    runs_tools = bool(request.client_tools() or request.results)
    form = Form(
        is_live=bool(body.stream),
        is_typed=output_schema is not None,
        wants_json=request.wants_json,
        most_calls=(1 if body.parallel_tool_calls is False else None) if runs_tools else 0,
        unnamed=chat.session if named is None else None,
    )
    return Answer(chat, request, accepted, form)


def _streamed(answer: Answer) -> Response[Any]:
    chat = answer.chat
    # OpenAI's SDK takes a `retry:` field for an event, and fails to parse its data.
    return Relay(chat.gateway, chat.caller, answer.frames(), answer.error_frames).response(
        answer.tidy, opening=b""
    )


async def _whole(answer: Answer, leaving: asyncio.Task[None]) -> Response[Any]:
    gateway, grant = answer.chat.gateway, answer.chat.caller.grant
    making = asyncio.create_task(answer.whole())
    first: dict[str, Any] = {"fs": (making, leaving), "return_when": asyncio.FIRST_COMPLETED}
    try:
        async with gateway.waiting(grant.expires - time.time() if grant else None):
            await asyncio.wait(**first)
        if gateway.is_draining:
            await asyncio.wait(**first, timeout=gateway.settings.drain_seconds * _SHARE_OF_DRAIN)
        if not making.done():
            stop = DRAINING if gateway.is_draining else EXPIRED
            problem: Problem | None = errors.GONE if leaving.done() else stop
        elif isinstance(error := making.exception(), Exception):
            problem = problem_of(rejection(error))
        else:
            problem = answer.reply.problem
    finally:
        making.cancel()
    if problem:
        return Response(answer.error(problem), status_code=errors.status_of(problem), headers=errors.FINAL)
    return Response(making.result(), background=BackgroundTask(answer.tidy))


async def _until_client_leaves(request: HttpRequest[Any, Any, Any]) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _decoded(header: str | None) -> str | None:
    try:
        return None if header is None else unquote_to_bytes(header.encode("latin-1")).decode()
    except UnicodeError:
        raise bad_request(f"The header {_SESSION_HEADER} is not percent-encoded UTF-8.") from None


ROUTES = (models, model, chat_completions)
