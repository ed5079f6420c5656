"""What all routes share: the right that each needs, its ids, and its entry in the OpenAPI file."""

import functools
from typing import Annotated, Any, Literal, TypeAlias
from urllib.parse import unquote

from litestar import Request
from litestar.connection import ASGIConnection
from litestar.di import NamedDependency, Provide
from litestar.handlers import BaseRouteHandler
from litestar.openapi import ResponseSpec
from litestar.params import PathParameter, SkipValidation

from wakeline.client.client import Client
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.auth.grants import Right
from wakeline.gateway.errors import Error, bad_request
from wakeline.gateway.memory import current_claim
from wakeline.gateway.state import GatewayState, traceparent_header

TheGateway: TypeAlias = NamedDependency[SkipValidation[GatewayState]]
TheClient: TypeAlias = NamedDependency[SkipValidation[Client]]
TheCaller: TypeAlias = NamedDependency[SkipValidation[Caller]]
Id: TypeAlias = Annotated[str, PathParameter(description="Any text, percent-encoded.")]

_ERRORS = {
    400: "The body, an id or a parameter is wrong or unknown: `invalid_request` or `invalid_prompt`.",
    401: "There is no valid token: `unauthorized` or `token_expired`.",
    403: "The token does not allow this: `forbidden`.",
    404: "There is no such session, run, call, branch, file, cursor, schedule or dead entry: `not_found`.",
    409: "The state does not allow this: `busy`, `key_conflict`, `deleted`, `stale_branch`, "
    "`settled_branch`, `capability_mismatch` or `no_token`.",
    413: "A limit is passed: `limit`. A body may have four thirds of `max_prompt_bytes`, plus 64 KiB. It may "
    "hold 200 times `max_prompt_blocks` JSON values, or 50 times with a limited token. A string is one "
    "value, and an empty list or object is two.",
    429: "The token or the tenant has stored all that it may, so trying again does not help, or the token "
    "has too many requests open: `limit`.",
    503: "Redis or the archive is away, or Redis or the gateway is full: `unavailable`, with `Retry-After`. "
    "If Redis was away, the request may have been stored, so send it again with the same key.",
}


def needs(
    *any_of: Right | Literal["nothing"], takes_query: bool = False, error: type = Error
) -> dict[str, Any]:
    """A route's options. One that names no right is for the full token alone."""
    responses = {
        status: ResponseSpec(error, generate_examples=False, description=meaning)
        for status, meaning in _ERRORS.items()
    }
    return {"opt": {"rights": any_of, "takes_query": takes_query}, "responses": responses}


async def guard(request: ASGIConnection[Any, Any, Any, Any], route: BaseRouteHandler) -> None:
    """Runs before the body is read. It decodes the ids too, which are routed as they were written."""
    gateway: GatewayState = request.state.gateway
    rights = route.opt.get("rights", ())
    if rights == ("nothing",):
        return gateway.auth.check_origin(request)
    caller = request.state.caller = gateway.auth.authenticate(
        request, takes_query=route.opt.get("takes_query", False)
    )
    if caller.grant:
        gateway.token_loads.open(caller.token_id)
        current_claim.get().token_id = caller.token_id
    traceparent_header.set(request.headers.get("traceparent"))
    ids = request.scope["path_params"] = {
        name: _decoded(name, id) for name, id in request.path_params.items()
    }
    if "session" in ids:
        caller.must_reach(ids["session"])
    if rights:
        caller.must_have(*rights)
    else:
        caller.must_be_full()
    known = _query_names(route, tuple(ids))
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(f"`{each}`" for each in known) or "none"
            raise bad_request(f"The route has no query parameter {name[:80]!r}. It takes {takes}.")
    return None


@functools.lru_cache(maxsize=128)
def _query_names(route: BaseRouteHandler, ids: tuple[str, ...]) -> list[str]:
    # Litestar takes any argument that is not in the path for a query parameter.
    in_path: dict[str, Any] = dict.fromkeys(ids)
    names = [each.field_alias for each in route.create_kwargs_model(in_path).expected_query_params]
    return sorted([*names, "token"] if route.opt.get("takes_query") else names)


def _decoded(name: str, written: str) -> str:
    try:
        return unquote(written, errors="strict")
    except UnicodeDecodeError:
        raise bad_request(f"The `{name}` in the path is not percent-encoded UTF-8.") from None


async def _gateway(request: Request[Any, Any, Any]) -> GatewayState:
    gateway: GatewayState = request.state.gateway
    return gateway


async def _client(request: Request[Any, Any, Any]) -> Client:
    return (await _gateway(request)).client_for(await _caller(request))


async def _caller(request: Request[Any, Any, Any]) -> Caller:
    caller: Caller = request.state.caller
    return caller


DEPENDENCIES = {"gateway": Provide(_gateway), "client": Provide(_client), "caller": Provide(_caller)}
