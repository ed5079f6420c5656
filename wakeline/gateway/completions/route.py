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
    """OpenAI's Chat Completions. `model` is an agent's name. With no session, `messages` are the history.

    With `stream`, the answer is server-sent events, each a chunk.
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
