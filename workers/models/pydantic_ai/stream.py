"""Build a reply from Pydantic AI's stream events, and from the response that they add up to."""

from typing import Literal

from pydantic_ai import messages as ai

from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import Reply, StopReason
from wakeline.workers.models.base import Emit, ModelFailure
from wakeline.workers.models.pydantic_ai.parts import block_of
from wakeline.workers.models.wire.assembly import (
    PART_OVERHEAD_CHARS,
    ReplySize,
    StreamedText,
    label,
    stop_reason,
)
from wakeline.workers.models.wire.lenient_json import argument_text

_STOP_REASONS: dict[str, StopReason] = {
    "stop": "stop",
    "tool_call": "stop",
    "length": "length",
    "content_filter": "content_filter",
    "suspended": "pause",
}
_Kind = Literal["text", "thinking"]


class ReplyBuilder:
    def __init__(self, provider: str, emit: Emit) -> None:
        self._provider = provider
        self.size = ReplySize()
        self._streams: dict[_Kind, StreamedText] = {
            "text": StreamedText("text", emit, self.size),
            "thinking": StreamedText("thinking", emit, self.size),
        }

    def see(self, event: ai.ModelResponseStreamEvent) -> None:
        match event:
            case ai.PartStartEvent(part=part):
                self.size.add(PART_OVERHEAD_CHARS)
                if isinstance(part, ai.TextPart | ai.ThinkingPart):
                    self._streams[part.part_kind].add(part.content)
            case ai.PartDeltaEvent(delta=ai.TextPartDelta() | ai.ThinkingPartDelta() as delta):
                self._streams[delta.part_delta_kind].add(delta.content_delta or "")
            case ai.PartDeltaEvent(delta=ai.ToolCallPartDelta() as delta):
                self.size.add(len(argument_text(delta.args_delta)))

    def reply(self, response: ai.ModelResponse, *, is_whole: bool) -> Reply:
        words = {kind: self._part_texts(kind, response) for kind in self._streams}
        found = [
            block_of(
                part, words[part.part_kind].pop(0) if isinstance(part, ai.TextPart | ai.ThinkingPart) else ""
            )
            for part in response.parts
        ]
        blocks = tuple(block for block in found if block is not None)
        ReplySize().add_value(blocks)
        if not is_whole:
            raise ModelFailure("provider_stream", "the stream ended before the reply was finished")
        reason = "suspended" if response.state == "suspended" else response.finish_reason or ""
        stop = stop_reason(reason, _STOP_REASONS, ended=True, blocks=blocks)
        return Reply(
            blocks, stop, self._provider, label(response.model_name), label(response.provider_response_id)
        )

    def _part_texts(self, kind: _Kind, response: ai.ModelResponse) -> list[str]:
        """The text of each part of this kind. Joined, they start with what viewers have seen."""
        parts = [each for each in response.parts if isinstance(each, ai.TextPart | ai.ThinkingPart)]
        texts = [storable_text(each.content) for each in parts if each.part_kind == kind]
        streamed = self._streams[kind].finish()
        if "".join(texts).startswith(streamed) or not texts:
            return texts
        # The provider went back and forth between parts.
        return [streamed, *[""] * (len(texts) - 1)]
