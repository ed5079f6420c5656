"""Parses a `RunAgentInput`. The log is the truth, so only messages that it lacks are taken from it."""

import msgspec
import pydantic
from ag_ui import core

from wakeline.client.supplied_history import counted
from wakeline.gateway.agui.markers import split_off
from wakeline.gateway.agui.thread import IDS, Thread, assistant_message, tool_call
from wakeline.gateway.chat.attachments import attachment
from wakeline.gateway.chat.intake import NO_RESULT, check_new_messages
from wakeline.gateway.chat.state import ask_id, is_front_end_call
from wakeline.gateway.errors import Rejected, bad_request
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.checks import quoted
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, JsonObject, Message, Text, ToolResult

_SHARED_ROLES = ("user", "assistant", "tool", "reasoning")


class _Approval(msgspec.Struct, rename="camel"):
    approved: bool
    edited_args: JsonObject | None = None
    reason: str | None = None


class Request:
    """`own` are the client's system messages. They stay in its list, and reach no model."""

    def __init__(self, body: JsonObject, limits: Limits) -> None:
        self._limits = limits
        for field in ("messages", "tools", "context", "resume"):
            if not isinstance(listed := body.get(field), list):
                continue
            if field == "messages":
                counted(listed, limits)
            else:
                checks.check_count(f"`{field}`", len(listed), "entries", limits)
        try:
            self.input = core.RunAgentInput.model_validate(body)
        except pydantic.ValidationError as error:
            named = "; ".join(
                f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}" for each in error.errors()[:5]
            )
            raise bad_request(f"The body is not a RunAgentInput. {named[:500]}.") from None
        self.marker, self._props = split_off(self.input.forwarded_props)
        messages = self.input.messages
        self.own = [_held(each) for each in messages if each.role in ("system", "developer")]
        self.results = {each.tool_call_id: each for each in messages if isinstance(each, core.ToolMessage)}

    def held(self) -> list[JsonObject]:
        """The messages that the client has, reduced to the fields of `Thread.messages`."""
        return [_held(each) for each in self.input.messages if each.role in _SHARED_ROLES]

    def new_messages(self, thread: Thread) -> dict[str, tuple[Content, ...]]:
        """By id: the user's messages after the last that was answered, or that the log has."""
        new: dict[str, core.UserMessage] = {}
        for message in self.input.messages:
            if message.role == "assistant" or (message.role == "user" and message.id in thread.known):
                new = {}
            elif isinstance(message, core.UserMessage):
                new[message.id] = message
        check_new_messages(IDS, new)
        return {id: checks.blocks_of(_blocks(each), self._limits) for id, each in new.items()}

    def edited(self, id: str) -> tuple[str, tuple[Content, ...]]:
        """The message that is to replace this one: the one with its id, or else the user's last."""
        said = [each for each in self.input.messages if isinstance(each, core.UserMessage)]
        if not said:
            raise bad_request(f"`messages` lack the edit of {quoted(id)}. Add it.")
        message = next((each for each in said if each.id == id), said[-1])
        return message.id, checks.blocks_of(_blocks(message), self._limits)

    def history(self) -> tuple[list[Message | JsonObject], list[str]]:
        """To create a new thread with: the messages up to the last reply's results, and the user's keys."""
        messages = self.input.messages
        end = max((at for at, each in enumerate(messages) if each.role == "assistant"), default=0)
        found: list[Message | JsonObject] = []
        for at, each in enumerate(messages):
            if isinstance(each, core.AssistantMessage) and (each.content or each.tool_calls):
                found.append(each.model_dump(include={"role", "content", "tool_calls"}))
            elif isinstance(each, core.ToolMessage):
                result = ToolResult(each.tool_call_id, _blocks(each), "error" if each.error else "ok")
                found.append(Message("tool", (result,)))
            elif isinstance(each, core.UserMessage) and at < end:
                found.append(Message("user", _blocks(each)))
        return found, [IDS.key(each.id) for each in messages[:end] if each.role == "user"]

    def decisions(self, thread: Thread, *, goes_on: bool) -> dict[str, JsonObject]:
        """Decisions for the waiting calls. `goes_on`: there is a new message, which no call may block."""
        found: dict[str, JsonObject] = {}
        waiting = {ask_id(each): each for each in thread.asks.values()}
        for entry in self.input.resume or ():
            if entry.interrupt_id not in thread.asked:
                message = f"The thread has had no interrupt {quoted(entry.interrupt_id)}. Check `resume`."
                raise Rejected(404, "not_found", message)
            if ask := waiting.get(entry.interrupt_id):
                found.setdefault(ask.call, _decision(entry, is_approval=ask.kind == "approval"))
        replies = (each for each in self.input.messages if isinstance(each, core.AssistantMessage))
        seen = {call.id for each in replies for call in each.tool_calls or ()}
        for ask in filter(is_front_end_call, thread.asks.values()):
            result = self.results.get(ask.call)
            if result and not result.error:
                found[ask.call] = {"decision": "answer", "result": list(_blocks(result))}
            elif result or (goes_on and ask.call in seen):
                found[ask.call] = {"decision": "deny", "reason": result.error if result else NO_RESULT}
        return found

    def client_tools(self) -> list[JsonObject]:
        fields = {"name", "description", "parameters"}
        return [each.model_dump(include=fields) for each in self.input.tools or ()]

    def context(self) -> JsonObject | None:
        """Nested under `ag_ui`, since a backend with the full token may forward them from a browser."""
        return {"ag_ui": extras} if (extras := self.extras()) else None

    def extras(self) -> JsonObject:
        """`state`, `context` and `forwardedProps`, unless they are empty. Clients always send all three."""
        given = self.input
        context = list(map(_plain, given.context or ()))
        fields = {"state": given.state, "context": context, "forwardedProps": self._props}
        return {name: value for name, value in fields.items() if value not in (None, {}, [])}


def _plain(model: pydantic.BaseModel, *fields: str) -> JsonObject:
    return model.model_dump(by_alias=True, include=set(fields) or None)


def _held(message: core.Message) -> JsonObject:
    if not isinstance(message, core.AssistantMessage):
        return _plain(message, "id", "role", "content", "tool_call_id")
    calls = [
        tool_call(each.id, each.function.name, each.function.arguments) for each in message.tool_calls or ()
    ]
    return assistant_message(message.id, message.content, message.name, calls)


def _decision(entry: core.ResumeEntry, *, is_approval: bool) -> JsonObject:
    subject = f"The `payload` for {quoted(entry.interrupt_id)}"
    if entry.status == "cancelled":
        return {"decision": "deny"}
    if not is_approval:
        if entry.payload is None:
            raise bad_request(f"{subject} is missing. Give the answer, or the status `cancelled`.")
        return {"decision": "answer", "result": entry.payload}
    try:
        said = msgspec.convert(entry.payload, _Approval)
    except msgspec.ValidationError as error:
        raise bad_request(f'{subject} must be like {{"approved": true}}: {error}.') from None
    if said.approved:
        return {"decision": "approve", "arguments": said.edited_args}
    return {"decision": "deny", "reason": said.reason}


def _blocks(message: core.UserMessage | core.ToolMessage) -> tuple[Content, ...]:
    if isinstance(message.content, str):
        return (Text(message.content),)
    try:
        return tuple(map(_block, message.content)) or (Text(""),)
    except ValueError as error:
        raise checks.invalid(f"Message {quoted(message.id)} cannot be read: {error}.") from None


def _block(part: core.ContentPart) -> Content:
    if isinstance(part, core.TextPart):
        return Text(part.text)
    source = part.source
    if part.type not in ("image", "document") or source.type == "file":
        raise ValueError(
            f"it has {part.type} from a {source.type} source. Send text, or images and files by data or URL"
        )
    # The protocol has no field for a name.
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    url = source.value if source.type == "url" else f"data:;base64,{source.value}"
    return attachment(url, source.mime_type, name or "", is_image=part.type == "image")
