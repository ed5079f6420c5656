"""Turns an answer's parts, and the tokens that come before them, into the chunks of one response.

A response builds one message. The client may have the start of it already, and then gets only the rest.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from wakeline.client.viewer import Delta, Item, Progress, Reset
from wakeline.gateway.ai_sdk.answer import STEP_START, WAITING, Answer, is_asking, parts_of, place_of
from wakeline.gateway.ai_sdk.parts import readable
from wakeline.gateway.chat.state import VARIANTS, ChatState
from wakeline.kernel.log import events
from wakeline.kernel.types.messages import JsonObject

Chunks: TypeAlias = Iterator[JsonObject]
_TEXTS = ("reasoning", "text")
_VOID = {"wakeline": {"void": True}}
_FINISH_REASONS = {"length": "length", "content_filter": "content-filter"}
_AFTER_AN_ATTEMPT = (events.ReasoningStarted, events.RunWaiting, events.RunEnded)


class _Shown(NamedTuple):
    """What the client has of a call or a workflow's step."""

    state: object
    approval: object
    is_the_pages: bool

    @classmethod
    def of(cls, part: JsonObject) -> "_Shown":
        state = "input-available" if part.get("preliminary") else part.get("state", part.get("data"))
        return cls(state, part.get("approval", {}).get("id"), not part.get("providerExecuted"))


class Translation:
    """`can_reset`: the client knows `reset-step`, which came with version 7 of the SDK."""

    def __init__(self, *, can_reset: bool) -> None:
        self.answer, self.has_started = Answer(), False
        self._can_reset, self._has_ended, self._shows_a_wait = can_reset, False, False
        self._shown: dict[str, _Shown] = {}
        self._step: set[str] = set()
        """The calls in the client's last step."""
        self._step_is_open = self._step_is_empty = False
        self._streaming: dict[str, str] = {}
        self._texts = 0

    def start(self, id: str, logged: Sequence[events.Event] = (), held: Sequence[JsonObject] = ()) -> Chunks:
        """`logged` are the message's events so far, and `held` the parts that the client has of it."""
        self.has_started = True
        yield {"type": "start", "messageId": id}
        parts = parts_of(self.answer, logged)
        self._shows_a_wait = any(each["type"] == WAITING for each in held)
        steps = _steps_of(held)
        if steps and _is_cut_short(steps[-1], parts, len(steps)):
            steps.pop()
            if self._can_reset:
                self._step_is_open = self._step_is_empty = True
                yield {"type": "reset-step"}
        elif steps:
            self._step = {each["toolCallId"] for each in steps[-1] if "toolCallId" in each}
        self._shown = {place: _Shown.of(each) for step in steps for each in step if (place := place_of(each))}
        has_output, number = any(each["type"] == "data-output" for each in held), 0
        for part in parts:
            number += part is STEP_START
            is_held = has_output if part["type"] == "data-output" else number <= len(steps)
            if place_of(part) or not is_held:
                yield from self._part(part)

    def see(self, item: Item) -> Chunks:
        if isinstance(item, Delta):
            yield from self._delta("reasoning" if item.kind == "thinking" else "text", item.text)
        elif isinstance(item, Reset):
            yield from self._void()
        elif isinstance(item, Progress):
            if item.call in self.answer.running:
                chunk = {"toolCallId": item.call, "output": readable(item.value), "preliminary": True}
                yield {"type": "tool-output-available", **chunk}
        elif not (event := item.event).branch:
            if isinstance(event, _AFTER_AN_ATTEMPT):
                yield from self._void()
            parts = self.answer.see(event)
            if type(event) is events.AssistantMessage and self._streaming:
                yield from self._close()
                parts = [each for each in parts if each["type"] not in ("step-start", *_TEXTS)]
            for part in parts:
                yield from self._part(part)

    def finish(self, state: ChatState) -> Chunks:
        """With no message, the prompt waits behind a run that is parked: `state` is the session's."""
        self._has_ended = True
        yield from self._void()
        if not self.has_started:
            if state.wait:
                waits = [
                    {"kind": each.kind, "id": each.id, "tool": each.tool} for each in state.wait.waiting_for
                ]
                yield {"type": "data-queued", "data": waits, "transient": True}
            yield {"type": "finish", "finishReason": "other"}
            return
        answer = self.answer
        if answer.tool_waits or self._shows_a_wait:
            yield answer.waiting_part()
        if self._step_is_open:
            yield {"type": "finish-step"}
        match answer.wait or answer.outcome:
            case events.RunWaiting() if answer.asks or answer.tool_waits:
                yield {"type": "finish", "finishReason": "tool-calls" if answer.asks else "other"}
            case events.RunWaiting():
                yield _error("busy", VARIANTS)
            case events.RunFailed(kind=kind, message=message):
                yield _error(kind, message)
            case events.RunCancelled(reason=reason):
                yield {"type": "abort", "reason": reason}
            case _:
                yield {"type": "finish", "finishReason": _FINISH_REASONS.get(answer.stop_reason, "stop")}

    def break_off(self, kind: str, message: str) -> Chunks:
        """Ends the stream with an error. The run itself may go on, so its text stays unfinished."""
        if not self._has_ended:
            self._has_ended = True
            yield _error(kind, message)

    def _start_step(self) -> Chunks:
        if not self._step_is_empty:
            yield from [{"type": "finish-step"}] if self._step_is_open else ()
            yield {"type": "start-step"}
        self._step, self._step_is_open, self._step_is_empty = set(), True, False

    def _delta(self, kind: str, text: str) -> Chunks:
        if not self._streaming:
            yield from self._start_step()
        # Without `reset-step`, the reasoning stays open, so that it can still be marked as void.
        elif kind == "text" and self._can_reset and (id := self._streaming.pop("reasoning", None)):
            yield {"type": "reasoning-end", "id": id}
        yield from self._text(kind, text)

    def _text(self, kind: str, text: str) -> Chunks:
        if kind not in self._streaming:
            self._texts += 1
            self._streaming[kind] = str(self._texts)
            yield {"type": f"{kind}-start", "id": self._streaming[kind]}
        yield {"type": f"{kind}-delta", "id": self._streaming[kind], "delta": text}

    def _close(self, **fields: object) -> Chunks:
        yield from ({"type": f"{kind}-end", "id": id, **fields} for kind, id in self._streaming.items())
        self._streaming = {}

    def _void(self) -> Chunks:
        """Takes back the tokens of an attempt that gave no reply."""
        if self._streaming:
            yield from self._close(providerMetadata=_VOID)
            if self._can_reset:
                self._step_is_empty = True
                yield {"type": "reset-step"}

    def _part(self, part: JsonObject) -> Chunks:
        if part is STEP_START:
            yield from self._start_step()
        elif part["type"] in _TEXTS:
            yield from self._text(part["type"], part["text"])
            yield from self._close()
        elif not (place := place_of(part)):
            yield part
        elif (before := self._shown.get(place)) != (now := _Shown.of(part)):
            self._shown[place] = now
            yield from self._call(part, before) if "toolCallId" in part else [part]

    def _call(self, part: JsonObject, before: _Shown | None) -> Chunks:
        call, state, approval = part["toolCallId"], part["state"], part.get("approval", {})
        fields = {"toolCallId": call, "providerExecuted": part["providerExecuted"]}
        is_asked = before is not None and before.approval == approval.get("id")
        # The page may have answered already, in the very request that this is the response to.
        if (
            before
            and is_asking(part)
            and (is_asked if approval and part["providerExecuted"] else before.is_the_pages)
        ):
            return
        # The client looks for this chunk's part in its last step only, and else adds one.
        if not before or (state == "input-available" and (call in self._step or is_asking(part))):
            self._step.add(call)
            name = part["type"].removeprefix("tool-")
            yield {"type": "tool-input-available", "toolName": name, "input": part["input"], **fields}
        if state in ("approval-requested", "output-denied") and not is_asked:
            reason = {"reason": approval["requestReason"]} if "requestReason" in approval else {}
            yield {
                "type": "tool-approval-request",
                "toolCallId": call,
                "approvalId": approval["id"],
                **reason,
            }
        if state.startswith("output-"):
            result: JsonObject = {name: part[name] for name in ("output", "errorText") if name in part}
            yield {"type": f"tool-{state}", **fields, **result}


def _steps_of(held: Sequence[JsonObject]) -> list[list[JsonObject]]:
    """The client's steps that the log has too: none that is empty, or that failed or was sent again."""
    steps: list[list[JsonObject]] = [[]]
    for part in held:
        if part["type"] == "step-start":
            steps.append([])
        elif part["type"] != WAITING and part.get("providerMetadata") != _VOID:
            steps[-1].append(part)
    whole = (each for each in steps[:-1] if not _is_streaming(each))
    return [each for each in (*whole, steps[-1]) if each]


def _is_cut_short(step: list[JsonObject], parts: list[JsonObject], number: int) -> bool:
    """Whether the client's last step, the one of this `number`, has other text than the log's."""
    logged = _steps_of(parts)[number - 1 : number]

    def texts(among: list[JsonObject]) -> list[str]:
        return ["".join(each["text"] for each in among if each["type"] == kind) for kind in _TEXTS]

    return _is_streaming(step) or texts(step) != texts(logged[0] if logged else [])


def _is_streaming(step: list[JsonObject]) -> bool:
    return any(each.get("state") == "streaming" for each in step)


def _error(kind: str, message: str) -> JsonObject:
    return {"type": "error", "errorText": f"{kind}: {message}"}
