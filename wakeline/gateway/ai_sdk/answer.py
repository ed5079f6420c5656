"""Folds the events that follow a prompt into the parts of one assistant message.

A call shows once it starts, and a request for a person once the run has parked. The SDK sends a person's
answers only when no other call of the last step is running, so those requests get a step without any.
"""

from collections.abc import Iterable, Sequence

import msgspec

from wakeline.gateway.ai_sdk.parts import content_parts, file_parts, output_of, readable
from wakeline.gateway.chat.message_ids import MessageIds, stem_of
from wakeline.gateway.chat.reading import is_prompt
from wakeline.gateway.chat.state import ChatState, ask_id
from wakeline.kernel.log import events
from wakeline.kernel.state.conversation import blocked_result
from wakeline.kernel.types.messages import JsonObject, ToolResult, ToolUse, text_of, thinking_of

IDS = MessageIds("ai-sdk")
STEP_START: JsonObject = {"type": "step-start"}
WAITING = "data-waiting"


class Answer(ChatState):
    """It keeps only the open calls. A part is never edited: one with the same `place_of` replaces it."""

    def __init__(self) -> None:
        super().__init__()
        self.stop_reason = "stop"
        self.running: dict[str, JsonObject] = {}
        """The parts of the calls that have no result."""
        self._uses: dict[str, ToolUse] = {}
        self._step: set[str] | None = None
        """The calls of the last step. With None, the next part starts a step."""

    @property
    def kept_bytes(self) -> int:
        return len(msgspec.json.encode(self._uses))

    def see(self, event: events.Event) -> list[JsonObject]:
        """The parts that the event adds or changes."""
        step = self.steps.get(getattr(event, "call", ""))
        self.apply(event)
        if event.branch:
            return []
        match event:
            case events.AssistantMessage():
                return self._reply(event)
            case events.StepScheduled():
                return self._added(_step_part(event.call, event.step, "open"))
            case events.ToolExecuted() | events.ToolBlocked() if step:
                return [_step_part(event.call, step, getattr(event, "outcome", "blocked"))]
            case events.ToolStarted() | events.ChildStarted() if event.call in self._uses:
                return [] if event.call in self.running else self._call(event.call, "input-available")
            case events.ToolExecuted():
                return self._result(ToolResult(event.call, event.content, event.outcome))
            case events.ToolBlocked():
                return self._result(blocked_result(event))
            case events.ApprovalDecided():
                return self._decided(event)
            case events.RunWaiting():
                return self._asked()
            case events.RunSucceeded() if event.output is not None:
                return self._added({"type": "data-output", "data": readable(event.output)})
        return []

    def waiting_part(self) -> JsonObject:
        waits = readable(msgspec.to_builtins(self.tool_waits))
        return {"type": WAITING, "id": "waiting", "data": waits}

    def _added(self, *parts: JsonObject) -> list[JsonObject]:
        if self._step is not None or not parts:
            return [*parts]
        self._step = set()
        return [STEP_START, *parts]

    def _reply(self, reply: events.AssistantMessage) -> list[JsonObject]:
        self._step, self.stop_reason = None, reply.stop_reason
        self._uses |= {each.call: each for each in reply.blocks if type(each) is ToolUse}
        said = {"reasoning": thinking_of(reply.blocks), "text": text_of(reply.blocks)}
        texts = [{"type": kind, "text": text, "state": "done"} for kind, text in said.items() if text]
        return self._added(*texts, *file_parts(reply.blocks))

    def _call(self, call: str, state: str, ask: events.ApprovalRequested | None = None) -> list[JsonObject]:
        """`providerExecuted` keeps the page from running a tool that the agent runs."""
        before = self.running.get(call)
        use = self._uses.get(call) or ToolUse(ask.tool if ask else "", ask.arguments if ask else {})
        part = (before or {"type": f"tool-{use.tool}", "toolCallId": call}) | {"state": state}
        part["providerExecuted"] = not ask or ask.kind == "approval"
        if call in self._uses or ask:
            part["input"] = use.unparsed or readable(use.arguments)
        if ask and ask.kind == "approval":
            part["approval"] = {"id": ask_id(ask)} | ({"requestReason": ask.reason} if ask.reason else {})
        self.running[call] = part
        if before:
            return [part]
        parts = self._added(part)
        self._step = (self._step or set()) | {call}
        return parts

    def _asked(self) -> list[JsonObject]:
        new = [each for each in self.asks.values() if not is_asking(self.running.get(each.call, {}))]
        if any(each.call not in self.running for each in new):
            beside = (self._step or set()).intersection(self.running).difference(self.asks)
            self._step = None if beside else self._step
        states = (
            (each, "approval-requested" if each.kind == "approval" else "input-available") for each in new
        )
        return [part for ask, state in states for part in self._call(ask.call, state, ask)]

    def _decided(self, event: events.ApprovalDecided) -> list[JsonObject]:
        call, is_granted = event.call, event.decision in ("approve", "answer")
        if call in self._uses and event.arguments is not None:
            self._uses[call] = self._uses[call].replace(arguments=event.arguments)
        if not (part := self.running.get(call)):
            return []
        if part["state"] == "approval-requested":
            said = {"approved": is_granted} | ({"reason": event.reason} if event.reason else {})
            self.running[call] = part | {"approval": part["approval"] | said}
        if call in self._uses:
            return self._call(call, "input-available") if event.decision == "approve" else []
        # The result of a delegate's call is in its own log, and a workflow's approval has no other.
        if is_granted:
            return self._ended(call, "output-available", output={"decision": event.decision})
        return self._failed(call, event.reason or event.decision)

    def _result(self, result: ToolResult) -> list[JsonObject]:
        if result.call not in self._uses:
            return []
        if result.outcome == "ok":
            return self._ended(result.call, "output-available", output=output_of(result.content))
        return self._failed(result.call, result.text)

    def _failed(self, call: str, why: str) -> list[JsonObject]:
        if self.running.get(call, {}).get("approval", {}).get("approved") is False:
            return self._ended(call, "output-denied")
        return self._ended(call, "output-error", errorText=why)

    def _ended(self, call: str, state: str, **fields: object) -> list[JsonObject]:
        *before, part = self._call(call, state)
        del self.running[call]
        self._uses.pop(call, None)
        return [*before, part | fields]


def is_asking(part: JsonObject) -> bool:
    """Whether the part waits for the page: for an approval, or for the result of a call."""
    state = part.get("state")
    return state == "approval-requested" or (state == "input-available" and not part["providerExecuted"])


def parts_of(answer: Answer, logged: Iterable[events.Event]) -> list[JsonObject]:
    """Each part as it is after these events."""
    found: dict[str | int, JsonObject] = {}
    for event in logged:
        for part in answer.see(event):
            found[place_of(part) or len(found)] = part
    return list(found.values())


def place_of(part: JsonObject) -> str | None:
    """Names a part that may change. A workflow's approval has two: its step, and its request."""
    id = part.get("toolCallId") or (part["type"].startswith("data-") and part.get("id"))
    return f"{part['type']} {id}" if id else None


def answer_id(session: str, prompt_seq: int) -> str:
    return f"assistant-{stem_of(session)}-{prompt_seq}"


def messages_of(session: str, standing: Sequence[events.Event]) -> list[JsonObject]:
    """The whole conversation: each prompt, and one message for all that followed it."""
    messages: list[JsonObject] = []
    starts = [at for at, each in enumerate(standing) if at == 0 or is_prompt(each)]
    for first, end in zip(starts, [*starts[1:], len(standing)], strict=False):
        prompt, answer = standing[first], Answer()
        if is_prompt(prompt):
            messages.append({"id": IDS.id_of(prompt), "role": "user", "parts": content_parts(prompt.blocks)})
        parts = parts_of(answer, standing[first:end]) + ([answer.waiting_part()] if answer.tool_waits else [])
        if parts:
            id = answer_id(session, prompt.seq if is_prompt(prompt) else 0)
            messages.append({"id": id, "role": "assistant", "parts": parts})
    return messages


def _step_part(call: str, name: str, outcome: str) -> JsonObject:
    return {"type": "data-step", "id": call, "data": {"name": name, "outcome": outcome}}
