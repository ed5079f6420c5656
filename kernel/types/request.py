"""What a model is asked: instructions, history and tools."""

from collections.abc import Sequence

from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import Message, Value


class ModelRequest(Value, frozen=True):
    """One request to a model, in a form that belongs to no provider.

    Attributes:
        messages: The conversation. The results of a reply's calls are all in the next message, whose role is
            `tool`.
        instructions: The system prompt.
        tools: The tools that the model may call.
        temperature: The sampling temperature, or None for the provider's default.
        max_output_tokens: The most tokens in the reply, or None for the model's default.
        reasoning_effort: How much the model should reason, or None for its default.
        model: The name of the model that the request goes to.
    """

    messages: Sequence[Message]
    instructions: str = ""
    tools: tuple[ToolSpec, ...] = ()
    temperature: float | None = None
    max_output_tokens: int | None = None
    reasoning_effort: str | None = None
    model: str = ""
