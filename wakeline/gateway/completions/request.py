"""Parses a request: its new message, its history, and the options that an agent can honour."""

import hashlib
from typing import Any, Literal

import msgspec

from wakeline.client.supplied_history import counted, messages_from
from wakeline.gateway.errors import bad_request
from wakeline.kernel.admission import checks
from wakeline.kernel.types import profiles
from wakeline.kernel.types.definition import Definition
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, JsonObject, Text, ToolResult

# An answer would look right without these, and be wrong. Each has the values that ask for nothing.
_UNSUPPORTED: dict[str, tuple[tuple[Any, ...], str]] = {
    "n": ((1,), "An agent gives one answer"),
    "stop": (("", []), "An agent's answer is not cut at a stop sequence"),
    "logprobs": ((False,), "An agent's answer has no log probabilities"),
    "logit_bias": (({},), "An agent takes no bias for tokens"),
    "modalities": ((["text"],), "An agent answers in text"),
    "audio": ((), "An agent answers in text"),
    "functions": (([],), "Its place is taken by `tools`"),
    "function_call": (("none", "auto"), "Its place is taken by `tool_choice`"),
    "web_search_options": ((), "An agent searches with tools of its own"),
    "moderation": ((), "An agent checks content with hooks of its own"),
    "tool_choice": (("none", "auto"), "An agent cannot be made to call a tool"),
}
_ROLES = ("user", "assistant", "tool")
_INSTRUCTING_ROLES = ("system", "developer")


class DeclaredFunction(msgspec.Struct):
    name: str
    description: str | None = None
    parameters: JsonObject | None = None


class DeclaredTool(msgspec.Struct):
    type: Literal["function"]
    function: DeclaredFunction


class StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class ResponseSchema(msgspec.Struct):
    schema: JsonObject | None = None


class ResponseFormat(msgspec.Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: ResponseSchema | None = None


class CompletionRequest(msgspec.Struct):
    """The fields of OpenAI's request that have an effect. `model` is an agent's name."""

    model: str
    messages: list[JsonObject]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: list[DeclaredTool] | None = None
    tool_choice: Literal["none", "auto"] | None = None
    parallel_tool_calls: bool | None = None
    response_format: ResponseFormat | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    reasoning_effort: str | None = None
    store: bool | None = None


class Request:
    """What is new are the tool `results` at the end of the list, and the user's last message, `blocks`.

    `mark` is the same for each copy of the request. Only OpenAI's SDKs say whether a copy is the first.
    """

    def __init__(self, given: JsonObject, key: str | None, retries: str | None, limits: Limits) -> None:
        self.body = body = _checked(given, limits)
        self.key, self.is_first_try = key, retries == "0"
        self.is_retry = (retries or "").isdecimal() and not self.is_first_try
        if self.key is None:
            content = {name: each for name, each in given.items() if name not in ("stream", "stream_options")}
            self.mark = hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()
        else:
            self.mark = hashlib.sha256(checks.check_name("Idempotency-Key", self.key).encode()).hexdigest()

        messages = body.messages
        said = [at for at, each in enumerate(messages) if each["role"] in _ROLES]
        if not said or messages[said[-1]]["role"] == "assistant":
            raise bad_request("`messages` must end with a message of the user's, or with a tool's result.")
        self._prompt_at = said.pop() if messages[said[-1]]["role"] == "user" else None
        new = [] if self._prompt_at is None else [self._prompt_at]
        while said and messages[said[-1]]["role"] == "tool":
            new.append(said.pop())
        # System messages stand in for the rest, so that an error has the message's own number.
        shown = set(new)
        only_new = [each if at in shown else {"role": "system"} for at, each in enumerate(messages)]
        parsed = [block for each in messages_from(only_new, limits) for block in each.blocks]
        self.results = {each.call: each.content or (Text(""),) for each in parsed if type(each) is ToolResult}
        self.blocks: tuple[Content, ...] = ()
        if self._prompt_at is not None:
            self.blocks = checks.blocks_of([each for each in parsed if isinstance(each, Content)], limits)
        replies = (messages[at] for at in reversed(said) if messages[at]["role"] == "assistant")
        self.last_reply = next(map(_text_of, replies), None)
        """The text of the last answer that the client has. None if it sends only what is new."""

    def history(self) -> list[JsonObject]:
        """All before the user's last message, less a greeting, which some providers refuse."""
        messages = self.body.messages[: self._prompt_at]
        first = next((at for at, each in enumerate(messages) if each["role"] == "user"), len(messages))
        if not (messages[first:] or self.blocks):
            raise bad_request("`messages` has no message of the user's. Send the whole conversation.")
        return [{"role": "system"}] * first + messages[first:]

    def client_tools(self) -> list[JsonObject]:
        tools = () if self.body.tool_choice == "none" else self.body.tools or ()
        declared = (msgspec.structs.asdict(each.function) for each in tools)
        return [{name: value for name, value in each.items() if value} for each in declared]

    def overrides(self, definition: Definition | None) -> JsonObject | None:
        """None for an agent that takes none, such as a workflow: chat apps send them to every model."""
        if definition and not profiles.satisfies("overrides", definition.profile.overrides, profiles.ANY):
            return None
        body = self.body
        most = body.max_tokens if body.max_completion_tokens is None else body.max_completion_tokens
        given = {
            "temperature": body.temperature,
            "max_output_tokens": most,
            "reasoning_effort": body.reasoning_effort,
        }
        return {name: value for name, value in given.items() if value is not None} or None

    @property
    def wants_json(self) -> bool:
        return bool(self.body.response_format and self.body.response_format.type != "text")

    def check_format(self, output_schema: JsonObject | None) -> None:
        """An agent's own `output` decides the form of its answer. The request can only agree with it."""
        if not (self.wants_json and (wanted := self.body.response_format)):
            return
        agent = f"Agent {self.body.model!r}"
        if output_schema is None:
            raise bad_request(
                f"{agent} answers in free text. Leave out `response_format`, or give the agent an `output`."
            )
        required = ((wanted.json_schema and wanted.json_schema.schema) or {}).get("required")
        fields = output_schema.get("properties")
        for name in required if fields and isinstance(required, list) else ():
            if not (isinstance(name, str) and name in (fields or ())):
                raise bad_request(
                    f"{agent} has no field {checks.quoted(name)} in its `output`, "
                    "and `response_format` requires one. Ask for the agent's own type."
                )


def _checked(given: JsonObject, limits: Limits) -> CompletionRequest:
    for name, (harmless, reason) in _UNSUPPORTED.items():
        if given.get(name) not in (None, *harmless):
            raise bad_request(f"This `{name}` is not supported. {reason}, so leave it out.")
    if isinstance(given.get("messages"), list):
        counted(given["messages"], limits)
    if isinstance(given.get("tools"), list):
        checks.check_count("`tools`", len(given["tools"]), "entries", limits)
    try:
        body = msgspec.convert(given, CompletionRequest)
    except msgspec.ValidationError as error:
        raise bad_request(f"The body is not a chat completion request: {str(error)[:300]}.") from None
    for number, each in enumerate(body.messages, 1):
        if each.get("role") not in (roles := (*_INSTRUCTING_ROLES, *_ROLES)):
            raise bad_request(f"Message {number} needs a `role` that is one of: {', '.join(roles)}.")
    return body


def _text_of(reply: JsonObject) -> str:
    content = reply.get("content") or reply.get("refusal")
    parts = content if isinstance(content, list) else [content]
    texts = (each.get("text") or each.get("refusal") if isinstance(each, dict) else each for each in parts)
    return "".join(each for each in texts if isinstance(each, str))
