"""The parts that the stream parsers build a reply from."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from wakeline.kernel.types.json_values import storable, storable_text
from wakeline.kernel.types.messages import Block, JsonObject, StopReason, ToolUse
from wakeline.workers.models.base import Emit, ModelFailure
from wakeline.workers.models.wire.classify import stream_failure
from wakeline.workers.models.wire.lenient_json import as_text, decode_arguments, decode_json, encode_json

MAX_REPLY_CHARS = 8 * 2**20
# Charged for each block or call, so that a flood of empty ones is bounded too.
PART_OVERHEAD_CHARS = 256
MAX_LABEL_CHARS = 256


class ReplySize:
    """Counts the characters that a parser keeps, and fails the attempt above `MAX_REPLY_CHARS`."""

    def __init__(self, advice: str = "set `max_output_tokens`") -> None:
        self.chars = 0
        self._advice = advice

    def add(self, chars: int) -> None:
        self.chars += chars
        if self.chars > MAX_REPLY_CHARS:
            raise ModelFailure("limit", f"the reply is over {MAX_REPLY_CHARS:,} characters; {self._advice}")

    def add_value(self, value: Any) -> None:
        self.add(len(encode_json(value)))


class StreamedText:
    """Text that arrives in pieces. The pieces that it emits always add up to what it keeps."""

    def __init__(self, kind: Literal["text", "thinking"], emit: Emit, size: ReplySize) -> None:
        self._kind: Literal["text", "thinking"] = kind
        self._emit = emit
        self._size = size
        self._pieces: list[str] = []
        self._half_pair = ""

    def add(self, piece: str) -> None:
        if not piece:
            return
        self._size.add(len(piece))
        piece, self._half_pair = self._half_pair + piece, ""
        if "\ud800" <= piece[-1] <= "\udbff":
            piece, self._half_pair = piece[:-1], piece[-1]
        self._keep(piece)

    def finish(self) -> str:
        self._keep(self._half_pair)
        self._half_pair = ""
        return "".join(self._pieces)

    def _keep(self, piece: str) -> None:
        if piece:
            self._pieces.append(storable_text(piece))
            self._emit(self._kind, self._pieces[-1])


def event_object(event: str, data: str) -> JsonObject:
    """The JSON object that an event carries. A proxy's keep-alive gives an empty one."""
    value = decode_json(data)
    if isinstance(value, dict):
        return value
    if event == "error":
        raise stream_failure(data if value is None else value)
    if event == "message" and data.strip():
        raise ModelFailure("provider_stream", "the stream held an event that is not a JSON object")
    return {}


def label(value: Any) -> str:
    """A model name or a response id, truncated and made safe to store."""
    return storable_text(as_text(value)[:MAX_LABEL_CHARS])


def tool_use(name: str, provider_id: str, arguments: str, native: JsonObject) -> ToolUse:
    parsed = decode_arguments(arguments)
    return ToolUse(
        storable_text(name),
        parsed or {},
        provider_id=storable_text(provider_id),
        unparsed=storable_text(arguments) if parsed is None else None,
        native=storable(native) or None,
    )


def calls_in_order(blocks: Sequence[tuple[int | None, Block]]) -> tuple[Block, ...]:
    """Sort the tool calls by index, since they may be streamed out of order. Other blocks stay in place."""
    calls = iter(sorted((each for each in blocks if type(each[1]) is ToolUse), key=lambda each: each[0] or 0))
    return tuple(next(calls)[1] if type(block) is ToolUse else block for _, block in blocks)


def stop_reason(
    reason: str, known: Mapping[str, StopReason], *, ended: bool, blocks: Sequence[Block]
) -> StopReason:
    if not reason and not ended:
        raise ModelFailure("provider_stream", "the stream ended before the reply was finished")
    if reason and reason not in known:
        raise ModelFailure(
            "provider_stream", f"the reply ended with the finish reason {reason!r}", is_fault=True
        )
    stop = known.get(reason, "stop")
    # Servers say "stop" after calls and "tool_calls" after none, so the blocks decide.
    if stop in ("stop", "pause") and any(isinstance(block, ToolUse) for block in blocks):
        return "tool_calls"
    return stop
