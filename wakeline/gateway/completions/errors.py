"""Errors in OpenAI's shape, and whether its SDKs may send the request again."""

import msgspec
from litestar import Response

from wakeline.gateway.errors import Error, Problem
from wakeline.kernel.log.events import RunEnded, RunFailed
from wakeline.kernel.types.errors import OverQuota

PATHS = ("/v1/chat/", "/v1/models")
FINAL = {"x-should-retry": "false"}
"""Without it, the SDKs resend after a 409, a 429 or a 5xx."""
GONE = Problem("client_gone", "The client has closed the connection.")
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_STATUS_OF_KIND = {
    **dict.fromkeys(("invalid_prompt", "capability_mismatch", "unsupported_target"), 400),
    **dict.fromkeys(("provider", "provider_stream", "provider_rate_limited", "provider_permanent"), 502),
    "token_expired": 401,
    "not_found": 404,
    "cancelled": 409,
    "client_gone": 499,  # As in nginx, so that it is no 5xx in the metrics.
    "unavailable": 503,
}


class OpenAIProblem(msgspec.Struct):
    message: str
    type: str
    param: None
    code: str


class OpenAIError(msgspec.Struct):
    error: OpenAIProblem


def reshaped(response: Response[Error], cause: Exception) -> Response[OpenAIError]:
    """For a request that was not accepted. An outage may pass, and so may a token's other requests."""
    status = response.status_code or 500
    may_pass = status in (429, 503) and not isinstance(cause, OverQuota)
    headers = response.headers | ({} if may_pass else FINAL)
    return Response(error_of(response.content.error, status), status_code=status, headers=headers)


def error_of(problem: Problem, status: int) -> OpenAIError:
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return OpenAIError(OpenAIProblem(problem.message, kind, None, problem.kind))


def status_of(problem: Problem) -> int:
    """For a request that was accepted, and got no answer."""
    return _STATUS_OF_KIND.get(problem.kind, 500)


def problem_in(outcome: RunEnded) -> Problem:
    if isinstance(outcome, RunFailed):
        return Problem(outcome.kind, f"The run failed ({outcome.kind}). {outcome.message}")
    return Problem("cancelled", "The run was cancelled.")
