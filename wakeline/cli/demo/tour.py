"""The demo from start to end: what it runs on, the scenes in order, and where to go from there."""

import asyncio
import contextlib
import secrets
import signal
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from wakeline.cli.demo import approval, crash, drafts, scenes
from wakeline.cli.demo.crew import Crew
from wakeline.cli.demo.ending import say_what_next
from wakeline.cli.demo.ledger import Ledger
from wakeline.cli.demo.server import Server, demo_server
from wakeline.cli.demo.stage import ModelStrayed, Stage
from wakeline.cli.output import terminal
from wakeline.client.client import Client
from wakeline.kernel.types.errors import SetupError, Unavailable
from wakeline.store.inspection import namespaces, reads
from wakeline.workers.common import settings
from wakeline.workers.models.names import model_from


class Scene(NamedTuple):
    """One with no `session` of its own stays in that of the scene before."""

    title: str
    play: Callable[[Stage], Awaitable[None]]
    session: str = ""
    agent: str = "support"


SCENES = [
    Scene("A streamed answer", scenes.streamed_answer, "hello"),
    Scene("Tools in parallel", scenes.parallel_tools, "orders"),
    Scene("A blocked tool", scenes.blocked_tool, "blocked"),
    Scene("A draft that wins", drafts.winning_draft, "hours", "desk"),
    Scene("A draft that loses", drafts.losing_draft, "gift", "desk"),
    Scene("An approval outlives every worker", approval.parked_call, "voucher"),
    Scene("A worker is killed in the middle of a payment", crash.killed_worker, "refund"),
    Scene("The log that explains it", crash.its_log),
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
        # A missing key is said before anything starts.
        async with model_from(model)._connect():
            pass
    # In a namespace of its own it meets neither the user's work nor what an interrupted demo left.
    mark = secrets.token_hex(3)
    shared = namespace or settings.variable("namespace")
    namespace = shared or f"demo-{mark}"
    async with contextlib.AsyncExitStack() as stack:
        server = stack.enter_context(demo_server(url or settings.variable("url")))
        is_kept = bool(shared) or server.kind != "given"
        if not is_kept:
            stack.push_async_callback(_clear_away, server.url, namespace)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="wakeline-demo-"))
        crew = stack.enter_context(Crew(Path(folder), server.url, namespace, model))
        async with Client(server.url, namespace=namespace) as client:
            stage = Stage(client, crew, Ledger(Path(folder)), terminal.stdout())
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


async def _clear_away(url: str, namespace: str) -> None:
    """If the server is away, the tour has said so already."""
    with contextlib.suppress(Unavailable, SetupError):
        async with reads.connected(url) as link:
            await namespaces.remove(link, namespace)


async def _open(stage: Stage, server: Server, model: str | None) -> None:
    stage.tell("Wakeline: agents on workers that may die at any moment", "bold")
    stage.console.print()
    stage.tell(model or "scripted, so that no key is needed. The rest really happens.", label="Model    ")
    stage.tell(server.description, "yellow" if server.kind == "fake" else "", label="Redis    ")
    await stage.crew.fill_to(2)
    stage.tell(f"processes {' and '.join(map(str, stage.crew.pids))}", label="Workers  ")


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
