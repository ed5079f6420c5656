"""OpenAI's objects. A field that an object does not have is left out of its JSON."""

from typing import Literal, TypeAlias

import msgspec

from wakeline.kernel.log.events import Wait
from wakeline.kernel.types.messages import Usage

FinishReason: TypeAlias = Literal["stop", "length", "content_filter", "tool_calls"]


class CalledFunction(msgspec.Struct):
    name: str
    arguments: str


class ToolCall(msgspec.Struct, omit_defaults=True):
    """Only a chunk's call has an `index`."""

    id: str
    type: Literal["function"]
    function: CalledFunction
    index: int | None = None


class MessageDelta(msgspec.Struct, omit_defaults=True):
    role: Literal["assistant"] | None = None
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None


class CompletionMessage(msgspec.Struct, omit_defaults=True):
    """`reasoning_content` is not OpenAI's own, but is where chat apps look for a model's thinking."""

    role: Literal["assistant"]
    content: str | None
    refusal: str | None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None


class PromptTokens(msgspec.Struct):
    cached_tokens: int


class CompletionUsage(msgspec.Struct):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptTokens


class Choice(msgspec.Struct):
    index: int
    message: CompletionMessage
    finish_reason: FinishReason
    logprobs: None = None


class ChunkChoice(msgspec.Struct):
    index: int
    delta: MessageDelta
    finish_reason: FinishReason | None
    logprobs: None = None


class Completion(msgspec.Struct, omit_defaults=True):
    """`waiting_for` is Wakeline's own. It is there if the run is parked."""

    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[Choice]
    usage: CompletionUsage
    waiting_for: tuple[Wait, ...] = ()


class Chunk(msgspec.Struct, omit_defaults=True):
    id: str
    object: Literal["chat.completion.chunk"]
    created: int
    model: str
    choices: list[ChunkChoice]
    usage: CompletionUsage | msgspec.UnsetType | None = msgspec.UNSET
    waiting_for: tuple[Wait, ...] = ()


class Model(msgspec.Struct):
    id: str
    created: int
    object: Literal["model"] = "model"
    owned_by: str = "wakeline"


class Models(msgspec.Struct):
    data: list[Model]
    object: Literal["list"] = "list"


def usage_of(usage: Usage) -> CompletionUsage:
    cached = PromptTokens(usage.cached_tokens)
    return CompletionUsage(usage.input_tokens, usage.output_tokens, usage.total_tokens, cached)
