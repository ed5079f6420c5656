"""Reads reasoning and sends it back. Chat Completions has no field for it, so each server adds its own.

The thinking block's `native` may hold:

    field          where the text came: `reasoning_content`, `reasoning`, or `content` (Mistral's parts)
    details        OpenRouter's `reasoning_details`, their text replaced by [start, end] in the block's text
    extra_content  Gemini's signature for a reply without calls
"""

from wakeline.kernel.types.json_values import storable, storable_text
from wakeline.kernel.types.messages import JsonObject, Thinking
from wakeline.workers.models.base import Emit
from wakeline.workers.models.wire.assembly import PART_OVERHEAD_CHARS, ReplySize, StreamedText
from wakeline.workers.models.wire.history import expand_span
from wakeline.workers.models.wire.lenient_json import as_objects, as_text

TEXT_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class _Detail:
    def __init__(self, fields: JsonObject) -> None:
        self.fields = fields
        self.pieces: list[str] = []

    def is_continued_by(self, fragment: JsonObject, words: str) -> bool:
        ids = self.fields.get("id"), fragment.get("id")
        return (
            all(self.fields.get(name) == fragment.get(name) for name in ("type", "index"))
            and (not all(ids) or ids[0] == ids[1])
            # Text after a signature starts a new detail.
            and not (words and self.pieces and self.fields.get("signature"))
        )


class Reasoning:
    def __init__(self, emit: Emit, size: ReplySize) -> None:
        self._size = size
        self._text = StreamedText("thinking", emit, size)
        self._field = ""
        self._field_came_empty = False
        self._details: list[_Detail] = []
        self._extra_content: object = None

    def add_delta(self, delta: JsonObject) -> None:
        detail_words = "".join(
            [self._add_detail(item) for item in as_objects(delta.get("reasoning_details"))]
        )
        self._extra_content = delta.get("extra_content") or self._extra_content
        self._field_came_empty |= delta.get("reasoning_content") == ""
        # The same text often comes in two of these fields.
        for field in ("reasoning_content", "reasoning"):
            if words := as_text(delta.get(field)):
                self._field = field
                self._text.add(words)
                return
        self._text.add(detail_words)

    def add_content_part(self, part: JsonObject) -> None:
        self._field = "content"
        inner = part.get("thinking")
        self._text.add(as_text(inner) or "".join([as_text(item.get("text")) for item in as_objects(inner)]))

    def _add_detail(self, fragment: JsonObject) -> str:
        name = _text_field(fragment)
        words = as_text(fragment.get(name)) if name else ""
        fields = {key: value for key, value in fragment.items() if not name or key != name}
        if name and self._details and self._details[-1].is_continued_by(fragment, words):
            known = self._details[-1].fields
            fields = {key: value for key, value in fields.items() if value and value != known.get(key)}
            known |= fields
        else:
            self._size.add(PART_OVERHEAD_CHARS)
            self._details.append(_Detail(fields))
        self._size.add(len(words))
        if fields:
            self._size.add_value(fields)
        if words:
            self._details[-1].pieces.append(words)
        return words

    def block(self, *, beside_calls: bool) -> Thinking | None:
        text = self._text.finish()
        # DeepSeek wants the field back beside calls even if it was empty.
        field = self._field or ("reasoning_content" if self._field_came_empty and beside_calls else "")
        if self._details and field == "reasoning":
            field = ""
        if self._extra_content:
            self._size.add_value(self._extra_content)
        native = {
            "field": field,
            "details": self._compact_details(text),
            "extra_content": self._extra_content,
        }
        native = {key: value for key, value in native.items() if value}
        return Thinking(text, storable(native)) if native else None

    def _compact_details(self, text: str) -> list[JsonObject]:
        compact = []
        start = 0
        for detail in self._details:
            fields = dict(detail.fields)
            if name := _text_field(fields):
                words = storable_text("".join(detail.pieces))
                # Summaries may be set apart by a blank line in the text.
                found = text.find(words, start, start + len(words) + 4) if words else -1
                fields[name] = words if found < 0 else [found, start := found + len(words)]
            compact.append(fields)
        return compact


def with_reasoning(message: JsonObject, thinking: Thinking) -> JsonObject:
    """An assistant message with its reasoning as the server sent it."""
    native = thinking.native or {}
    returned: JsonObject = {}
    if native.get("field") == "content":
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": thinking.text}]}
        said = [{"type": "text", "text": message["content"]}] if message["content"] else []
        returned["content"] = [thought, *said]
    elif native.get("field") in ("reasoning_content", "reasoning"):
        returned[native["field"]] = thinking.text
    if details := as_objects(native.get("details")):
        returned["reasoning_details"] = [
            expand_span(each, _text_field(each), thinking.text) for each in details
        ]
    if "extra_content" in native:
        returned["extra_content"] = native["extra_content"]
    return message | returned


def _text_field(detail: JsonObject) -> str:
    return TEXT_FIELDS.get(as_text(detail.get("type")), "")
