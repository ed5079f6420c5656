"""The routes as one ASGI app."""

import asyncio
import functools
import time
from typing import Any

from litestar import Litestar, Request, Response
from litestar.config.cors import CORSConfig
from litestar.types import ASGIApp, Message, Receive, ReceiveMessage, Scope, Send

from wakeline.client.session_handle import reserve_memory
from wakeline.gateway import errors, routing
from wakeline.gateway.agui import route as agui
from wakeline.gateway.ai_sdk import route as ai_sdk
from wakeline.gateway.completions import errors as openai_errors
from wakeline.gateway.completions import route as completions
from wakeline.gateway.memory import current_claim
from wakeline.gateway.routes import (
    actions,
    admin,
    openapi,
    operations,
    page,
    prompts,
    reads,
    schedules,
    streams,
)
from wakeline.gateway.session_page import routes as session_page
from wakeline.gateway.state import GatewayState
from wakeline.kernel.admission import checks
from wakeline.kernel.types.json_values import ValueCounter

_ROUTES = (
    *prompts.ROUTES,
    *actions.ROUTES,
    *reads.ROUTES,
    *streams.ROUTES,
    *agui.ROUTES,
    *ai_sdk.ROUTES,
    *completions.ROUTES,
    *operations.ROUTES,
    *admin.ROUTES,
    *schedules.ROUTES,
)
_ALL_ROUTES = (*_ROUTES, *page.ROUTES, *session_page.ROUTES, openapi.route_for(_ROUTES))
_UNKNOWN = "(unknown)"
_SPARE_BYTES = 64 << 10
_VALUE_BYTES = 32
"""What a JSON value counts for in the buffer, beyond its text, since it is an object once decoded."""
_SMALL_BODY_BYTES = 16 << 10


def make_app(gateway: GatewayState) -> ASGIApp:
    for route in (_UNKNOWN, *(each.handler_name for each in _ALL_ROUTES)):
        gateway.seconds.labels(route)
    # To Prometheus, a series that first appears at 1 has not increased.
    for each in _ALL_ROUTES:
        for status in (each.status_code, 500, *(each.responses or ())):
            gateway.requests.labels(each.handler_name, str(status))
    for status in (401, 403, 404, 405):
        gateway.requests.labels(_UNKNOWN, str(status))
    # Base64 makes an image a third longer.
    max_body_bytes = gateway.limits.max_prompt_bytes * 4 // 3 + _SPARE_BYTES
    return _counted(gateway, _within_limits(gateway, _routed(max_body_bytes, gateway.settings.origins)))


@functools.lru_cache(maxsize=4)
def _routed(max_body_bytes: int, origins: tuple[str, ...]) -> Litestar:
    """It is slow to build, so the gateways of one process share it. A request's state has its gateway."""

    def on_error(request: Request[Any, Any, Any], error: Exception) -> Response[Any]:
        if "route_handler" not in request.scope:
            try:
                request.state.gateway.auth.authenticate(request)
            except errors.Rejected as rejection:
                error = rejection
        response = errors.response_to(error, max_body_bytes)
        is_openai = request.scope["path"].startswith(openai_errors.PATHS)
        return openai_errors.reshaped(response, error) if is_openai else response

    return Litestar(
        _ALL_ROUTES,
        guards=[routing.guard],
        dependencies=routing.DEPENDENCIES,
        exception_handlers={Exception: on_error},
        request_max_body_size=max_body_bytes,
        response_headers={"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"},
        cors_config=_cors(origins),
        openapi_config=None,
        logging_config=None,
        debug=False,
        pdb_on_exception=False,
    )


def _within_limits(gateway: GatewayState, app: ASGIApp) -> ASGIApp:
    """Checks each piece of a body as it arrives. By then the route's guard has named a limited token."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        claim, values, answered = current_claim.get(), ValueCounter(), asyncio.Event()

        async def checked_receive() -> ReceiveMessage:
            message = await receive()
            if message["type"] != "http.request" or answered.is_set():
                return message
            size = len(message["body"]) + values.add(message["body"]) * _VALUE_BYTES
            # A limited token sends no context and no history, so it needs fewer.
            limit = checks.max_values(gateway.limits) // (4 if claim.token_id else 1)
            if values.count > limit:
                raise checks.too_many_values("The body", limit, gateway.limits)
            if wait := claim.reserve(size):
                await wait
            if claim.token_id and claim.held > _SMALL_BODY_BYTES and not message["more_body"]:
                await gateway.token_loads.take_turn(claim.token_id, answered)
            return message

        async def noting_send(message: Message) -> None:
            answered.set()
            await send(message)

        reserve_memory.set(claim.reserve)
        try:
            await app(scope, checked_receive, noting_send)
        finally:
            if claim.token_id:
                gateway.token_loads.close(claim.token_id)

    return serve


def _counted(gateway: GatewayState, app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        # An id may hold a slash, so the path is routed as it was written.
        scope["path"] = scope["raw_path"].decode("latin-1")
        scope["state"] = {"gateway": gateway}
        began = time.monotonic()

        async def count(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route_handler"), "handler_name", _UNKNOWN)
                gateway.requests.labels(route, str(message["status"])).inc()
                gateway.seconds.labels(route).observe(time.monotonic() - began)
            await send(message)

        await app(scope, receive, count)

    return serve


def _cors(origins: tuple[str, ...]) -> CORSConfig | None:
    config = CORSConfig(
        allow_origins=[*origins],
        allow_methods=["GET", "POST", "PUT", "DELETE"],
        # Each SDK adds headers of its own, and more with each release. None of them grants a right.
        allow_headers=["*"],
        expose_headers=["Retry-After", "Wakeline-Session", "X-Request-Id", "X-Should-Retry"],
    )
    return config if origins else None
