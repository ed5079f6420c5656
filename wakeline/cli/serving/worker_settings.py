"""What `worker` and `dev` were asked for, by flags and then by `WAKELINE_*` variables."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias, get_args

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common import settings

LogLevel: TypeAlias = Literal["debug", "info", "warning", "error"]
LogFormat: TypeAlias = Literal["text", "json"]

LOOPBACK = "127.0.0.1"
_MAX_PROCESSES = 256


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """Those up to `drain` are `Worker`'s own, and it reads their variables itself."""

    app: str
    url: str | None = None
    namespace: str | None = None
    durability: settings.Durability | None = None
    concurrency: int | None = None
    threads: int | None = None
    lease: float | None = None
    drain: float | None = None
    processes: int | None = None
    metrics_port: int | None = None
    metrics_host: str | None = None
    log_level: str | None = None
    log_format: str | None = None

    def with_variables(self) -> Self:
        port = settings.number("metrics_port", self.metrics_port, int, 0, 65535)
        if port is None and self.metrics_host is not None:
            raise SetupError("--metrics-host needs --metrics-port.")
        log_level, log_format = logging_from(self.log_level, self.log_format)
        return replace(
            self,
            processes=settings.number("processes", self.processes, int, 1, _MAX_PROCESSES),
            metrics_port=port,
            metrics_host=self.metrics_host or settings.variable("metrics_host"),
            log_level=log_level,
            log_format=log_format,
        )


def logging_from(level: str | None, form: str | None) -> tuple[str | None, str | None]:
    return level or _choice("log_level", get_args(LogLevel)), form or _choice(
        "log_format", get_args(LogFormat)
    )


def _choice(name: str, choices: tuple[str, ...]) -> str | None:
    value = settings.variable(name)
    if value and value.lower() not in choices:
        raise SetupError(f"WAKELINE_{name.upper()} is {value!r}. Set it to one of: {', '.join(choices)}.")
    return value and value.lower()
