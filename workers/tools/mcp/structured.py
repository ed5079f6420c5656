"""Finds what a result's `structuredContent` adds to its `content`.

The specification asks a server to repeat the structured value as text. Servers do that in many ways, and some
only summarise it, so the two are compared by value.
"""

import json
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, get_args

from mcp import types

_REPEATED = "[as above]"
_MIN_EXCERPT_CHARS = 200
# An object with any other key is the server's own data, though it may look like a block.
_BLOCK_KEYS = {
    key
    for block in get_args(types.ContentBlock)
    for name, field in block.model_fields.items()
    for key in (name, field.alias)
}


class Shown:
    """What the content blocks of a result say."""

    def __init__(self, blocks: Sequence[types.ContentBlock]) -> None:
        payloads = [str(_payload(block.model_dump(mode="json"))) for block in blocks]
        self._text = "\n".join(payloads)
        self._payloads, self._texts = payloads, Counter[Hashable](text.strip() for text in payloads)
        if len(payloads) > 1:
            self._texts.update(gap.join(payloads).strip() for gap in ("", "\n", "\n\n"))

    @cached_property
    def _values(self) -> Counter[Hashable]:
        """Parsing is slow, so it waits until comparing strings has not answered."""
        parsed = (value for text in self._payloads for value in {*_json_in(text)} - {text.strip()})
        return self._texts + Counter(parsed)

    def repeats(self, value: Any) -> bool:
        """Whether the value is one block, or a list of blocks, perhaps wrapped as in `{"result": ...}`."""
        if isinstance(value, dict) and len(value) == 1 and self.repeats(*value.values()):
            return True
        comparable = _comparable(value)
        return _is_in(self._texts, comparable) or _is_in(self._values, comparable)

    def without_repeats(self, value: Any) -> Any:
        """A copy in which a note stands for each part that is shown already, if the note is shorter."""
        if isinstance(value, dict):
            return {key: self._part(item) for key, item in value.items()}
        return [self._part(item) for item in value] if isinstance(value, list) else value

    def _part(self, value: Any) -> Any:
        if len(str(value)) > len(_REPEATED) and (self.repeats(value) or self._is_excerpt(value)):
            return _REPEATED
        return self.without_repeats(value)

    def _is_excerpt(self, value: Any) -> bool:
        # Each search reads the whole text, so a long text is searched for long strings only.
        least = max(_MIN_EXCERPT_CHARS, len(self._text) // 100)
        return isinstance(value, str) and len(value) >= least and value in self._text


def _is_in(shown: Counter[Hashable], value: Hashable) -> bool:
    items = Counter(value if isinstance(value, tuple) else ())
    return value in shown or (bool(items) and all(shown[item] >= n for item, n in items.items()))


def _payload(value: Any) -> Any:
    """What a content block holds. Any other value is returned as it is."""
    match value:
        case (
            {"type": "text", "text": str(held)}
            | {"type": "image" | "audio", "data": str(held)}
            | {"type": "resource", "resource": {"text": str(held)} | {"blob": str(held)}}
            | {"type": "resource_link", "uri": str(held)}
        ) if value.keys() <= _BLOCK_KEYS:
            return held
    return value


def _comparable(value: Any) -> Hashable:
    """A form that ignores the order of keys, null fields and the white space around strings."""
    value = _payload(value)
    if isinstance(value, dict):
        return frozenset((key, _comparable(item)) for key, item in value.items() if item is not None)
    if isinstance(value, list):
        return tuple(map(_comparable, value))
    scalar: Hashable = value.strip() if isinstance(value, str) else value
    return scalar


def _json_in(text: str) -> Iterator[Hashable]:
    """The value that the text is, or that it holds after a heading or in a code fence."""
    with suppress(ValueError, RecursionError):
        yield _comparable(json.loads(text))
        return
    for start in (text.find("{"), text.find("[")):
        with suppress(ValueError, RecursionError):
            if start >= 0:
                yield _comparable(json.JSONDecoder().raw_decode(text, start)[0])
