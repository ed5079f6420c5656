"""The helpers that scenes use to send prompts, show runs and confirm claims."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.text import Text

from wakeline.cli.demo.ledger import Ledger
from wakeline.cli.demo.worker_pool import WorkerPool
from wakeline.cli.output import terminal
from wakeline.cli.output.run_view import RunView
from wakeline.client.client import Client
from wakeline.client.run import Run
from wakeline.client.viewer import Delta, Reset, StreamEvent
from wakeline.kernel.log.events import Event, ReasoningStarted
from wakeline.kernel.types.errors import WakelineError
from wakeline.projections.results import Result

SomeEvent = TypeVar("SomeEvent", bound=Event)

_WIDEST = 80
_DEADLINE_SECONDS = 120
_POLL_SECONDS = 0.02
_CATCH_UP_SECONDS = 0.5
_LONGEST_ANSWER = 600
_FAULTS_OF_MODELS = ("max_steps", "truncated", "content_filter")


class NotShown(WakelineError):
    """A scene's claim did not hold."""


class ModelStrayed(NotShown):
    """The model did not behave as the scene needs, so the scene proves nothing."""


@dataclass
class Stage:
    """`agent` and `session` are the current scene's. Its last run `streamed` a text, in `pieces`."""

    client: Client
    workers: WorkerPool
    ledger: Ledger
    console: Console
    agent: str = ""
    session: str = ""
    pieces: int = 0
    streamed: str = ""

    def tell(self, text: str, style: str = "", *, label: str = "") -> None:
        """Prints a paragraph, wrapped at words and indented under its label."""
        width = max(min(self.console.width, _WIDEST) - len(label), 20)
        for number, line in enumerate(Text(terminal.sanitized(text)).wrap(self.console, width)):
            start = " " * len(label) if number else label
            self.console.print(Text.assemble((start, f"bold {style}"), (line.plain.rstrip(), style)))

    def confirm(self, holds: object, claim: str) -> None:
        if not holds:
            raise NotShown(f"The demo expected this, and it did not happen: {claim}")
        self.tell(claim, "green", label="✓ ")

    async def ask(
        self, text: str, meanwhile: Callable[[], Coroutine[None, None, None]] | None = None
    ) -> list[Event]:
        """Send a prompt, show its run, and return the session's log. `meanwhile` runs beside it."""
        return await self.finish(await self.send(text), meanwhile)

    async def send(self, text: str) -> RunView:
        self.tell(text, "bold blue", label="> ")
        run = await self.client.send(self.agent, text, session=self.session, deadline=_DEADLINE_SECONDS)
        return RunView(run, self.console)

    async def retry(self) -> list[Event]:
        self.console.print(terminal.one_line(f"wakeline retry {self.session}"), style="cyan")
        return await self.finish(RunView(await self.client.retry(self.session), self.console))

    async def finish(
        self, view: RunView, meanwhile: Callable[[], Coroutine[None, None, None]] | None = None
    ) -> list[Event]:
        if (await self.show(view, meanwhile)).status == "waiting":
            await self.client.cancel(self.session)
            raise ModelStrayed("The model made a call that needs approval, which nobody had asked for.")
        return await self.client.events(self.session)

    async def show(
        self, view: RunView, meanwhile: Callable[[], Coroutine[None, None, None]] | None = None
    ) -> Result:
        """Shows the run until it succeeds or parks."""
        showing = asyncio.create_task(view.show())
        measuring = asyncio.create_task(self._measure(view.run))
        tasks = [showing, measuring, *([asyncio.create_task(meanwhile())] if meanwhile else [])]
        try:
            while not showing.done():
                self.workers.check()
                await asyncio.wait([showing], timeout=_POLL_SECONDS)
            await asyncio.wait([measuring], timeout=_CATCH_UP_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        for task in tasks:
            with contextlib.suppress(asyncio.CancelledError):
                task.result()
        result = showing.result()
        if result.status == "cancelled":
            raise ModelStrayed(f"The model's answer ran past {_LONGEST_ANSWER} characters, and was cut off.")
        if result.failure and result.failure.kind in _FAULTS_OF_MODELS:
            raise ModelStrayed("The model did not come to an answer.")
        if result.status not in ("succeeded", "waiting"):
            raise NotShown("The demo cannot go on, since the run above did not succeed.")
        return result

    async def _measure(self, run: Run) -> None:
        """Counts the deltas, and cancels an endless answer. A token cap would starve a thinking model."""
        self.pieces, self.streamed, before_call = 0, "", ""
        async with contextlib.aclosing(run.stream()) as items:
            async for item in items:
                if isinstance(item, Delta) and item.kind == "text":
                    self.pieces, self.streamed = self.pieces + 1, self.streamed + item.text
                    if len(self.streamed) > _LONGEST_ANSWER:
                        await self.client.cancel(self.session)
                        return
                elif isinstance(item, Reset):
                    self.streamed = before_call
                elif isinstance(item, StreamEvent) and type(item.event) is ReasoningStarted:
                    before_call = self.streamed


def only(kind: type[SomeEvent], events: list[Event]) -> list[SomeEvent]:
    return [event for event in events if isinstance(event, kind)]


def seconds_between(first: Event, last: Event) -> float:
    return (last.at - first.at if first.at and last.at else timedelta()).total_seconds()
