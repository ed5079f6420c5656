"""A session's log, folded into the messages of an AG-UI thread. Their ids are the same at every gateway.

A reply's id has a hash of all the messages before it. So the log's last turn is enough to tell whether a
client's earlier messages are the thread's.
"""

import base64
import hashlib
from collections.abc import Mapping, Sequence

import msgspec

from wakeline.gateway.chat.message_ids import MessageIds, stem_of
from wakeline.gateway.chat.reading import Reading, is_prompt
from wakeline.gateway.chat.state import ChatState, ask_id
from wakeline.kernel.log import events
from wakeline.kernel.state.conversation import blocked_result
from wakeline.kernel.types.messages import Content, File, JsonObject, Text, ToolUse, text_of, thinking_of

IDS = MessageIds("ag-ui")
_DIGEST_LENGTH = 64


class Thread(ChatState):
    """`messages` are in the protocol's JSON form. Each is replaced when it changes, and never edited.

    `result_ids` are the client's own ids for results, by call.
    """

    def __init__(self, session: str, result_ids: Mapping[str, str]) -> None:
        super().__init__()
        self.result_ids = result_ids
        self.asked: set[str] = set()
        self.known: set[str] = set()
        """The ids of users' messages. Those that a rewind has left stay, so that a resend is nothing new."""
        self._stem, self._prompt_seq, self._keeps_outlines = stem_of(session), 0, False
        self.start_from([])

    def start_from(self, messages: Sequence[JsonObject]) -> None:
        self.messages = list(map(self._kept, messages))
        self._hash, self._hashed = hashlib.sha256(), 0
        self._next_hash: hashlib._Hash | None = None

    def keep_outlines(self) -> None:
        """From now on `messages` are outlines, so a stream that lasts does not hold the thread's text."""
        self._keeps_outlines = True
        self.messages = list(map(outline, self.messages))

    def next_id(self, role: str) -> str:
        """The id of the next reply, or of its reasoning. A failed attempt's id is used again."""
        return f"{role}-{self._stem}-{self._prompt_seq}-{self._hash_of_all().hexdigest()[:12]}"

    def see(self, event: events.Event) -> JsonObject | None:
        """Returns the user, assistant or tool message that the event adds."""
        is_step = getattr(event, "call", None) in self.steps
        self.apply(event)
        if event.branch or is_step:
            return None
        match event:
            case events.UserMessage() if is_prompt(event):
                self._prompt_seq = event.seq
                return self._add(user_message(IDS.id_of(event), event.blocks))
            case events.AssistantMessage():
                return self._add_reply(event)
            case events.ToolExecuted():
                return self._add_result(event.call, event.content)
            case events.ToolBlocked():
                return self._add_result(event.call, blocked_result(event).content)
            case events.ApprovalDecided(decision="approve", arguments=dict(arguments)):
                self._edit(event.call, arguments)
        return None

    def _hash_of_all(self) -> "hashlib._Hash":
        if self._next_hash is None:
            self._next_hash = self._hash.copy()
            for each in map(outline, self.messages[self._hashed :]):
                # A client has its own id for a result that it gave.
                fields = each | {"id": ""} if each["role"] == "tool" else each
                self._next_hash.update(msgspec.json.encode(fields, order="sorted"))
        return self._next_hash

    def _kept(self, message: JsonObject) -> JsonObject:
        self._next_hash = None
        return outline(message) if self._keeps_outlines else message

    def _add(self, message: JsonObject) -> JsonObject:
        self.messages.append(self._kept(message))
        return message

    def _add_reply(self, reply: events.AssistantMessage) -> JsonObject | None:
        id, reasoning_id = self.next_id("assistant"), self.next_id("reasoning")
        # What came before a reply does not change any more.
        self._hash, self._hashed = self._hash_of_all(), len(self.messages)
        if thinking := thinking_of(reply.blocks):
            self._add({"id": reasoning_id, "role": "reasoning", "content": thinking})
        text, calls = text_of(reply.blocks), [_call(each) for each in reply.blocks if type(each) is ToolUse]
        return self._add(assistant_message(id, text, self.agent, calls)) if text or calls else None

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


def thread_of(
    session: str, reading: Reading, result_ids: Mapping[str, str], earlier: Sequence[JsonObject] = ()
) -> Thread:
    """`earlier` are the messages before the reading's first."""
    thread = Thread(session, result_ids)
    thread.start_from(earlier)
    for event in reading.standing:
        thread.see(event)
    thread.seq = reading.seq
    thread.known = {each["id"] for each in earlier} | set(map(IDS.id_of, filter(is_prompt, reading.events)))
    thread.asked = {ask_id(each) for each in reading.events if type(each) is events.ApprovalRequested}
    return thread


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
