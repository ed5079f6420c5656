"""A session's log, folded into the messages of an AG-UI thread. Their ids are the same at every gateway."""

import base64
import hashlib
from collections.abc import Container, Mapping, Sequence

import msgspec

from wakeline.kernel.log import events
from wakeline.kernel.log.commands import TOOL_WAITS
from wakeline.kernel.state.conversation import blocked_result
from wakeline.kernel.types.messages import Content, File, JsonObject, Text, ToolUse, text_of, thinking_of
from wakeline.projections.approvals import Approval

KEY_PREFIX = "ag-ui:"
"""A prompt's key is this and its message's id, which is how the log knows the id."""
_DIGEST_LENGTH = 64


class Thread:
    """`messages` are in the protocol's JSON form. Each is replaced when it changes, and never edited.

    `result_ids` are the client's own ids for results, by call.
    """

    def __init__(self, session: str, result_ids: Mapping[str, str]) -> None:
        self.messages: list[JsonObject] = []
        self.agent: str | None = None
        self.asked: set[str] = set()
        self.asks: dict[str, events.ApprovalRequested] = {}
        self.steps: dict[str, str] = {}
        """The names of a workflow's open steps, by call. Steps are no messages."""
        self.wait: events.RunWaiting | None = None
        self.outcome: events.RunEnded | None = None
        self.seq, self.result_ids = 0, result_ids
        self._keeps_outlines = False
        # Messages that are copied to another thread must not pass for that one's.
        self._stem = hashlib.sha256(session.encode()).hexdigest()[:8]
        self._replies = 0
        self.seqs: dict[str, int] = {}
        """Each message's event, by id. Those that a rewind has left stay, so that a resend is nothing new."""

    @property
    def tool_waits(self) -> list[events.Wait]:
        """The sleeps and the waits for signals that the run is parked on. No user can answer these."""
        return [each for each in self.wait.waiting_for if each.kind in TOOL_WAITS] if self.wait else []

    def keep_outlines(self) -> None:
        """From now on `messages` are outlines, so a stream that lasts does not hold the thread's text."""
        self._keeps_outlines = True
        self.messages = list(map(outline, self.messages))

    def next_id(self, role: str) -> str:
        """The id of the next reply, or of its reasoning. A retry keeps the id."""
        return f"{role}-{self._stem}-{self._replies}"

    def see(self, event: events.Event) -> JsonObject | None:
        """Returns the user, assistant or tool message that the event adds."""
        self.seq = event.seq
        if event.branch:
            return None
        match event:
            case events.UserMessage(correction=False, step=0):
                key = event.key or ""
                id = key.removeprefix(KEY_PREFIX) if key.startswith(KEY_PREFIX) else None
                return self._add(user_message(id or f"user-{self._stem}-{event.seq}", event.blocks))
            case events.AssistantMessage():
                return self._add_reply(event)
            case events.SessionRewound():
                self.keep(range(event.to + 1))
                self.outcome = None
            case events.StepScheduled():
                self.steps[event.call], self.wait = event.step, None
            case events.ToolExecuted() | events.ToolBlocked() if event.call in self.steps:
                del self.steps[event.call]
            case events.ToolExecuted():
                return self._add_result(event.call, event.content)
            case events.ToolBlocked():
                return self._add_result(event.call, blocked_result(event).content)
            case events.RunStarted() | events.HandedOff():
                self.agent = event.agent
            case events.ApprovalRequested():
                self.asked.add(interrupt_id(event))
                self.asks[event.call], self.wait = event, None
            case events.ApprovalDecided():
                self.asks.pop(event.call, None)
                self.wait = None
                if event.decision == "approve" and event.arguments is not None:
                    self._edit(event.call, event.arguments)
            case events.RunWaiting():
                self.wait = event
            case (
                events.ReasoningStarted()
                | events.WaitEnded()
                | events.WaitForwarded()
                | events.WorkflowCancelled()
            ):
                self.wait = None
            case events.RunEnded():
                self.outcome, self.wait = event, None
        return None

    def keep(self, seqs: Container[int]) -> None:
        """Drop the messages of all other events."""
        self.messages = [each for each in self.messages if self.seqs[each["id"]] in seqs]

    def _kept(self, message: JsonObject) -> JsonObject:
        self.seqs.setdefault(message["id"], self.seq)
        return outline(message) if self._keeps_outlines else message

    def _add(self, message: JsonObject) -> JsonObject:
        self.messages.append(self._kept(message))
        return message

    def _add_reply(self, reply: events.AssistantMessage) -> JsonObject | None:
        if thinking := thinking_of(reply.blocks):
            self._add({"id": self.next_id("reasoning"), "role": "reasoning", "content": thinking})
        text, calls = text_of(reply.blocks), [_call(each) for each in reply.blocks if type(each) is ToolUse]
        message = assistant_message(self.next_id("assistant"), text, self.agent, calls)
        self._replies += 1
        return self._add(message) if text or calls else None

    def _add_result(self, call: str, content: Sequence[Content]) -> JsonObject:
        message = tool_message(self.result_ids.get(call, f"result-{call}"), call, content)
        put_result(self.messages, self._kept(message))
        return message

    def _edit(self, call: str, arguments: JsonObject) -> None:
        if (at := _owner(self.messages, call)) is not None:
            calls = [
                _call(ToolUse(each["function"]["name"], arguments, call)) if each["id"] == call else each
                for each in self.messages[at]["toolCalls"]
            ]
            self.messages[at] = self._kept(self.messages[at] | {"toolCalls": calls})


def outline(message: JsonObject) -> JsonObject:
    """The message with a digest for each long text. Two outlines are equal if their messages are."""
    changed = {"content": _digest(message["content"])} if "content" in message else {}
    calls = [
        tool_call(each["id"], each["function"]["name"], _digest(each["function"]["arguments"]))
        for each in message.get("toolCalls", ())
    ]
    return message | changed | ({"toolCalls": calls} if calls else {})


def _digest(content: object) -> str:
    if isinstance(content, str) and len(content) <= _DIGEST_LENGTH:
        return content
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()


def interrupt_id(ask: events.ApprovalRequested | Approval) -> str:
    """One call can wait for approval and then for an answer. A resent approval must not be that answer."""
    return f"{ask.kind}:{ask.call}"


def user_message(id: str, blocks: Sequence[Content]) -> JsonObject:
    return {"id": id, "role": "user", "content": _content(blocks)}


def tool_message(id: str, call: str, blocks: Sequence[Content]) -> JsonObject:
    return {"id": id, "role": "tool", "toolCallId": call, "content": _content(blocks)}


def assistant_message(id: str, text: str | None, name: str | None, calls: list[JsonObject]) -> JsonObject:
    """AG-UI sends a name only with the start of a text, so a message without text has none."""
    fields = {"content": text, "name": text and name, "toolCalls": calls}
    return {"id": id, "role": "assistant"} | {field: value for field, value in fields.items() if value}


def tool_call(id: str, name: str, arguments: str) -> JsonObject:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def put_result(messages: list[JsonObject], result: JsonObject) -> None:
    """Inserts it as a client would: over the same id, or else after the reply's other results."""
    owner = _owner(messages, result["toolCallId"])
    at = len(messages) if owner is None else owner + 1
    while at < len(messages) and messages[at]["role"] == "tool":
        if messages[at]["id"] == result["id"]:
            messages[at] = result
            return
        at += 1
    messages.insert(at, result)


def _owner(messages: Sequence[JsonObject], call: str) -> int | None:
    for at in reversed(range(len(messages))):
        if any(each["id"] == call for each in messages[at].get("toolCalls", ())):
            return at
    return None


def _call(use: ToolUse) -> JsonObject:
    return tool_call(use.call, use.tool, use.unparsed or msgspec.json.encode(use.arguments).decode())


def _content(blocks: Sequence[Content]) -> str | list[JsonObject]:
    if len(blocks) <= 1 and all(type(each) is Text for each in blocks):
        return text_of(blocks)
    return list(map(_part, blocks))


def _part(block: Content) -> JsonObject:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    source = {"type": "url", "value": block.url}
    if block.data:
        source = {
            "type": "data",
            "value": base64.b64encode(block.data).decode(),
            "mimeType": block.media_type,
        }
    if not isinstance(block, File):
        return {"type": "image", "source": source}
    named = {"metadata": {"filename": block.name}} if block.name else {}
    return {"type": "document", "source": source | {"mimeType": block.media_type}, **named}
