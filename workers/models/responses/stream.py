"""Build a reply from the events of a Responses stream.

Text comes from the deltas, so that it matches what viewers saw. All else comes from an item's final form.
"""

from dataclasses import dataclass, field
from typing import Literal

from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import Block, JsonObject, Reply, StopReason, Usage
from wakeline.workers.models.base import Emit, ModelFailure
from wakeline.workers.models.http.protocol import StreamParser
from wakeline.workers.models.responses.items import THOUGHT_SEPARATOR, block_of, refusal_in, text_in
from wakeline.workers.models.wire.assembly import (
    PART_OVERHEAD_CHARS,
    StreamedText,
    calls_in_order,
    event_object,
    label,
    stop_reason,
)
from wakeline.workers.models.wire.classify import stream_failure
from wakeline.workers.models.wire.lenient_json import (
    as_count,
    as_index,
    as_object,
    as_objects,
    as_text,
    encode_json,
)

# A finished response's status, or the reason that it is incomplete.
STOP_REASONS: dict[str, StopReason] = {
    "completed": "stop",
    "content_filter": "content_filter",
    "incomplete": "length",
    "max_output_tokens": "length",
    "max_messages": "length",
    "reasoning_deadline_exceeded": "length",
}
_TEXT_KINDS: dict[str, Literal["text", "thinking"]] = {"message": "text", "reasoning": "thinking"}
_DELTAS = {
    "output_text.delta": "message",
    "refusal.delta": "message",
    "reasoning_summary_text.delta": "reasoning",
    "reasoning_text.delta": "reasoning",
    "function_call_arguments.delta": "function_call",
}


@dataclass(eq=False)
class _Item:
    kind: str
    index: int | None
    stream: StreamedText | None
    fields: JsonObject = field(default_factory=dict)
    arguments: list[str] = field(default_factory=list)
    part: object = None
    """The part that the last delta belonged to."""
    chars: int = 0


class ResponseParser(StreamParser):
    def __init__(self, provider: str, emit: Emit) -> None:
        super().__init__(provider, emit)
        self._items: list[_Item] = []
        # The latest item of each type by its index, by its id, and by neither: some servers send only one.
        self._known: dict[tuple[str, int | str | None], _Item] = {}
        self._streaming: dict[str, _Item] = {}
        self._refused = False
        self._finish = self._model = self._response_id = ""

    def feed(self, event: str, data: str) -> None:
        if data.strip() == "[DONE]":
            return
        fields = event_object(event, data)
        kind = (as_text(fields.get("type")) or event).removeprefix("response.")
        if kind == "error" or fields.get("error"):
            raise stream_failure(fields)
        index = as_index(fields.get("output_index"))
        if kind in _DELTAS:
            self._add_delta(self._item(_DELTAS[kind], index, as_text(fields.get("item_id"))), kind, fields)
        elif kind in ("output_item.added", "output_item.done"):
            self._update(as_object(fields.get("item")), index, is_done=kind.endswith("done"))
        elif response := as_object(fields.get("response")):
            self._see_response(kind, response)

    def _item(self, kind: str, index: int | None, item_id: str) -> _Item:
        names: list[int | str | None] = [key for key in (index, item_id) if key not in (None, "")] or [None]
        item = next((self._known[kind, name] for name in names if (kind, name) in self._known), None)
        if item is None:
            self.size.add(PART_OVERHEAD_CHARS + len(item_id))
            stream = StreamedText(_TEXT_KINDS[kind], self._emit, self.size) if kind in _TEXT_KINDS else None
            self._items.append(item := _Item(kind, index, stream))
            self._known |= {(kind, name): item for name in (*names, None)}
        return item

    def _add_delta(self, item: _Item, kind: str, fields: JsonObject) -> None:
        piece = as_text(fields.get("delta"))
        if item.stream is None or kind == "refusal.delta":
            self.size.add(len(piece))
            item.arguments += [piece] if piece else []
            self._refused |= kind == "refusal.delta" and bool(piece)
        elif piece:
            part = kind, fields.get("summary_index"), fields.get("content_index")
            is_new_thought = item.kind == "reasoning" and item.part not in (None, part)
            item.part = part
            self._add_text(item, THOUGHT_SEPARATOR + piece if is_new_thought else piece)

    def _add_text(self, item: _Item, piece: str) -> None:
        earlier = self._streaming.setdefault(item.kind, item)
        if earlier is not item:
            # Text added to an earlier item would put the reply in another order than viewers have seen.
            if self._items.index(earlier) > self._items.index(item):
                raise ModelFailure("provider_stream", "the stream added to an item that is not open")
            assert earlier.stream is not None
            earlier.stream.finish()
            self._streaming[item.kind] = item
        assert item.stream is not None
        item.stream.add(piece)

    def _update(self, fields: JsonObject, index: int | None, *, is_done: bool) -> None:
        kind = as_text(fields.get("type"))
        if not kind:
            return
        item = self._item(kind, index, as_text(fields.get("id")) or as_text(fields.get("call_id")))
        chars = len(encode_json({name: value for name, value in fields.items() if name != "content"}))
        self.size.add(max(chars - item.chars - sum(map(len, item.arguments)), 0))
        item.fields, item.chars = item.fields | fields, max(chars, item.chars)
        if not is_done:
            # It may be incomplete until the item is done.
            item.fields.pop("encrypted_content", None)
        elif item.stream:
            self._refused |= bool(refusal_in(fields))
            said, whole = item.stream.finish(), storable_text(text_in(fields))
            if len(whole) > len(said) and whole.startswith(said):
                self._add_text(item, whole[len(said) :])

    def _see_response(self, kind: str, response: JsonObject) -> None:
        self._model = label(response.get("model")) or self._model
        self._response_id = label(response.get("id")) or self._response_id
        if usage := as_object(response.get("usage")):
            details = as_object(usage.get("input_tokens_details"))
            prompt = as_count(usage.get("input_tokens"))
            output = max(as_count(usage.get("output_tokens")), as_count(usage.get("total_tokens")) - prompt)
            cached, written = (
                as_count(details.get(name)) for name in ("cached_tokens", "cache_write_tokens")
            )
            self.usage = Usage(prompt, output, cached, written)
            self.billing.service_tier = as_text(response.get("service_tier"))
            self.billing.web_searches = sum(item.kind == "web_search_call" for item in self._items)
        if kind == "failed" or response.get("error"):
            raise stream_failure({"error": response.get("error") or "the response failed"})
        if kind not in ("completed", "incomplete"):
            return
        self.ended = True
        reason = as_text(as_object(response.get("incomplete_details")).get("reason"))
        self._finish = reason or ("incomplete" if response.get("status") == "incomplete" else kind)
        # Some servers send an item, or its final form, only in this event.
        output_items, streamed = as_objects(response.get("output")), list(self._items)
        for place, fields in enumerate(output_items):
            known = (fields.get("type"), fields.get("id"))
            if not streamed or any(
                known == (each.kind, each.fields.get("id")) for each in streamed if known[1]
            ):
                self._update(fields, None if streamed else place, is_done=True)

    def reply(self) -> Reply:
        found = [(item.index, self._block(item)) for item in self._items]
        blocks = calls_in_order([(index, block) for index, block in found if block is not None])
        stop = stop_reason(self._finish, STOP_REASONS, ended=self.ended, blocks=blocks)
        stop = "content_filter" if self._refused else stop
        return Reply(blocks, stop, self._provider, self._model, self._response_id, self.usage)

    def _block(self, item: _Item) -> Block | None:
        fields = {"type": item.kind} | item.fields
        if item.kind == "function_call" and not fields.get("arguments"):
            fields["arguments"] = "".join(item.arguments)
        return block_of(fields, item.stream.finish() if item.stream else "", len(self._items))
