"""Starts the gateway: on its own for `serve`, and beside the worker for `dev`."""

import asyncio
import dataclasses
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, TypeAlias

from cyclopts import Group, Parameter
from rich.text import Text

from wakeline.cli.arguments.options import Durability, Namespace, Url
from wakeline.cli.output import terminal
from wakeline.cli.serving.open_files import allow_many_open_files
from wakeline.cli.serving.worker_settings import LogFormat, LogLevel, WorkerSettings, logging_from
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common import settings
from wakeline.workers.common.logs import log

if TYPE_CHECKING:
    from wakeline.gateway.server import Server
    from wakeline.gateway.state import GatewayState

_HTTP = Group("HTTP", sort_key=2)
_LOGS = Group("Logs", sort_key=3)
_LIBRARIES = ("ag_ui", "cryptography", "litestar", "uvicorn")
_CLOSING_SECONDS = 3
NO_EXTRA = "The gateway needs its extra. Install it with `pip install 'wakeline[gateway]'`."

Host: TypeAlias = Annotated[
    str | None,
    Parameter(
        group=_HTTP, help="The gateway's address. Any but loopback needs WAKELINE_TOKEN. Default: 127.0.0.1."
    ),
]
Port: TypeAlias = Annotated[int | None, Parameter(group=_HTTP, help="The gateway's port. Default: 8700.")]
_DEV_DRAIN_SECONDS = 1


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
        list[str] | None,
        Parameter(
            group=_HTTP,
            help="An origin whose pages may call the gateway (CORS). For several, repeat the flag or use "
            "commas.",
        ),
    ] = None,
    drain: Annotated[
        int | None,
        Parameter(group=_HTTP, help="Seconds to wait for requests in flight after SIGTERM. Default: 10."),
    ] = None,
    buffer: Annotated[
        int | None,
        Parameter(group=_HTTP, help="MiB of bodies and logs that requests may hold at once. Default: 64."),
    ] = None,
    log_level: Annotated[
        LogLevel | None, Parameter(group=_LOGS, help="The lowest level that is logged. Default: info.")
    ] = None,
    log_format: Annotated[
        LogFormat | None, Parameter(group=_LOGS, help="The form of the log on stderr. Default: text.")
    ] = None,
) -> None:
    """It needs the `gateway` extra, and runs no agents itself. The token has no flag: set `WAKELINE_TOKEN`.
    The routes are described at `/openapi.json`.
    """
    if not has_extra():
        raise SetupError(NO_EXTRA)
    from wakeline.cli.arguments.target import WriteTarget
    from wakeline.cli.output.log_format import start_logging
    from wakeline.cli.serving.worker_process import new_loop
    from wakeline.gateway.settings import Settings
    from wakeline.gateway.state import GatewayState

    start_logging(*logging_from(log_level, log_format))
    wanted = Settings.of(host, port, allow_origin or (), drain, buffer)
    target = WriteTarget(url, namespace)
    allow_many_open_files()
    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(_run(GatewayState(wanted, *target.resolve(), durability), target.shown))


async def _run(gateway: "GatewayState", location: str) -> None:
    from wakeline.cli.serving.shutdown import end_within, on_stop_signal
    from wakeline.gateway.server import Server

    loop, server = asyncio.get_running_loop(), Server(gateway)

    def on_signal() -> None:
        end_within(gateway.settings.drain_seconds + _CLOSING_SECONDS, 0)
        loop.call_soon_threadsafe(log.info, "Stopping.")
        loop.call_soon_threadsafe(server.drain)

    async with gateway.connection:
        with on_stop_signal(on_signal):
            access = "" if gateway.settings.token else " It has no token, so any program here may call it."
            log.info("Ready at %s for %s.%s", server.address, location, access)
            await server.serve_until_drained()


def dev_gateway(url: str, config: WorkerSettings, host: str | None, port: int | None) -> "Server | None":
    """None if the extra is not installed. If the default port is taken, it uses a free one."""
    if not has_extra():
        if host or port is not None:
            raise SetupError(NO_EXTRA)
        return None
    from wakeline.gateway.server import Server
    from wakeline.gateway.settings import Settings
    from wakeline.gateway.state import GatewayState

    wanted = Settings.of(host, port, drain=_DEV_DRAIN_SECONDS)
    try:
        return Server(GatewayState(wanted, url, config.namespace, config.durability))
    except SetupError:
        if port is not None or settings.variable("port"):
            raise
    server = Server(
        GatewayState(dataclasses.replace(wanted, port=0), url, config.namespace, config.durability)
    )
    log.warning("Port %d is taken, so the gateway has a free one. Choose your own with --port.", wanted.port)
    return server


def print_inspector_address(gateway: "Server | None") -> None:
    console = terminal.stdout()
    if gateway:
        console.print(Text.assemble("\nOpen the inspector: ", (gateway.address, "bold cyan")))
    else:
        console.print(Text(f"\nThere is no inspector. {NO_EXTRA}", "yellow"))
