"""Build a reply from the events of a Messages stream."""

from wakeline.kernel.types.messages import JsonObject, Native, Reply, StopReason, Thinking, Usage
from wakeline.workers.models.anthropic.blocks import InputBlock, OpenBlock, TextBlock, ThinkingBlock
from wakeline.workers.models.anthropic.server_tools import CONTAINER
from wakeline.workers.models.base import Emit, ModelFailure
from wakeline.workers.models.http.protocol import StreamParser
from wakeline.workers.models.wire.assembly import (
    PART_OVERHEAD_CHARS,
    calls_in_order,
    event_object,
    label,
    stop_reason,
)
from wakeline.workers.models.wire.classify import stream_failure
from wakeline.workers.models.wire.lenient_json import as_count, as_index, as_object, as_objects, as_text

STOP_REASONS: dict[str, StopReason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "stop",
    "pause_turn": "pause",
    # The server has compacted the history, and goes on when it is asked again.
    "compaction": "pause",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class EventParser(StreamParser):
    def __init__(self, provider: str, emit: Emit) -> None:
        super().__init__(provider, emit)
        self._blocks: list[tuple[int | None, OpenBlock]] = []
        self._by_index: dict[int | None, OpenBlock] = {}
        self._streaming: dict[type[OpenBlock], TextBlock | ThinkingBlock] = {}
        self._counts = dict.fromkeys(COUNTS, 0)
        self._reason = self._model = self._response_id = self._container = ""

    def feed(self, event: str, data: str) -> None:
        # Some gateways close every stream in OpenAI's way.
        if data.strip() == "[DONE]":
            return
        fields = event_object(event, data)
        kind = fields.get("type") or event
        if "error" in (kind, event) or fields.get("error"):
            raise stream_failure(fields)
        match kind:
            case "message_start":
                self._start_message(as_object(fields.get("message")))
            case "content_block_start":
                self._start_block(as_index(fields.get("index")), as_object(fields.get("content_block")))
            case "content_block_delta":
                self._open_block(as_index(fields.get("index"))).add(as_object(fields.get("delta")))
            case "message_delta":
                self._reason = as_text(as_object(fields.get("delta")).get("stop_reason")) or self._reason
                self._note_container(as_object(fields.get("delta")))
                self._add_usage(as_object(fields.get("usage")))
            case "message_stop":
                self.ended = True

    def _start_message(self, message: JsonObject) -> None:
        if self._blocks:
            raise ModelFailure("provider_stream", "the stream started a second reply inside the first")
        self._model, self._response_id = label(message.get("model")), label(message.get("id"))
        self._note_container(message)
        self._add_usage(as_object(message.get("usage")))

    def _note_container(self, fields: JsonObject) -> None:
        self._container = label(as_object(fields.get("container")).get("id")) or self._container

    def _start_block(self, index: int | None, start: JsonObject) -> None:
        self.size.add(PART_OVERHEAD_CHARS)
        self.size.add_value(start)
        block: OpenBlock
        if start.get("type") in ("text", "thinking"):
            block = (TextBlock if start["type"] == "text" else ThinkingBlock)(start, self.size, self._emit)
            if earlier := self._streaming.get(type(block)):
                earlier.stream.finish()
            self._streaming[type(block)] = block
            block.add(start)
        else:
            block = InputBlock(start, self.size)
        self._blocks.append((index, block))
        self._by_index[index] = block

    def _open_block(self, index: int | None) -> OpenBlock:
        block = self._by_index.get(index)
        # Text added to an earlier block would put the reply in another order than viewers have seen.
        if block is None or self._streaming.get(type(block), block) is not block:
            raise ModelFailure("provider_stream", "the stream added to a block that is not open")
        return block

    def _add_usage(self, usage: JsonObject) -> None:
        # Counts are totals so far, and a later event may leave some out.
        self._counts |= {name: count for name in COUNTS if (count := as_count(usage.get(name)))}
        # The server's own compaction is billed, and is not in those counts.
        compactions = [
            each for each in as_objects(usage.get("iterations")) if each.get("type") == "compaction"
        ]
        fresh, output, read, written = (
            count + sum(as_count(each.get(name)) for each in compactions)
            for name, count in self._counts.items()
        )
        if any(self._counts.values()):
            self.usage = Usage(fresh + read + written, output, read, written)
        billing = self.billing
        billing.speed = as_text(usage.get("speed")) or billing.speed
        hour_writes = as_count(as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
        searches = as_count(as_object(usage.get("server_tool_use")).get("web_search_requests"))
        billing.hour_writes = hour_writes or billing.hour_writes
        billing.web_searches = searches or billing.web_searches

    def reply(self) -> Reply:
        cut_off = STOP_REASONS.get(self._reason) in ("length", "content_filter")
        finished = [(index, block.finish(cut_off=cut_off)) for index, block in self._blocks]
        blocks = calls_in_order([(index, block) for index, block in finished if block is not None])
        if self._container and not all(type(block) is Thinking for block in blocks):
            blocks += (Native({CONTAINER: self._container}),)
        stop = stop_reason(self._reason, STOP_REASONS, ended=self.ended, blocks=blocks)
        return Reply(blocks, stop, self._provider, self._model, self._response_id, self.usage)
