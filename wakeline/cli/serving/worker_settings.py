"""The settings of `worker` and `dev`, from flags and then from `WAKELINE_*` variables."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

from cyclopts import Group, Parameter

from wakeline.cli.arguments.options import Archive, Durability, Namespace, Url
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common import settings

LogLevel: TypeAlias = Literal["debug", "info", "warning", "error"]
LogFormat: TypeAlias = Literal["text", "json"]

LOOPBACK = "127.0.0.1"
_MAX_PROCESSES = 256
_WORK = Group("Work", sort_key=2)
_WATCH = Group("Metrics and logs", sort_key=3)

Level: TypeAlias = Annotated[
    LogLevel | None, Parameter(group=_WATCH, help="The lowest level that is logged. Default: info.")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """`with_variables` fills in those that are not `Worker`'s own. It reads their variables itself."""

    app: Annotated[str, Parameter(parse=False)] = ""
    url: Url = None
    namespace: Namespace = None
    durability: Durability = None
    archive: Archive = None
    concurrency: Annotated[
        int | None, Parameter(group=_WORK, help="How many sessions a process works on at once. Default: 64.")
    ] = None
    processes: Annotated[
        int | None, Parameter(group=_WORK, help="How many worker processes to run. Default: 1.")
    ] = None
    threads: Annotated[
        int | None,
        Parameter(
            group=_WORK,
            help="How many non-async tools a process runs at once. Default: twice the concurrency.",
        ),
    ] = None
    lease: Annotated[
        float | None,
        Parameter(group=_WORK, help="Seconds until a dead worker's sessions are taken over. Default: 5."),
    ] = None
    drain: Annotated[
        float | None,
        Parameter(group=_WORK, help="Seconds to wait for calls in flight after SIGTERM. Default: 25."),
    ] = None
    metrics_port: Annotated[
        int | None, Parameter(group=_WATCH, help="Serve /metrics, /healthz and /readyz on this port.")
    ] = None
    metrics_host: Annotated[
        str | None,
        Parameter(
            group=_WATCH,
            help="The address for the metrics port, which has no password. In a container, use 0.0.0.0. "
            "Default: 127.0.0.1.",
        ),
    ] = None
    log_level: Level = None
    log_format: Annotated[
        LogFormat | None, Parameter(group=_WATCH, help="The form of the log on stderr. Default: text.")
    ] = None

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


def logging_from(level: str | None, form: str | None) -> tuple[Any, Any]:
    level = level or _choice("log_level", get_args(LogLevel))
    return level, form or _choice("log_format", get_args(LogFormat))


def _choice(name: str, choices: tuple[str, ...]) -> str | None:
    value = settings.variable(name)
    if value and value.lower() not in choices:
        raise SetupError(f"WAKELINE_{name.upper()} is {value!r}. Set it to one of: {', '.join(choices)}.")
    return value and value.lower()
