"""The worker's log. Each record carries the session and run that it was written for."""

import logging
from contextvars import ContextVar

# Tasks and tool threads inherit it, so what a user's tool logs is covered too.
whereabouts: ContextVar[tuple[str | None, str | None]] = ContextVar("whereabouts", default=(None, None))


def add_whereabouts(record: logging.LogRecord) -> bool:
    """A logging filter that sets `session` and `run` on records that lack them."""
    session, run = whereabouts.get()
    record.__dict__.setdefault("session", session)
    record.__dict__.setdefault("run", run)
    return True


log = logging.getLogger("wakeline.worker")
log.addFilter(add_whereabouts)
