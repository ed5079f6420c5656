"""Makes one assistant message of a session's stream, from the point where the request's input is logged."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from wakeline.client.viewer import Delta, Item, Reset, StreamEvent
from wakeline.gateway.chat.state import ChatState, is_front_end_call
from wakeline.gateway.completions import unnamed
from wakeline.gateway.completions.errors import problem_in
from wakeline.gateway.completions.notices import notice
from wakeline.gateway.completions.shapes import CalledFunction, FinishReason, MessageDelta, ToolCall
from wakeline.gateway.errors import Problem
from wakeline.kernel.log import events
from wakeline.kernel.types.messages import Usage, text_of, thinking_of

_GAP = "\n\n"
_RESTART = "\n\n[The answer broke off, and starts again.]\n\n"
_CUT_SHORT: dict[str, FinishReason] = {"truncated": "length", "content_filter": "content_filter"}


@dataclass(frozen=True)
class Start:
    """The request's input: the prompt whose id is `run`, or else its decisions on `calls` of that run."""

    run: str
    calls: frozenset[str] = frozenset()

    def is_at(self, event: events.Event) -> bool:
        if self.calls:
            return type(event) is events.ApprovalDecided and event.call in self.calls
        if type(event) is events.UserMessage:
            return event.prompt == self.run
        return type(event) is events.RunStarted and event.run == self.run


@dataclass(frozen=True)
class Form:
    """What the client can take. `most_calls` is how many of its own tools it may be asked to run.

    `unnamed` is the session, if the client does not know it. A typed answer is given once it is valid.
    """

    is_live: bool
    is_typed: bool
    wants_json: bool
    most_calls: int | None
    unnamed: str | None


@dataclass
class _Text:
    """Text that cannot be taken back. After a failed attempt, the next is held while it says the same."""

    _shown: list[str] = field(default_factory=list)
    _void: str = ""
    _matched: int = 0
    _gap: str = ""

    def add(self, piece: str) -> str:
        if self._void:
            overlap = piece[: len(self._void) - self._matched]
            if not self._void.startswith(overlap, self._matched):
                return self._start_again(piece)
            self._matched, piece = self._matched + len(overlap), piece[len(overlap) :]
            if self._matched == len(self._void):
                self._shown, self._void = [self._void], ""
        if not piece:
            return ""
        self._shown.append(piece)
        gap, self._gap = self._gap, ""
        return gap + piece

    def void(self) -> None:
        self._shown, self._void, self._matched = [], self._void or "".join(self._shown), 0

    def end(self) -> str:
        """Ends a paragraph, and returns what was held of it."""
        held = self._start_again("") if self._void else ""
        self._shown, self._gap = [], _GAP if self._shown else self._gap
        return held

    def _start_again(self, piece: str) -> str:
        held, self._void, self._gap = self._void[: self._matched], "", _RESTART
        return self.add(held + piece)


class Reply:
    """It holds the texts of all the run's replies. The agent's own calls are no part of it."""

    def __init__(self, start: Start, form: Form) -> None:
        self._start, self._form = start, form
        self._run: str | None = None
        self._text, self._thinking = _Text(), _Text()
        self.usage = Usage()
        self.outcome: events.RunEnded | None = None
        self.finish_reason: FinishReason = "stop"
        self.waiting_for: tuple[events.Wait, ...] = ()
        self.problem: Problem | None = None

    def see(self, item: Item) -> Iterator[MessageDelta]:
        if isinstance(item, StreamEvent) and not self._run and self._start.is_at(item.event):
            self._run = item.event.run
        if self.outcome or not self._run:
            return
        if isinstance(item, Delta) and self._form.is_live:
            yield from self._add(*(("", item.text) if item.kind == "text" else (item.text, "")))
        elif isinstance(item, Reset):
            self._text.void()
            self._thinking.void()
        elif isinstance(item, StreamEvent) and item.event.run == self._run:
            yield from self._event(item.event)

    def finish(self, state: ChatState) -> Iterator[MessageDelta]:
        """The rest of the message, once the run has ended or the session is parked."""
        match self.outcome:
            case None if state.wait:
                yield from self._park(state, state.wait.waiting_for)
            case None:
                self.problem = Problem("not_found", "The run is no longer in its session. Send it anew.")
            case events.RunSucceeded(output=output, text=text) if self._form.is_typed:
                yield MessageDelta(content=text if output is None else msgspec.json.encode(output).decode())
            case events.RunFailed(kind=kind, text=text) if kind in _CUT_SHORT:
                self.finish_reason = _CUT_SHORT[kind]
                if self._form.is_typed:
                    yield MessageDelta(content=text)
            case events.RunFailed() | events.RunCancelled():
                self.problem = problem_in(self.outcome)

    def _event(self, event: events.Event) -> Iterator[MessageDelta]:
        if isinstance(event, events.AssistantMessage | events.ReasoningFailed | events.ChildEnded):
            self.usage += event.usage or Usage()
        if event.branch:
            return
        if isinstance(event, events.AssistantMessage):
            if not self._form.is_live:
                yield from self._add(thinking_of(event.blocks), text_of(event.blocks))
            yield from _delta(self._thinking.end(), self._text.end())
        elif isinstance(event, events.RunEnded):
            self.outcome = event

    def _add(self, thinking: str, text: str) -> Iterator[MessageDelta]:
        return _delta(self._thinking.add(thinking), "" if self._form.is_typed else self._text.add(text))

    def _park(self, state: ChatState, waits: tuple[events.Wait, ...]) -> Iterator[MessageDelta]:
        form, self.waiting_for = self._form, waits
        own = [each for each in state.asks.values() if is_front_end_call(each) and form.most_calls != 0]
        own_ids = {each.call for each in own}
        others = [each for each in waits if each.call not in own_ids]
        if others:
            paragraphs = notice(others, is_queued=not self._run)
            text = _GAP.join([*paragraphs, unnamed.footer(form.unnamed)] if form.unnamed else paragraphs)
            # A client that asked for JSON would try to parse the content.
            yield (
                MessageDelta(refusal=text) if form.wants_json else MessageDelta(content=self._text.add(text))
            )
        if own:
            self.finish_reason = "tool_calls"
            yield MessageDelta(tool_calls=[self._call(*each) for each in enumerate(own[: form.most_calls])])

    def _call(self, index: int, ask: events.ApprovalRequested) -> ToolCall:
        id = unnamed.call_id(ask.call, self._form.unnamed) if self._form.unnamed else ask.call
        function = CalledFunction(ask.tool, msgspec.json.encode(ask.arguments).decode())
        return ToolCall(id, "function", function, index if self._form.is_live else None)


def _delta(thinking: str, text: str) -> Iterator[MessageDelta]:
    if thinking or text:
        yield MessageDelta(content=text or None, reasoning_content=thinking or None)
