"""The items of a stream, and a viewer's place among them."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeAlias

from wakeline.kernel.log.events import (
    STORED,
    AssistantMessage,
    Commit,
    Event,
    ReasoningFailed,
    ReasoningStarted,
    RunEnded,
    RunWaiting,
    ToolExecuted,
    ToolStarted,
)
from wakeline.kernel.log.visibility import redacted
from wakeline.kernel.types.messages import Value, text_of, thinking_of
from wakeline.store.sessions import live

_RECENT_CALLS = 128
OUTCOMES = {tag for tag, kind in STORED.items() if issubclass(kind, RunEnded)}
CURSOR = re.compile(
    r"(\d{1,15})\.([0-9a-f]{1,64})\.(\d{1,15})\.(\d{1,15})\.(\d{1,15})(?:\.(\d{1,15}-\d{1,15}))?"
)


class Delta(Value, frozen=True, tag="delta"):
    """A stream item of the type `delta`: the next piece of the reply in progress.

    Attributes:
        kind: `text` or `thinking`.
        text: The piece. A reply's deltas, joined, are exactly its text or its thinking.
        cursor: Pass it to `Run.stream` to go on from here.
    """

    kind: Literal["text", "thinking"]
    text: str
    cursor: str

    @property
    def type(self) -> str:
        """Always `delta`."""
        return "delta"


class Reset(Value, frozen=True, tag="reset"):
    """A stream item of the type `reset`: the model call failed.

    Drop the deltas since the last `reasoning_started` event. `cursor` is as in `Delta`.
    """

    cursor: str

    @property
    def type(self) -> str:
        """Always `reset`."""
        return "reset"


class Progress(Value, frozen=True, tag="progress"):
    """A stream item of the type `progress`. It is in no log, so a late viewer may miss it.

    Attributes:
        call: The id of the running call.
        value: What its tool has passed to `ctx.progress`.
        cursor: As in `Delta`.
    """

    call: str
    value: Any
    cursor: str

    @property
    def type(self) -> str:
        """Always `progress`."""
        return "progress"


class StreamEvent(Value, frozen=True, tag="event"):
    """A stream item that holds an event of the run, and has that event's `type`.

    Attributes:
        event: One with a `branch` is no part of the answer, and comes without its text. The last is the run's
            outcome, unless the run waits.
        cursor: As in `Delta`.
    """

    event: Event
    cursor: str

    @property
    def type(self) -> str:
        """The type of `event`."""
        return self.event.type


Item: TypeAlias = Delta | Reset | Progress | StreamEvent


class Viewer:
    """A viewer's position in `run`, or in the session. `attempt` is the seq of the open model call, or 0."""

    def __init__(
        self, run: str | None, seq: int, commit: str, attempt: int = 0, thinking: int = 0, text: int = 0
    ) -> None:
        self.run, self.seq, self.commit, self.attempt = run, seq, commit, attempt
        self.thinking, self.text = thinking, text
        self.has_ended = False
        self.waiting = 0
        self.progress = ""
        """The id of the last progress shown, if no event has followed it."""
        self.may_have_tools = False
        self.ended_calls = deque[str](maxlen=_RECENT_CALLS)
        """A cancel's commit can overtake a call's last progress, which must then not be shown."""

    @classmethod
    def at(cls, run: str | None, cursor: re.Match[str]) -> "Viewer":
        viewer = cls(run, int(cursor[1]), cursor[2], *map(int, cursor.groups()[2:5]))
        viewer.progress, viewer.may_have_tools = cursor[6] or "", not viewer.attempt
        return viewer

    @property
    def cursor(self) -> str:
        place = f"{self.seq}.{self.commit}.{self.attempt}.{self.thinking}.{self.text}"
        return f"{place}.{self.progress}" if self.progress else place

    def see(self, events: Iterable[Event]) -> Iterator[Item]:
        """Yields the items for whole commits."""
        batch: list[Event] = []
        for event in events:
            if type(event) is not Commit:
                batch.append(event)
                continue
            for each in batch:
                # A shadow may go on after the outcome.
                if self.run in (each.run, None) and each.seq >= self.seq and not self.has_ended:
                    yield from self._event(each, event.id)
            batch = []

    def see_tokens(self, tokens: live.Tokens) -> Iterator[Delta]:
        seen = self.thinking + self.text - (tokens.through - len(tokens.thinking) - len(tokens.text))
        # After a gap, the rest comes from the logged reply.
        if seen >= 0:
            yield from self._deltas(
                tokens.thinking[seen:], tokens.text[max(seen - len(tokens.thinking), 0) :]
            )

    def _event(self, event: Event, commit: str) -> Iterator[Item]:
        # By its type, since a newer release's outcome may hold what this one cannot read.
        self.has_ended = event.type in OUTCOMES and self.run is not None
        if not event.branch and isinstance(event, ToolStarted | ReasoningStarted | RunWaiting | RunEnded):
            self.may_have_tools = type(event) is ToolStarted
        if type(event) is ToolExecuted:
            self.ended_calls.append(event.call)
        elif type(event) is ToolStarted and event.call in self.ended_calls:
            self.ended_calls.remove(event.call)
        if event.seq == self.seq:
            return
        self.progress = ""
        if event.branch:
            event = redacted(event)
        elif type(event) is RunWaiting:
            self.waiting = event.seq
        elif isinstance(event, RunEnded):
            self.attempt = self.thinking = self.text = 0
        elif type(event) is AssistantMessage:
            yield from self._deltas(
                thinking_of(event.blocks)[self.thinking :], text_of(event.blocks)[self.text :]
            )
            self.attempt = self.thinking = self.text = 0
        elif type(event) is ReasoningFailed and self.attempt:
            self.attempt = self.thinking = self.text = 0
            yield Reset(self.cursor)
        elif type(event) is ReasoningStarted:
            self.attempt, self.thinking, self.text, self.waiting = event.seq, 0, 0, 0
        self.seq, self.commit = event.seq, commit
        yield StreamEvent(event, self.cursor)

    def _deltas(self, thinking: str, text: str) -> Iterator[Delta]:
        if thinking:
            self.thinking += len(thinking)
            yield Delta("thinking", thinking, self.cursor)
        if text:
            self.text += len(text)
            yield Delta("text", text, self.cursor)


def cursor_after(events: Iterable[Event]) -> str | None:
    """The cursor of a session's stream after `events`, which are the log's end from before its last run."""
    viewer = Viewer(None, 0, "")
    for _ in viewer.see(events):
        pass
    return viewer.cursor if viewer.seq else None
