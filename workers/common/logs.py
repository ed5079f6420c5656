"""The worker's log. Each record carries the session and run that it was written for."""

import logging
from contextvars import ContextVar

# The current session and run. Tasks and tool threads inherit it, so it covers a tool's logging too.
log_context: ContextVar[tuple[str | None, str | None]] = ContextVar("log_context", default=(None, None))


def add_log_context(record: logging.LogRecord) -> bool:
    """A logging filter that sets `session` and `run` on records that lack them."""
    session, run = log_context.get()
    record.__dict__.setdefault("session", session)
    record.__dict__.setdefault("run", run)
    return True


log = logging.getLogger("wakeline.worker")
log.addFilter(add_log_context)
