"""Keeps secrets out of the logs of SDKs and HTTP clients, which log URLs, headers and whole messages."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_PACKAGES = (
    "anthropic",
    "botocore",
    "google_genai",
    "groq",
    "httpcore2",
    "httpx2",
    "mcp",
    "openai",
    "urllib3",
)
# MCP's session logs under a bare name, and the HTTP client makes its loggers only on first use.
_NAMED = ("client", *(f"httpcore2.{part}" for part in ("connection", "http11", "http2", "proxy", "socks")))

# Set only during our calls, so the records of an app that uses the same libraries are left alone.
_hide: ContextVar[Callable[[str], str] | None] = ContextVar("hide_secrets", default=None)


def filter_library_logs() -> None:
    """Add the filter to every logger of these libraries, since child loggers do not inherit filters."""
    made = [name for name in list(logging.root.manager.loggerDict) if name.split(".")[0] in _PACKAGES]
    for name in (*made, *_NAMED):
        logging.getLogger(name).addFilter(_without_secrets)


@contextmanager
def redacting(hide: Callable[[str], str]) -> Iterator[None]:
    """Redact library logs with `hide`, inside the block and in the tasks that it starts."""
    token = _hide.set(hide)
    try:
        yield
    finally:
        _hide.reset(token)


def _without_secrets(record: logging.LogRecord) -> bool:
    hide = _hide.get()
    if hide is None:
        return True
    if record.levelno < logging.WARNING:
        return False
    record.msg, record.args = hide(record.getMessage()), None
    record.exc_info = record.exc_text = None
    return True
