"""The `serve` command: the gateway as the whole job of a process."""

import asyncio
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, TypeAlias

from cyclopts import Group, Parameter

from wakeline.cli.arguments.options import Durability, Namespace, Url
from wakeline.cli.serving.open_files import allow_many_open_files
from wakeline.cli.serving.worker_settings import LogFormat, LogLevel, logging_from
from wakeline.kernel.types.errors import SetupError

if TYPE_CHECKING:
    from wakeline.gateway.hub import Hub

_HTTP = Group("HTTP", sort_key=2)
_LOGS = Group("Logs", sort_key=3)
_LIBRARIES = ("ag_ui", "cryptography", "litestar", "uvicorn")
_CLOSING_SECONDS = 3
NO_EXTRA = "The gateway needs its extra. Install it with `pip install 'wakeline[gateway]'`."

Host: TypeAlias = Annotated[
    str | None,
    Parameter(group=_HTTP, help="Default: 127.0.0.1. Any address but loopback needs WAKELINE_TOKEN."),
]
Port: TypeAlias = Annotated[int | None, Parameter(group=_HTTP, help="Default: 8700.")]


def has_extra() -> bool:
    return all(map(find_spec, _LIBRARIES))


def serve(
    *,
    url: Url = None,
    namespace: Namespace = None,
    durability: Durability = None,
    host: Host = None,
    port: Port = None,
    allow_origin: Annotated[
        list[str] | None, Parameter(group=_HTTP, help="An origin whose pages may call. Repeat it for each.")
    ] = None,
    drain: Annotated[
        int | None,
        Parameter(group=_HTTP, help="Seconds to wait for requests in flight after SIGTERM. Default: 10."),
    ] = None,
    log_level: Annotated[
        LogLevel | None, Parameter(group=_LOGS, help="The least that is logged. Default: info.")
    ] = None,
    log_format: Annotated[
        LogFormat | None, Parameter(group=_LOGS, help="The form of the log on stderr. Default: text.")
    ] = None,
) -> None:
    if not has_extra():
        raise SetupError(NO_EXTRA)
    from wakeline.cli.arguments.target import Target
    from wakeline.cli.output.log_format import start_logging
    from wakeline.cli.serving.worker_process import new_loop
    from wakeline.gateway.hub import Hub
    from wakeline.gateway.settings import Settings

    start_logging(*logging_from(log_level, log_format))
    settings, target = Settings.of(host, port, allow_origin or (), drain), Target.to_act_on(url, namespace)
    allow_many_open_files()
    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(_live(Hub(settings, *target, durability), target.shown))


async def _live(hub: "Hub", whereabouts: str) -> None:
    from wakeline.cli.serving.stopping import end_within, on_stop_signal
    from wakeline.gateway.server import Server
    from wakeline.workers.common.logs import log

    loop, server = asyncio.get_running_loop(), Server(hub)

    def on_signal() -> None:
        end_within(hub.settings.drain_seconds + _CLOSING_SECONDS, 0)
        loop.call_soon_threadsafe(log.info, "Stopping.")
        loop.call_soon_threadsafe(server.drain)

    async with hub:
        with on_stop_signal(on_signal):
            access = "" if hub.settings.token else " It has no token, so any program here may call it."
            log.info("Ready at %s for %s.%s", server.address, whereabouts, access)
            await server.serve_until_drained()
