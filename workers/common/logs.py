"""The worker's log. Each record carries the session, run and call that it was written for."""

import logging
from contextvars import ContextVar

# The current session and run. Tasks and tool threads inherit it, so it covers a tool's logging too.
log_context: ContextVar[tuple[str | None, str | None]] = ContextVar("log_context", default=(None, None))
log_call: ContextVar[str | None] = ContextVar("log_call", default=None)


def add_log_context(record: logging.LogRecord) -> bool:
    """A logging filter that sets `session`, `run` and `call` on records that lack them."""
    session, run = log_context.get()
    record.__dict__.setdefault("session", session)
    record.__dict__.setdefault("run", run)
    record.__dict__.setdefault("call", log_call.get())
    return True


log = logging.getLogger("wakeline.worker")
log.addFilter(add_log_context)
