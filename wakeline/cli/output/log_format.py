"""The log formats of `worker`, `dev` and `serve`: text or JSON lines, on stderr."""

import json
import logging
import re
from datetime import UTC, datetime

from wakeline.cli.output.terminal import one_line
from wakeline.workers.common.logs import add_log_context

_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)[^\s/]{1,1024}(?=@)|([?&]password=)[^\s&'\"]+")
_PLAIN_NAME = re.compile(r"[\w.:/@-]+", re.ASCII)
_CONTEXT = ("session", "run", "call")
# They log each request's URL and headers, which may hold a key.
_NOISY_LOGGERS = ("httpx", "httpcore")


def start_logging(level: str | None, form: str | None) -> None:
    """Configures the root logger, so that the app's own records get their session, run and call too."""
    handler = logging.StreamHandler()
    handler.addFilter(add_log_context)
    handler.setFormatter(JsonLines() if form == "json" else TextLines())
    logging.basicConfig(level=(level or "info").upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _NOISY_LOGGERS:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1\2***", text)


class TextLines(logging.Formatter):
    """One line a record. Each line of a traceback starts with a bar, so none can pass for a record."""

    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(self, record)
        line = f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {record.levelname:<7} "
        where = [f"{name}={_quoted(fields[name])}" for name in _CONTEXT if name in fields]
        line += f"[{' '.join(where)}] " if where else ""
        rest = [f"  | {each}" for each in str(fields.get("exception", "")).splitlines()]
        return "\n".join(map(one_line, [f"{line}{fields['message']}", *rest]))


class JsonLines(logging.Formatter):
    """All ASCII, so that no reader splits a line or obeys a control character."""

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(self, record), separators=(",", ":"))


def _fields(formatter: logging.Formatter, record: logging.LogRecord) -> dict[str, object]:
    at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
    fields: dict[str, object] = {
        "at": at.replace("+00:00", "Z"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "pid": record.process,
        "message": without_passwords(record.getMessage()),
    }
    for name in _CONTEXT:
        if (value := getattr(record, name, None)) is not None:
            fields[name] = str(value)
    if record.exc_info:
        fields["exception"] = without_passwords(formatter.formatException(record.exc_info))
    return fields


def _quoted(name: object) -> str:
    return str(name) if _PLAIN_NAME.fullmatch(str(name)) else json.dumps(name, ensure_ascii=False)
