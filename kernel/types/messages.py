"""Messages and the blocks that they are made of, in a form that belongs to no provider."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self, TypeAlias

import msgspec

Role: TypeAlias = Literal["user", "assistant", "tool"]
Outcome: TypeAlias = Literal["ok", "error", "unknown"]
StopReason: TypeAlias = Literal["stop", "tool_calls", "pause", "length", "content_filter", "cancelled"]
JsonObject: TypeAlias = dict[str, Any]


class Value(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """An immutable record. It cannot form a reference cycle, so the garbage collector does not track it."""

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return msgspec.structs.replace(self, **changes)


class Text(Value, frozen=True, tag="text"):
    """Plain text. `native`, here and on other blocks, is data that the block's provider needs sent back."""

    text: str
    """The words."""
    native: JsonObject | None = None


class Image(Value, frozen=True, tag="image"):
    """A picture: either `data` (base64 in JSON) with its `media_type`, or a `url`."""

    data: bytes | None = None
    media_type: str | None = None
    url: str | None = None

    def __post_init__(self) -> None:
        if bool(self.data) == bool(self.url) or (self.data and not self.media_type):
            raise ValueError("an image needs either `data` with a `media_type`, or a `url`")


class File(Value, frozen=True, tag="file"):
    """A document, such as a PDF: its `media_type`, and either `data` (base64 in JSON) or a `url`."""

    data: bytes | None = None
    media_type: str = ""
    name: str = ""
    """The file name that the model and viewers are shown."""
    url: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes | bytearray | memoryview | None):
            raise TypeError("a file's `data` is bytes: read a path with `read_bytes()`, and encode a string")
        if bool(self.data) == bool(self.url) or not self.media_type:
            raise ValueError("a file needs a `media_type`, and either `data` that is not empty or a `url`")


class StoredFile(Value, frozen=True):
    """Content that a session keeps in the archive. `name` is a hash of it, and `size` is in bytes."""

    name: str
    size: int
    media_type: str


class Thinking(Value, frozen=True, tag="thinking"):
    """A model's reasoning. `text` is empty when the provider hides it."""

    text: str
    native: JsonObject | None = None
    """What the provider needs sent back, such as a signature."""


class ToolUse(Value, frozen=True, tag="tool_use"):
    """A model's call of a tool.

    `call` is the kernel's id, given when the reply is logged; `provider_id` is the provider's own.
    `unparsed` holds the arguments as written when they were not a JSON object.
    """

    tool: str
    """The tool's name."""
    arguments: JsonObject = {}
    """The arguments, by name."""
    call: str = ""
    provider_id: str = ""
    unparsed: str | None = None
    native: JsonObject | None = None
    """What the provider needs sent back."""


class ToolResult(Value, frozen=True, tag="tool_result"):
    """The answer to one call."""

    call: str
    """The call's id."""
    content: tuple[Text | Image | File, ...]
    """What the model reads."""
    outcome: Outcome = "ok"
    """`unknown` means that the call may or may not have taken effect."""

    @property
    def text(self) -> str:
        """The text blocks of the content, joined."""
        return text_of(self.content)


class Native(Value, frozen=True, tag="native"):
    """A block that only its provider understands, such as a call of a server-side tool."""

    native: JsonObject
    """The block in the provider's own form."""


class Artifact(Value, frozen=True, tag="artifact"):
    """Something other than words that a remote agent made: JSON `value`, file `data`, or a `url`."""

    name: str = ""
    """The remote agent's name for it."""
    media_type: str | None = None
    """The kind of content, if the remote agent named one."""
    value: Any = None
    data: bytes | None = None
    url: str | None = None


Media: TypeAlias = Image | File
Content: TypeAlias = Text | Image | File
Block: TypeAlias = Text | Image | File | Thinking | ToolUse | ToolResult | Native | Artifact


class Message(Value, frozen=True):
    """One message. A `tool` message holds the results of all calls of the reply before it, in call order.

    `provider` names who may be sent the blocks' `native` parts. `incomplete` marks a reply that was
    cancelled or cut off.
    """

    role: Role
    """Who it is from."""
    blocks: tuple[Block, ...]
    """Its content, in order."""
    provider: str = ""
    incomplete: bool = False

    @property
    def text(self) -> str:
        """The message's words; for a `tool` message, those of its results, a line each."""
        if self.role == "tool":
            return "\n".join(block.text for block in self.blocks if isinstance(block, ToolResult))
        return text_of(self.blocks)


class Usage(Value, frozen=True):
    """Token counts. `input_tokens` includes both cache counts; `output_tokens` includes reasoning.

    `estimated`: some counts are guessed, since the provider reported none. `usd` is the cost of the calls
    whose model has a known price.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The input tokens that were read from the provider's cache."""
    cache_write_tokens: int = 0
    """The input tokens that were written to that cache."""
    estimated: bool = False
    usd: float | None = None

    @property
    def total_tokens(self) -> int:
        """Input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.estimated or other.estimated,
            self.usd if other.usd is None else round((self.usd or 0) + other.usd, 12),
        )


class Reply(Value, frozen=True):
    """A model's whole answer to one request.

    Attributes:
        blocks: Its `Text`, `Thinking`, `ToolUse` and other blocks, in order.
        stop_reason: Why the model stopped.
        provider: The protocol and host that may be sent the blocks' `native` parts again.
        model: The provider's name for the model that answered.
        response_id: The provider's id for the response.
        usage: The tokens used, or None if the provider reported none.
        text: The text blocks, joined.
    """

    blocks: tuple[Block, ...]
    stop_reason: StopReason = "stop"
    provider: str = ""
    model: str = ""
    response_id: str = ""
    usage: Usage | None = None

    @property
    def text(self) -> str:
        return text_of(self.blocks)


def text_of(blocks: Sequence[Block]) -> str:
    if len(blocks) == 1:
        return blocks[0].text if type(blocks[0]) is Text else ""
    return "".join([block.text for block in blocks if type(block) is Text])


def artifacts_of(blocks: Iterable[Block]) -> tuple[Artifact | Image, ...]:
    return tuple([block for block in blocks if isinstance(block, Artifact | Image)])


def thinking_of(blocks: Iterable[Block]) -> str:
    return "".join([block.text for block in blocks if type(block) is Thinking])
