"""Translates a session's stream into the events of one AG-UI run.

It keeps an outline of the list that the client holds after each event. Tokens, calls and results are
streamed. Whatever else differs from the thread, such as a failed call's tokens or another user's prompt, is
sent as a snapshot.
"""

from collections.abc import Iterator
from typing import TypeAlias

import msgspec
from ag_ui import core

from wakeline.client.viewer import Delta, Item, Progress, Reset
from wakeline.gateway.agui.outcomes import final_event
from wakeline.gateway.agui.request import Request
from wakeline.gateway.agui.snapshots import snapshots
from wakeline.gateway.agui.thread import Thread, assistant_message, outline, put_result
from wakeline.kernel.log import events
from wakeline.kernel.types.messages import JsonObject

Events: TypeAlias = Iterator[core.BaseEvent]
_BETWEEN_REPLIES = (events.AssistantMessage, events.ReasoningStarted, events.RunWaiting, events.RunEnded)
_RESULTS = (events.ToolExecuted, events.ToolBlocked)
_OUTLINE_BYTES = 128


class Translation:
    """`unlogged` are the client's new messages and results. They stay in its list until the log has them."""

    def __init__(self, request: Request, thread: Thread, unlogged: list[JsonObject]) -> None:
        self.thread = thread
        self._thread_id, self._run_id = request.input.thread_id, request.input.run_id
        self._own, self._held = request.own, request.held()
        self._keep_unlogged(unlogged)
        self._pieces: dict[str, list[str]] = {}
        self._open: dict[str, str] = {}
        self._has_ended = False

    @property
    def kept_bytes(self) -> int:
        return self._text_bytes + _OUTLINE_BYTES * len(self._held)

    @property
    def needs_snapshot(self) -> bool:
        return not self._pieces and self._held != self._wanted()

    def start(self) -> Events:
        yield core.RunStartedEvent(
            thread_id=self._thread_id, run_id=self._run_id, protocol_version=core.PROTOCOL_VERSION
        )
        whole = self.thread.messages
        self.thread.keep_outlines()
        yield from self._show(whole)
        yield from (core.StepStartedEvent(step_name=each) for each in self.thread.steps.values())

    def snapshot(self, whole: list[JsonObject]) -> Events:
        """`whole` are the thread's messages with their text."""
        self.thread.start_from(whole)
        yield from self._show(whole)

    def see(self, item: Item) -> Events:
        if isinstance(item, Delta):
            yield from self._delta("reasoning" if item.kind == "thinking" else "assistant", item.text)
        elif isinstance(item, Reset):
            yield from self._end_reply()
        elif isinstance(item, Progress):
            yield core.ActivitySnapshotEvent(
                message_id=f"progress-{item.call}",
                activity_type="progress",
                content={"toolCallId": item.call, "value": item.value},
            )
        elif not item.event.branch:
            yield from self._event(item.event)

    def finish(self) -> Events:
        self._has_ended = True
        yield from self._end_reply()
        yield from self._leave_steps()
        if waits := self.thread.tool_waits:
            yield core.CustomEvent(name="waiting", value=msgspec.to_builtins(waits))
        yield final_event(self.thread, self._thread_id, self._run_id)

    def break_off(self, code: str, message: str) -> Events:
        """Ends the stream with an error. The run itself may go on."""
        if not self._has_ended:
            self._has_ended = True
            yield from self._end_reply()
            yield from self._leave_steps()
            yield core.RunErrorEvent(code=code, message=message)

    def _show(self, whole: list[JsonObject]) -> Events:
        for messages in snapshots(self._held, _joined(whole, self._unlogged)):
            yield core.MessagesSnapshotEvent.model_validate({"messages": self._own + messages})
        self._held = self._wanted()

    def _leave_steps(self) -> Events:
        """The protocol lets no step outlast a request, so the next request starts these again."""
        for name in self.thread.steps.values():
            yield core.StepFinishedEvent(step_name=name, metadata={"outcome": "open"})

    def _keep_unlogged(self, messages: list[JsonObject]) -> None:
        """They may be large, so they are hashed and measured when they change, not at each event."""
        self._unlogged, self._unlogged_outlines = messages, list(map(outline, messages))
        self._text_bytes = len(msgspec.json.encode([self._own, messages]))

    def _wanted(self) -> list[JsonObject]:
        return _joined(self.thread.messages, self._unlogged_outlines)

    def _event(self, event: events.Event) -> Events:
        if isinstance(event, _BETWEEN_REPLIES):
            yield from self._end_reply()
        if type(event) is events.SessionRewound:
            self.thread.start_from([])  # It may go to any point, so a snapshot reads the thread again.
        elif type(event) is events.StepScheduled:
            yield core.StepStartedEvent(step_name=event.step)
        elif isinstance(event, _RESULTS) and (name := self.thread.steps.get(event.call)):
            yield core.StepFinishedEvent(
                step_name=name, metadata={"outcome": getattr(event, "outcome", "blocked")}
            )
        if not (message := self.thread.see(event)):
            return
        still_unlogged = [each for each in self._unlogged if each["id"] != message["id"]]
        if len(still_unlogged) < len(self._unlogged):
            self._keep_unlogged(still_unlogged)
        match message:
            case {"role": "assistant", "toolCalls": _} as reply:
                yield from self._calls(reply)
            case {"role": "tool"} as result:
                yield from self._result(result)

    def _delta(self, role: str, text: str) -> Events:
        id = self.thread.next_id(role)
        self._pieces.setdefault(role, []).append(text)
        if role not in self._open:
            yield from self._close()
            self._open[role] = id
            if role == "reasoning":
                yield core.ReasoningStartEvent(message_id=id)
                yield core.ReasoningMessageStartEvent(message_id=id)
            else:
                yield core.TextMessageStartEvent(message_id=id, role="assistant", name=self.thread.agent)
        if role == "reasoning":
            yield core.ReasoningMessageContentEvent(message_id=id, delta=text)
        else:
            yield core.TextMessageContentEvent(message_id=id, delta=text)

    def _close(self) -> Events:
        if id := self._open.pop("reasoning", None):
            yield core.ReasoningMessageEndEvent(message_id=id)
            yield core.ReasoningEndEvent(message_id=id)
        if id := self._open.pop("assistant", None):
            yield core.TextMessageEndEvent(message_id=id)

    def _end_reply(self) -> Events:
        yield from self._close()
        for role, pieces in self._pieces.items():
            id, text = self.thread.next_id(role), "".join(pieces)
            thought = {"id": id, "role": role, "content": text}
            message = thought if role == "reasoning" else assistant_message(id, text, self.thread.agent, [])
            self._held.append(outline(message))
        self._pieces = {}

    def _calls(self, reply: JsonObject) -> Events:
        for call in reply["toolCalls"]:
            id, function = call["id"], call["function"]
            yield core.ToolCallStartEvent(
                tool_call_id=id, tool_call_name=function["name"], parent_message_id=reply["id"]
            )
            yield core.ToolCallArgsEvent(tool_call_id=id, delta=function["arguments"])
            yield core.ToolCallEndEvent(tool_call_id=id)
        if all(each["id"] != reply["id"] for each in self._held[-2:]):
            self._held.append({"id": reply["id"], "role": "assistant"})
        at = -1 if self._held[-1]["id"] == reply["id"] else -2
        self._held[at] = outline(self._held[at] | {"toolCalls": reply["toolCalls"]})

    def _result(self, result: JsonObject) -> Events:
        """The client has the result of a tool that it ran itself."""
        if (outlined := outline(result)) not in self._held:
            put_result(self._held, outlined)
            yield core.ToolCallResultEvent(
                message_id=result["id"], tool_call_id=result["toolCallId"], content=result["content"]
            )


def _joined(logged: list[JsonObject], unlogged: list[JsonObject]) -> list[JsonObject]:
    messages = list(logged)
    for each in unlogged:
        if each["role"] == "tool":
            put_result(messages, each)
        else:
            messages.append(each)
    return messages
