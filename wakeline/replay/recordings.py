"""Cuts a session's log into runs, each with the state before it, and says which cannot be replayed."""

from collections.abc import AsyncIterable, AsyncIterator, Container, Sequence
from typing import NamedTuple

from wakeline.kernel.log import events
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.commits import require_known
from wakeline.kernel.log.events import Event, RunEnded, RunStarted, UserMessage
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.state import State
from wakeline.kernel.types.plans import NO_OPTIONS, names_custom_resolver
from wakeline.kernel.types.times import ms_of

NO_AGENT = "the app has no agent `{}`"
_CRASHED = "a worker was lost during it"
_CANCELLED = "it was cancelled"
_LATE = "its deadline passed"
_ENDED_FROM_OUTSIDE = {
    "crash_loop": _CRASHED,
    "deadline": _LATE,
    "storage": "its storage failed",
    "unknown_agent": "no worker had its agent",
}
_USUAL = {events.Commit, events.ReasoningStarted, events.AssistantMessage, events.ToolExecuted}


class Skipped(Exception):
    """The replay cannot go on, for a reason that says nothing about the code."""


class Recording(NamedTuple):
    """One run's part of the log. A resumed workflow also needs the `earlier` events, from its prompt on."""

    before: State
    started: RunStarted
    events: list[Event]
    earlier: Sequence[Event]

    @property
    def ended(self) -> RunEnded | None:
        last = self.events[-1]
        return last if isinstance(last, RunEnded) else None

    @property
    def prompt(self) -> Prompt:
        """It is for the code in hand, so only a resolver is told of a version that it named."""
        started, first = self.started, self.events[0]
        options = started.wishes or NO_OPTIONS
        return Prompt(
            run=started.run or "",
            agent=started.agent,
            blocks=first.blocks if type(first) is UserMessage else (),
            context=first.context if type(first) is UserMessage else started.context,
            deadline_ms=ms_of(started.deadline) if started.deadline else None,
            variants=started.variants,
            wishes=options if names_custom_resolver(options) else options.replace(version=None),
            parent=started.parent,
            tenant=started.tenant,
            priority=started.priority,
        )

    @property
    def why_skipped(self) -> str | None:
        """What shaped the run from outside, at a moment that other code would not have reached alike."""
        for event in (each for each in self.events if type(each) not in _USUAL):
            match event:
                case events.RunTakenOver() | events.ReasoningFailed(kind="worker_lost"):
                    return _CRASHED
                case events.WorkflowCancelled(reason="deadline"):
                    return _LATE
                case events.RunCancelled(reason="stale" | "expired"):
                    return "none of its variants was chosen in time"
                case events.RunCancelled(reason="discarded"):
                    return None
                case events.RunCancelled() | events.WorkflowCancelled():
                    return _CANCELLED
                case UserMessage(prompt=str()):
                    return "another prompt steered it"
                case events.RunFailed(kind=kind) if kind in _ENDED_FROM_OUTSIDE:
                    return _ENDED_FROM_OUTSIDE[kind]
                case events.RunFailed(kind="limit") if "(max_tenant_bytes)" in event.message:
                    return "its tenant had stored too much"
                case events.RunFailed(kind="unsupported_target") if "no published version" in event.message:
                    return "no worker had its version"
        return None if self.ended else "it has not ended"


async def recordings(pages: AsyncIterable[Sequence[Event]], runs: Container[str]) -> AsyncIterator[Recording]:
    """The log is folded once, however many of its runs are wanted."""
    state, held, earlier = State(), list[Event](), list[Event]()
    started: RunStarted | None = None
    async for page in pages:
        require_known(page)
        for event in page:
            if held or (state.run is None and type(event) in (UserMessage, RunStarted) and event.run in runs):
                held.append(event)
                started = event if type(event) is RunStarted else started
                if not (started and isinstance(event, RunEnded)):
                    continue
                yield Recording(state, started, held, earlier)
            for each in held or (event,):
                state = apply(state, each)
                if type(each) is RunStarted and not each.resumed:
                    earlier = []
                if state.workflow:
                    earlier.append(each)
            held, started = [], None
    if started:
        yield Recording(state, started, held, earlier)
