"""The JSON shape of all errors, and the HTTP status of each."""

from typing import Any

import msgspec
from litestar import Response
from litestar.exceptions import HTTPException, SerializationException

from wakeline.client.session_handle import ArchiveAway
from wakeline.kernel.types.errors import (
    NoRoom,
    NotFound,
    OverQuota,
    Refused,
    SetupError,
    StorageError,
    Unavailable,
)
from wakeline.kernel.types.json_values import storable_text
from wakeline.workers.common.logs import log

_STATUS_OF_REFUSAL = {"invalid_prompt": 400, "limit": 413}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Problem(msgspec.Struct):
    kind: str
    message: str


DRAINING = Problem("unavailable", "The gateway is draining. The run goes on: send the request again.")
EXPIRED = Problem("token_expired", "The token has expired. The run goes on: ask again with a new one.")


class Error(msgspec.Struct):
    error: Problem


class Rejected(Exception):
    def __init__(self, status: int, kind: str, message: str) -> None:
        super().__init__(message)
        self.status, self.kind = status, kind


class Overloaded(Unavailable):
    """The gateway itself has no room. A stream waits this out, as it does an outage."""


def forbidden(message: str) -> Rejected:
    return Rejected(403, "forbidden", message)


def bad_request(message: str) -> Rejected:
    return Rejected(400, "invalid_request", message)


def response_to(error: Exception, max_body_bytes: int) -> Response[Error]:
    rejected = _from_litestar(error, max_body_bytes) if isinstance(error, HTTPException) else rejection(error)
    headers = getattr(error, "headers", None) or _HEADERS.get(rejected.status)
    if isinstance(error, Overloaded):
        headers = _HEADERS[503] | {"Connection": "close"}
    return Response(Error(problem_of(rejected)), status_code=rejected.status, headers=headers)


def problem_of(rejected: Rejected) -> Problem:
    return Problem(rejected.kind, storable_text(str(rejected)))


def rejection(error: Exception) -> Rejected:
    match error:
        case Rejected():
            return error
        case Overloaded():
            return Rejected(503, "unavailable", f"{error} Try again.")
        case NoRoom():
            message = "Redis is too full for new work (maxmemory), so nothing was stored. Try again later."
            return Rejected(503, "unavailable", message)
        case OverQuota():
            return Rejected(429, error.kind, error.message)
        case Refused():
            return Rejected(_STATUS_OF_REFUSAL.get(error.kind, 409), error.kind, error.message)
        case NotFound():
            return Rejected(404, "not_found", str(error))
        case RecursionError():
            return Rejected(413, "limit", "The body nests too deep (max_json_depth).")
        case ArchiveAway():
            log.warning("%s", error)
            message = "The archive is away or refuses the gateway. Try again, with the same Idempotency-Key."
            return Rejected(503, "unavailable", message)
        case Unavailable() | SetupError():
            # The cause names the server, which is the operator's to know.
            log.warning("%s", error)
            message = "Redis is away or refuses the gateway. Try again, with the same Idempotency-Key."
            return Rejected(503, "unavailable", message)
        case StorageError():
            return Rejected(500, "storage", str(error))
    log.error("A request failed.", exc_info=error)
    return Rejected(500, "internal", "The gateway failed. Its log has the cause.")


def _from_litestar(error: HTTPException, max_body_bytes: int) -> Rejected:
    if error.status_code == 404:
        return Rejected(404, "not_found", "There is no such route. /openapi.json lists them.")
    if error.status_code == 405:
        return Rejected(405, "invalid_request", "The route has other methods. /openapi.json lists them.")
    if error.status_code == 413:
        return Rejected(413, "limit", f"The body is over {max_body_bytes:,} bytes (max_prompt_bytes).")
    if error.status_code >= 500:
        # Such as a sender that went away in the middle of its body.
        return Rejected(error.status_code, "internal", error.detail)
    if isinstance(error.__cause__, SerializationException):
        return bad_request(f"The body is not JSON: {error.detail[:200]}.")
    faults: list[dict[str, Any]] = error.extra if isinstance(error.extra, list) else []
    if faults and faults[0]["message"] == "'data'":
        return bad_request("The body is missing. See /openapi.json.")
    named = "; ".join(f"`{each.get('key', 'body')}`: {each['message']}" for each in faults[:5])
    return bad_request(f"{(named or error.detail)[:500].replace('`data`', 'The body')}. See /openapi.json.")
