"""Runs the demo: starts its server and workers, plays the scenes, and suggests next steps."""

import asyncio
import contextlib
import os
import secrets
import signal
import sysconfig
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from wakeline.admin.maintenance import remove_namespace
from wakeline.cli.arguments.target import Target
from wakeline.cli.demo import scenes, shop
from wakeline.cli.demo.ledger import Ledger
from wakeline.cli.demo.server import Server, demo_server
from wakeline.cli.demo.stage import ModelStrayed, Stage
from wakeline.cli.demo.worker_pool import WorkerPool
from wakeline.cli.output import terminal
from wakeline.client.client import Client
from wakeline.dev.private_server import DEFAULT_FOLDER, find_server, install_line
from wakeline.kernel.types.errors import SetupError, Unavailable
from wakeline.workers.common import settings
from wakeline.workers.models import example_models
from wakeline.workers.models.registry import model_from


class Scene(NamedTuple):
    """A scene with no `session` continues in the previous scene's."""

    title: str
    play: Callable[[Stage], Awaitable[None]]
    session: str = ""
    agent: str = "support"


SCENES = [
    Scene("A streamed answer", scenes.streamed_answer, "hello"),
    Scene("Tools in parallel", scenes.parallel_tools, "orders"),
    Scene("A blocked tool", scenes.blocked_tool, "blocked"),
    Scene("A draft that wins", scenes.winning_draft, "hours", "desk"),
    Scene("A draft that loses", scenes.losing_draft, "gift", "desk"),
    Scene("An approval outlives every worker", scenes.parked_call, "voucher"),
    Scene("A worker is killed in the middle of a payment", scenes.killed_worker, "refund"),
    Scene("The log that explains it", scenes.its_log),
    Scene("A retry does not pay again", scenes.retried_run),
]


def take_tour(model: str | None, url: str | None, namespace: str | None) -> int:
    try:
        asyncio.run(_tour(model, url, namespace))
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM
    return 0


async def _tour(model: str | None, url: str | None, namespace: str | None) -> None:
    if this := asyncio.current_task():
        with contextlib.suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, this.cancel)
    if model is not None:
        # A missing key is reported before anything starts.
        async with model_from(model)._connect():
            pass
    # Its own namespace keeps it apart from the user's data and from interrupted demos.
    mark = secrets.token_hex(3)
    shared = namespace or settings.variable("namespace")
    namespace = shared or f"demo-{mark}"
    async with contextlib.AsyncExitStack() as stack:
        server = stack.enter_context(demo_server(url or settings.variable("url")))
        is_kept = bool(shared) or server.kind != "given"
        if not is_kept:
            stack.push_async_callback(_remove_keys, server.url, namespace)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="wakeline-demo-"))
        workers = stack.enter_context(WorkerPool(Path(folder), server.url, namespace, model))
        async with Client(server.url, namespace=namespace) as client:
            stage = Stage(client, workers, Ledger(Path(folder)), terminal.stdout())
            await _open(stage, server, model)
            replayed = [
                str(number)
                for number, scene in enumerate(SCENES, 1)
                if await _play(stage, number, scene, bool(model), f"-{mark}" if shared else "")
            ]
    if replayed:
        stage.console.print()
        stage.tell(
            f"The scripted model had to stand in for {model} in "
            f"{'scene' if len(replayed) == 1 else 'scenes'} {', '.join(replayed)}.",
            "yellow",
        )
    say_what_next(stage, server, namespace if is_kept else None, model, url)


async def _remove_keys(url: str, namespace: str) -> None:
    """If the server is down, the tour has reported that already."""
    with contextlib.suppress(Unavailable, SetupError):
        await remove_namespace(url, namespace)


async def _open(stage: Stage, server: Server, model: str | None) -> None:
    stage.tell("Wakeline: agents on workers that may die at any moment", "bold")
    stage.console.print()
    stage.tell(model or "scripted, so that no key is needed. The rest really happens.", label="Model    ")
    stage.tell(server.description, "yellow" if server.kind == "fake" else "", label="Redis    ")
    await stage.workers.fill_to(2)
    stage.tell(f"processes {' and '.join(map(str, stage.workers.pids))}", label="Workers  ")


async def _play(stage: Stage, number: int, scene: Scene, is_live: bool, suffix: str) -> bool:
    """Returns whether the scripted model had to stand in."""
    stage.console.print()
    stage.tell(f"{number}. {scene.title}", "bold")
    if scene.session:
        stage.agent, stage.session = scene.agent + ("-live" if is_live else ""), scene.session + suffix
    try:
        await scene.play(stage)
    except ModelStrayed as strayed:
        if stage.agent == scene.agent:
            raise
        stage.tell(f"{strayed} Here is the scene again, with the scripted model.", "yellow", label="! ")
        stage.agent, stage.session = scene.agent, f"{stage.session}-scripted"
        await scene.play(stage)
        return True
    return False


def say_what_next(
    stage: Stage, server: Server, namespace: str | None, model: str | None, url_flag: str | None
) -> None:
    """Prints the next steps. `namespace` is None if the logs have been removed."""

    def step(text: str, *commands: str) -> None:
        stage.tell(text)
        for command in commands:
            stage.console.print(f"  {terminal.one_line(command)}", style="cyan")

    stage.console.print()
    stage.tell("What next", "bold")
    if folders := _programs_of_make():
        step("In each terminal, first put this checkout's programs on PATH:", f'export PATH="{folders}$PATH"')
    where = Target(url_flag, namespace).flags
    if namespace is None:
        step(
            "The tour has removed its keys from Redis. To keep them:",
            f"wakeline demo{Target(url_flag, 'demo').flags}",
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
            f"wakeline demo --model {example_models.OPENAI}",
        )
    step("Write an Agent of your own in app.py, and run it:", "wakeline dev app.py")


def _programs_of_make() -> str:
    """`make demo` installs into the checkout, and the user's own PATH does not have that."""
    if "MAKELEVEL" not in os.environ:
        return ""
    server, here = find_server(), Path.cwd()
    folders = [Path(sysconfig.get_path("scripts")), *([server.parent] if server else [])]
    return "".join(f"$PWD/{each.relative_to(here)}:" for each in folders if each.is_relative_to(here))
