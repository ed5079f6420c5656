"""The demo's last words: how to look further, and what to do next."""

import os
import sysconfig
from pathlib import Path

from wakeline.cli.arguments.target import flags_for
from wakeline.cli.demo import shop
from wakeline.cli.demo.server import Server
from wakeline.cli.demo.stage import Stage
from wakeline.cli.output import terminal
from wakeline.dev.private_server import DEFAULT_FOLDER, find_server, install_line
from wakeline.workers.models import current


def say_what_next(
    stage: Stage, server: Server, namespace: str | None, model: str | None, url_flag: str | None
) -> None:
    """With no `namespace`, the logs have been removed."""

    def step(text: str, *commands: str) -> None:
        stage.tell(text)
        for command in commands:
            stage.console.print(f"  {terminal.one_line(command)}", style="cyan")

    stage.console.print()
    stage.tell("What next", "bold")
    if folders := _programs_of_make():
        step("In each terminal, first put this checkout's programs on PATH:", f'export PATH="{folders}$PATH"')
    where = flags_for(url_flag, namespace)
    if namespace is None:
        step(
            "The tour has removed its keys from Redis. To keep them:",
            f"wakeline demo{flags_for(url_flag, 'demo')}",
        )
    elif server.kind != "fake":
        kept = f"in ./{DEFAULT_FOLDER}/" if server.kind == "private" else "in Redis"
        step(f"The logs are still {kept}. Serve the same agent:", f"wakeline dev {shop.__name__}{where}")
        step(
            "Then, in another terminal, look at them or talk to it:",
            f"wakeline events {stage.session}{where}",
            f"wakeline chat {shop.support.name}{where}",
        )
    elif find_server() is None:
        step("The logs went with fakeredis. To keep them, install a real server:", install_line())
    if not model:
        step(
            "Take this tour on a real model, with OPENAI_API_KEY set:",
            f"wakeline demo --model {current.OPENAI}",
        )
    step("Write an Agent of your own in app.py, and run it:", "wakeline dev app.py")


def _programs_of_make() -> str:
    """`make demo` installs into the checkout, and the user's own PATH does not have that."""
    if "MAKELEVEL" not in os.environ:
        return ""
    server, here = find_server(), Path.cwd()
    folders = [Path(sysconfig.get_path("scripts")), *([server.parent] if server else [])]
    return "".join(f"$PWD/{each.relative_to(here)}:" for each in folders if each.is_relative_to(here))
