"""Wraps the A2A SDK's calls with a time limit, and turns their errors into `ModelFailure`."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import cast

import httpx
from a2a import types as a2a
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.utils import errors
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH

from wakeline.kernel.types.failures import FailureKind
from wakeline.workers.backends.a2a.response_guard import guard
from wakeline.workers.models.base import ModelFailure
from wakeline.workers.models.http.endpoint import Endpoint
from wakeline.workers.models.http.transport import (
    MAX_ERROR_BYTES,
    NETWORK_ERRORS,
    connect_error,
    never_connected,
)
from wakeline.workers.models.wire.classify import http_failure

TASKS_PER_PAGE = 50
_BINDINGS = ["JSONRPC", "HTTP+JSON"]
# Every protocol error but InternalError means that the request itself is unacceptable.
_REFUSALS = (
    *(each for each in errors.JSON_RPC_ERROR_CODE_MAP if each is not errors.InternalError),
    NotImplementedError,
)


class SdkFailure(ModelFailure):
    """`error` is the SDK's. `had_no_effect`: it is certain that the remote did not act on the request."""

    def __init__(self, failure: ModelFailure, error: Exception, *, had_no_effect: bool = False) -> None:
        super().__init__(failure.kind, failure.message, failure.retry_after_ms, has_status=failure.has_status)
        self.error = error
        self.had_no_effect = had_no_effect


class RemoteTimeout(ModelFailure):
    def __init__(self, timeout_s: float) -> None:
        super().__init__("provider", f"the remote sent nothing new for {timeout_s:g} s")


class Connector:
    def __init__(self, http: httpx.AsyncClient, endpoint: Endpoint, timeout_s: float) -> None:
        self._http, self._timeout_s = http, timeout_s
        self._url = httpx.URL(endpoint.url)
        self._has_secrets = bool(endpoint.headers or self._url.query)
        self._client: Client | None = None
        http.headers.pop("accept")
        http.headers.update(endpoint.headers)
        http.event_hooks = {"request": [self._add_query], "response": [guard]}

    async def connect(self) -> "TaskClient":
        if self._client is None:
            self._client = self._client_for(await self._card())
        return TaskClient(self._client, self._timeout_s)

    def forget_card(self) -> None:
        self._client = None

    async def _card(self) -> a2a.AgentCard:
        url = self._url.copy_with(query=None)
        if not url.path.endswith(".json"):
            url = httpx.URL(str(url).rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH)
        try:
            # Not the SDK's resolver, which logs the URL.
            async with _one_call(self._timeout_s):
                return parse_agent_card((await self._http.get(url)).raise_for_status().json())
        except ModelFailure as failure:
            # Here that kind means an unparsable card, which is usually a wrong URL and not a glitch.
            kind = "provider_permanent" if failure.kind == "provider_stream" else failure.kind
            message = f"cannot read the agent card: {failure.message}"
            raise ModelFailure(kind, message, failure.retry_after_ms, has_status=failure.has_status) from None

    def _client_for(self, card: a2a.AgentCard) -> Client:
        try:
            offered = [each for each in card.supported_interfaces if _is_usable(each)]
            here = [each for each in offered if _origin(httpx.URL(each.url)) == _origin(self._url)]
            if offered and not here and self._has_secrets:
                raise ModelFailure(
                    "provider_permanent",
                    f"the agent card names another origin, {_origin(httpx.URL(offered[0].url))}, and headers "
                    "and keys are not sent there. Correct the card, or use that origin in `url`",
                )
            config = ClientConfig(
                httpx_client=self._http, polling=True, supported_protocol_bindings=_BINDINGS
            )
            usable = a2a.AgentCard(capabilities=card.capabilities, supported_interfaces=here or offered)
            return ClientFactory(config).create(usable)
        except (ValueError, httpx.InvalidURL):
            message = f"the agent card names no valid interface of {' or '.join(_BINDINGS)}"
            raise ModelFailure("provider_permanent", message) from None

    async def _add_query(self, request: httpx.Request) -> None:
        if self._url.query:
            request.url = request.url.copy_merge_params(self._url.params)


class TaskClient:
    def __init__(self, client: Client, timeout_s: float) -> None:
        self._client, self._timeout_s = client, timeout_s

    async def send(self, message: a2a.Message) -> AsyncGenerator[a2a.StreamResponse, None]:
        """A remote that cannot stream gives one event, at once."""
        sent = self._client.send_message(a2a.SendMessageRequest(message=message))
        async with aclosing(cast(AsyncGenerator[a2a.StreamResponse, None], sent)) as events:
            while True:
                async with _one_call(self._timeout_s):
                    event = await anext(events, None)
                if event is None:
                    return
                yield event

    async def get(self, task: str) -> a2a.Task:
        async with _one_call(self._timeout_s):
            return await self._client.get_task(a2a.GetTaskRequest(id=task))

    async def tasks(self, context: str, page: str) -> a2a.ListTasksResponse:
        request = a2a.ListTasksRequest(context_id=context, page_size=TASKS_PER_PAGE, page_token=page)
        async with _one_call(self._timeout_s):
            return await self._client.list_tasks(request)

    async def cancel(self, task: str) -> None:
        async with _one_call(self._timeout_s):
            await self._client.cancel_task(a2a.CancelTaskRequest(id=task))


@asynccontextmanager
async def _one_call(timeout_s: float) -> AsyncIterator[None]:
    timer = asyncio.timeout(timeout_s)
    try:
        async with timer:
            yield
    except ModelFailure:
        raise
    # On malformed responses the SDK lets through whatever its parsers raise.
    except Exception as error:
        raise (RemoteTimeout(timeout_s) if timer.expired() else _failure(error)) from None


def _failure(error: Exception) -> SdkFailure:
    cause = error.__cause__ if isinstance(error, errors.A2AError) and error.__cause__ else error
    detail = str(cause)[:MAX_ERROR_BYTES] or type(cause).__name__
    if isinstance(cause, httpx.HTTPStatusError):
        status, headers, body = cause.response.status_code, cause.response.headers, cause.response.content
        failure = http_failure(status, headers, body[:MAX_ERROR_BYTES].decode(errors="replace"), time.time())
        if isinstance(error, _REFUSALS):
            failure.kind = "provider_permanent"
        # A gateway's 5xx can come after the remote has started.
        return SdkFailure(failure, error, had_no_effect=status < 500)
    kind: FailureKind
    if isinstance(error, _REFUSALS):
        kind, message = "provider_permanent", f"the remote refused ({type(error).__name__}): {detail}"
    elif isinstance(error, errors.InternalError):
        kind, message = "provider", f"the remote had an internal error: {detail}"
    elif isinstance(cause, NETWORK_ERRORS) and not isinstance(cause, UnicodeError):
        kind, message = "provider", connect_error(cause) or f"the request failed: {detail}"
    else:
        kind, message = "provider_stream", f"the answer is not valid A2A: {detail}"
    return SdkFailure(ModelFailure(kind, message), error, had_no_effect=never_connected(cause))


def _is_usable(interface: a2a.AgentInterface) -> bool:
    return interface.protocol_binding in _BINDINGS and httpx.URL(interface.url).scheme in ("http", "https")


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"
