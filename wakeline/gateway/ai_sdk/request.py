"""Parses the body that the SDK's transport posts. Only what the log lacks is taken from it."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from wakeline.gateway.ai_sdk.answer import IDS
from wakeline.gateway.chat.attachments import attachment
from wakeline.gateway.chat.intake import NO_RESULT, check_new_messages
from wakeline.gateway.chat.reading import Reading, is_prompt
from wakeline.gateway.chat.state import ChatState, ask_id
from wakeline.gateway.errors import bad_request
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.checks import quoted
from wakeline.kernel.types import files
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Block, Content, JsonObject, Message, Text, ToolResult, ToolUse


class _Approval(msgspec.Struct, omit_defaults=True):
    id: str
    approved: bool | None = None
    reason: str | None = None


class _Part(msgspec.Struct, rename="camel", omit_defaults=True):
    """The fields of all kinds of part that the gateway reads."""

    type: str
    id: str | None = None
    state: str | None = None
    text: str | None = None
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str = ""
    tool_name: str = ""
    input: Any = None
    output: Any = None
    error_text: str | None = None
    approval: _Approval | None = None
    preliminary: bool | None = None
    provider_executed: bool | None = None
    provider_metadata: Any = None
    data: Any = None

    def __post_init__(self) -> None:
        if self.type in ("text", "reasoning") and self.text is None:
            raise ValueError(f"A part of the type `{self.type}` needs `text`")


class UIMessage(msgspec.Struct):
    id: str
    role: Literal["system", "user", "assistant"]
    parts: list[_Part]


class Body(msgspec.Struct, rename="camel"):
    """`message` may stand for a list of one, as in the SDK's guides. Other fields go to the run's context."""

    id: str
    messages: list[UIMessage] = []
    message: UIMessage | None = None
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None
    tools: list[JsonObject] = []


class Request:
    def __init__(self, body: JsonObject, limits: Limits) -> None:
        try:
            self.body = msgspec.convert(body, Body)
        except msgspec.ValidationError as error:
            raise bad_request(
                f"The body is not what the AI SDK's transport sends: {str(error)[:300]}."
            ) from None
        given = [*self.body.messages, *filter(None, [self.body.message])]
        self.messages = [each for each in given if each.role != "system"]
        if not self.messages:
            raise bad_request("`messages` has none of the user's or the assistant's. Send the new message.")
        self.regenerates = self.body.trigger == "regenerate-message"
        self.extras = {name: each for name, each in body.items() if name not in Body.__struct_encode_fields__}
        self._limits = limits
        answered = [at for at, each in enumerate(self.messages, 1) if each.role == "assistant"]
        self._first_unanswered = max(answered, default=0)

    @property
    def context(self) -> JsonObject | None:
        """Nested under `ai_sdk`, since a backend with the full token may forward them from a browser."""
        return {"ai_sdk": self.extras} if self.extras else None

    @property
    def continued(self) -> UIMessage | None:
        """The assistant's message that the client will add the response to."""
        named = next((each for each in self.messages if each.id == self.body.message_id), self.messages[-1])
        return named if named.role == "assistant" and not self.regenerates else None

    def new_messages(self, reading: Reading) -> dict[str, tuple[Content, ...]]:
        """By id: the user's messages after the last that was answered, or that the log has."""
        known = set(map(IDS.id_of, filter(is_prompt, reading.events)))
        last = self.messages[self._first_unanswered :]
        new = last[max((at for at, each in enumerate(last, 1) if each.id in known), default=0) :]
        check_new_messages(IDS, [each.id for each in new])
        return {each.id: self.blocks_of(each) for each in new}

    def blocks_of(self, message: UIMessage) -> tuple[Content, ...]:
        return checks.blocks_of(_content(message, message.parts), self._limits)

    def history(self) -> tuple[list[Message], list[str]]:
        """To create a new chat with: the messages up to the last reply, and the keys of the user's."""
        earlier = self.messages[: self._first_unanswered]
        found: list[Message] = []
        for each in earlier:
            found += (
                _replies(each) if each.role == "assistant" else [Message("user", _content(each, each.parts))]
            )
        return found, [IDS.key(each.id) for each in earlier if each.role == "user"]

    def decisions(self, state: ChatState, *, goes_on: bool) -> dict[str, JsonObject]:
        """Decisions for the waiting calls. `goes_on`: a new message came, which only approvals hold up."""
        found: dict[str, JsonObject] = {}
        for part in (
            part for each in self.messages for part in each.parts if part.tool_call_id in state.asks
        ):
            ask, said = state.asks[part.tool_call_id], part.approval
            if ask.kind == "approval":
                if said and said.id == ask_id(ask) and said.approved is not None:
                    denial = {"decision": "deny", "reason": said.reason}
                    found[ask.call] = {"decision": "approve"} if said.approved else denial
            elif part.provider_executed:
                continue  # The page has not been asked yet.
            elif part.state == "output-available":
                found[ask.call] = {"decision": "answer", "result": part.output}
            elif part.state == "output-error" or goes_on:
                found[ask.call] = {"decision": "deny", "reason": part.error_text or NO_RESULT}
        return found


def _content(message: UIMessage, parts: list[_Part]) -> tuple[Content, ...]:
    """Other parts, such as the page's own `data-` ones, are for no model."""
    try:
        return tuple(_block(each) for each in parts if each.type in ("text", "file"))
    except ValueError as error:
        raise checks.invalid(f"Message {quoted(message.id)} cannot be read: {error}.") from None


def _block(part: _Part) -> Content:
    if part.text is not None:
        return Text(part.text)
    # The SDK allows `image` and `image/*` where the subtype is not known.
    kind, _, subtype = files.bare(part.media_type).partition("/")
    media_type = None if subtype in ("", "*") else part.media_type
    return attachment(part.url, media_type, part.filename or "", is_image=kind == "image")


def _replies(message: UIMessage) -> Iterator[Message]:
    """Each step is one reply, and the results of its calls."""
    steps: list[list[_Part]] = [[]]
    for part in message.parts:
        steps += [[]] if part.type == "step-start" else []
        steps[-1].append(part)
    for step in steps:
        calls = [each for each in step if each.tool_call_id]
        blocks: tuple[Block, ...] = (*_content(message, step), *map(_use, calls))
        if blocks:
            yield Message("assistant", blocks)
        if results := tuple(_result(each) for each in calls if (each.state or "").startswith("output-")):
            yield Message("tool", results)


def _use(part: _Part) -> ToolUse:
    arguments = part.input if isinstance(part.input, dict) else {}
    return ToolUse(part.tool_name or part.type.removeprefix("tool-"), arguments, part.tool_call_id)


def _result(part: _Part) -> ToolResult:
    if part.state != "output-available":
        return ToolResult(part.tool_call_id, (Text(part.error_text or "The call was denied."),), "error")
    text = part.output if isinstance(part.output, str) else msgspec.json.encode(part.output).decode()
    return ToolResult(part.tool_call_id, (Text(text),))
