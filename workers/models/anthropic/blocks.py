"""The content blocks of a Messages stream, each built from its start event and its deltas."""

from abc import ABC, abstractmethod
from typing import Any

from wakeline.kernel.types.json_values import storable
from wakeline.kernel.types.messages import Block, JsonObject, Native, Text, Thinking
from wakeline.workers.models.base import Emit
from wakeline.workers.models.wire.assembly import ReplySize, StreamedText, tool_use
from wakeline.workers.models.wire.lenient_json import argument_text, as_objects, as_text, decode_arguments


class OpenBlock(ABC):
    def __init__(self, start: JsonObject, size: ReplySize) -> None:
        self._start = start
        self._size = size

    @abstractmethod
    def add(self, delta: JsonObject) -> None: ...

    @abstractmethod
    def finish(self, *, cut_off: bool) -> Block | None:
        """`cut_off` says that the reply may have stopped inside this block."""

    def _piece(self, value: Any) -> list[str]:
        self._size.add(len(as_text(value)))
        return [value] if as_text(value) else []


class TextBlock(OpenBlock):
    def __init__(self, start: JsonObject, size: ReplySize, emit: Emit) -> None:
        super().__init__(start, size)
        self.stream = StreamedText("text", emit, size)
        self._citations = as_objects(start.get("citations"))

    def add(self, delta: JsonObject) -> None:
        self.stream.add(as_text(delta.get("text")))
        for citation in as_objects([delta.get("citation")]):
            self._size.add_value(citation)
            self._citations.append(citation)

    def finish(self, *, cut_off: bool) -> Block | None:
        text = self.stream.finish()
        native = {"citations": storable(self._citations)} if self._citations else None
        return Text(text, native) if text else None


class ThinkingBlock(OpenBlock):
    def __init__(self, start: JsonObject, size: ReplySize, emit: Emit) -> None:
        super().__init__(start, size)
        self.stream = StreamedText("thinking", emit, size)
        self._signature: list[str] = []

    def add(self, delta: JsonObject) -> None:
        self.stream.add(as_text(delta.get("thinking")))
        self._signature += self._piece(delta.get("signature"))

    def finish(self, *, cut_off: bool) -> Block | None:
        text, signature = self.stream.finish(), "".join(self._signature)
        if not text and not signature:
            return None
        # Anthropic refuses thinking that was cut off before its signature. Other servers never sign theirs.
        return Thinking(text, None if cut_off and not signature else storable({"signature": signature}))


class InputBlock(OpenBlock):
    """Any other block: a call of one of our tools, or something that only the server understands."""

    def __init__(self, start: JsonObject, size: ReplySize) -> None:
        super().__init__(start, size)
        self._input: list[str] = []
        self._late_fields: JsonObject = {}

    def add(self, delta: JsonObject) -> None:
        if "partial_json" in delta:
            self._input += self._piece(delta["partial_json"])
        elif delta.get("type") == f"{self._start.get('type')}_delta":
            # Such as the summary in a compaction block, which comes whole.
            self._size.add_value(delta)
            self._late_fields |= {name: value for name, value in delta.items() if name != "type"}

    def finish(self, *, cut_off: bool) -> Block | None:
        fields, written = self._start | self._late_fields, "".join(self._input)
        kind, name = as_text(fields.get("type")), as_text(fields.get("name"))
        if kind == "tool_use":
            # A direct caller is the default, so it is not worth storing.
            native = {
                key: value
                for key, value in fields.items()
                if key not in ("type", "id", "name", "input") and value not in (None, {"type": "direct"})
            }
            arguments = written or argument_text(fields.get("input"))
            return tool_use(name, as_text(fields.get("id")), arguments, native) if name.strip() else None
        if kind == "redacted_thinking":
            return Thinking("", storable(fields))
        if written:
            fields["input"] = decode_arguments(written)
            if fields["input"] is None:
                return None
        return Native(storable(fields)) if kind else None
