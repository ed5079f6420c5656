"""The gateway that `dev` runs beside its worker."""

import dataclasses
from typing import TYPE_CHECKING

from rich.text import Text

from wakeline.cli.output import terminal
from wakeline.cli.serving.gateway import NO_EXTRA, has_extra
from wakeline.cli.serving.worker_settings import WorkerSettings
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common import settings
from wakeline.workers.common.logs import log

if TYPE_CHECKING:
    from wakeline.gateway.server import Server

_DRAIN_SECONDS = 1


def listen(url: str, asked: WorkerSettings, host: str | None, port: int | None) -> "Server | None":
    """None without the extra. Only an address that was asked for, and cannot be had, stops `dev`."""
    if not has_extra():
        if host or port is not None:
            raise SetupError(NO_EXTRA)
        return None
    from wakeline.gateway.hub import Hub
    from wakeline.gateway.server import Server
    from wakeline.gateway.settings import Settings

    wanted = Settings.of(host, port, drain=_DRAIN_SECONDS)
    try:
        return Server(Hub(wanted, url, asked.namespace, asked.durability))
    except SetupError:
        if port is not None or settings.variable("port"):
            raise
    server = Server(Hub(dataclasses.replace(wanted, port=0), url, asked.namespace, asked.durability))
    log.warning("Port %d is taken, so the gateway has a free one. Choose your own with --port.", wanted.port)
    return server


def say_where(gateway: "Server | None") -> None:
    console = terminal.stdout()
    if gateway:
        console.print(Text.assemble("\nOpen the inspector: ", (gateway.address, "bold cyan")))
    else:
        console.print(Text(f"\nThere is no inspector. {NO_EXTRA}", "yellow"))
