"""Keeps base64 in a structured result from the model, which pays for it and cannot read it."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

_NOTE = '"[Binary data is left out: it cannot be shown.]"'
_DATA_URL = re.compile(r"data:[^,\s]*;base64,\S+")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{60,76}\r?\n)*+[A-Za-z0-9+/_-]*+={0,2}\s*")
_MIN_UNLABELLED_CHARS = 1000
# The model has to pass these back, however they look.
_CURSOR_KEY = re.compile(r"cursor|token", re.IGNORECASE)
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


def base64_in(value: Any) -> Iterator[str]:
    match value:
        case {"type": "image" | "audio", "data": str(data)} | {"uri": _, "blob": str(data)} if data:
            yield data
        case dict():
            for key, item in value.items():
                if not (isinstance(item, str) and _CURSOR_KEY.search(key)):
                    yield from base64_in(item)
        case list():
            for item in value:
                yield from base64_in(item)
        case str() if _DATA_URL.fullmatch(value) or _looks_encoded(value):
            yield value


def without(strings: Collection[str], text: str) -> str:
    """Replace the strings where the text has them as JSON."""

    def replace(found: re.Match[str]) -> str:
        # Some encoders escape `+` or `/`.
        with suppress(ValueError):
            if json.loads(found[0]) in strings:
                return _NOTE
        return found[0]

    return _JSON_STRING.sub(replace, text)


def _looks_encoded(text: str) -> bool:
    """Base64 mixes capitals, small letters and digits, which hex and gene sequences do not."""
    return (
        len(text) >= _MIN_UNLABELLED_CHARS
        and _BASE64.fullmatch(text) is not None
        and all(re.search(kind, text) for kind in ("[A-Z]", "[a-z]", "[0-9]"))
    )
