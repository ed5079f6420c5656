"""What a model is asked: instructions, history and tools."""

from collections.abc import Sequence

from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import Message, Value


class ModelRequest(Value, frozen=True):
    """One request, in no provider's form. Every call in `messages` has its result in the next message.

    `model` is the name of the model that it goes to.
    """

    messages: Sequence[Message]
    instructions: str = ""
    tools: tuple[ToolSpec, ...] = ()
    temperature: float | None = None
    max_output_tokens: int | None = None
    reasoning_effort: str | None = None
    model: str = ""
