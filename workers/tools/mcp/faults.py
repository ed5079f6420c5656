"""Classifies and describes a failed MCP request, including whether the call may have run."""

from typing import Literal, TypeAlias

import httpx2
from mcp import ConnectionClosedError, MCPError, types

from wakeline.workers.common.error_groups import first_error
from wakeline.workers.tools.mcp.redaction import Redactor
from wakeline.workers.tools.mcp.transports import Trace

FaultKind: TypeAlias = Literal["session_lost", "wrong_protocol", "not_run", "unknown"]

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_REJECTED_CODES = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
# A proxy may send these after it has passed the request on.
_PROXY_TIMEOUTS = (408, 499)


def fault_kind(error: BaseException, trace: Trace) -> FaultKind:
    """Only an `unknown` call may have run. `session_lost` and `wrong_protocol` need a new connection."""
    code = error.code if isinstance(error, MCPError) else None
    if trace.was_accepted:
        # What failed may be a later request of the same call, such as one to resume its stream.
        return "not_run" if code in _REJECTED_CODES else "unknown"
    if trace.status in (400, 404) and code != types.INVALID_PARAMS:
        # The specification has 404 for a forgotten session, but many servers say 400.
        return "session_lost" if trace.had_session else "wrong_protocol"
    refused = trace.status is not None and 400 <= trace.status < 500 and trace.status not in _PROXY_TIMEOUTS
    never_sent = isinstance(error.__cause__, _NEVER_SENT)
    return "not_run" if refused or never_sent or code in _REJECTED_CODES else "unknown"


def describe_fault(error: BaseException, trace: Trace, redactor: Redactor) -> str:
    """Describe the error in a clause that is safe to store. Libraries' messages may quote a secret URL."""
    error = first_error(error)
    if isinstance(error.__cause__, _NEVER_SENT):
        return f"it cannot be reached ({redactor.line(str(error.__cause__)) or 'no answer'})"
    if isinstance(error, ConnectionClosedError):
        return "it closed the connection"
    if isinstance(error, OSError):
        return f"it cannot be started ({error.strerror})"
    # The SDK's parse errors quote fragments of the response, which the redactor would not recognize.
    if isinstance(error, MCPError) and error.code != types.PARSE_ERROR:
        status = f"HTTP {trace.status}" if (trace.status or 0) >= 300 else f"error {error.code}"
        return f"it answered with {status} ({redactor.line(error.message)})"
    if isinstance(error, MCPError | ValueError):
        return "its answer is not valid MCP"
    return f"the exchange ended in {type(error).__name__}"
