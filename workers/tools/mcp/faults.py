"""What a failed request says about the server, and whether the call can have run."""

from typing import Literal, TypeAlias

import httpx2
from mcp import ConnectionClosedError, MCPError, types

from wakeline.workers.tools.mcp.redaction import Redactor
from wakeline.workers.tools.mcp.transports import Trace

FaultKind: TypeAlias = Literal["forgotten", "mismatched", "not_run", "unknown"]

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_TURNED_DOWN = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
# A proxy may send these after it has passed the request on.
_GAVE_UP = (408, 499)


def verdict_on(error: BaseException, trace: Trace) -> FaultKind:
    """Only `unknown` can have run. `forgotten` and `mismatched` need a new connection."""
    code = error.code if isinstance(error, MCPError) else None
    if trace.was_accepted:
        # What failed may be a later request of the same call, such as one to pick its stream up again.
        return "not_run" if code in _TURNED_DOWN else "unknown"
    if trace.status in (400, 404) and code != types.INVALID_PARAMS:
        # The specification has 404 for a forgotten session, but many servers say 400.
        return "forgotten" if trace.had_session else "mismatched"
    refused = trace.status is not None and 400 <= trace.status < 500 and trace.status not in _GAVE_UP
    return (
        "not_run"
        if refused or code in _TURNED_DOWN or isinstance(error.__cause__, _NEVER_SENT)
        else "unknown"
    )


def described(error: BaseException, trace: Trace, veil: Redactor) -> str:
    """A clause that is safe to store. Other libraries' messages may quote a URL, so they are left out."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error.__cause__, _NEVER_SENT):
        return f"it cannot be reached ({veil.line(str(error.__cause__)) or 'no answer'})"
    if isinstance(error, ConnectionClosedError):
        return "it closed the connection"
    if isinstance(error, OSError):
        return f"it cannot be started ({error.strerror})"
    # The SDK's own message for what it cannot parse quotes pieces of it, which no veil would recognize.
    if isinstance(error, MCPError) and error.code != types.PARSE_ERROR:
        status = f"HTTP {trace.status}" if (trace.status or 0) >= 300 else f"error {error.code}"
        return f"it answered with {status} ({veil.line(error.message)})"
    if isinstance(error, MCPError | ValueError):
        return "its answer is not valid MCP"
    return f"the exchange ended in {type(error).__name__}"
