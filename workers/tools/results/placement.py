"""Tells where a result may be converted: on the event loop, or in a thread."""

import dataclasses
import enum
import gc
from collections.abc import Collection
from decimal import Decimal
from itertools import islice
from types import FunctionType, ModuleType, NoneType
from typing import Any

import msgspec

from wakeline.workers.tools.results.known_types import simplifier

_SCALARS = frozenset({int, float, bool, NoneType, Decimal})
_MAX_VALUES = 4000
_CHARS_PER_VALUE = 16
_SEARCH_DEPTH, _SEARCH_WIDTH = 8, 200


def is_small(value: object) -> bool:
    """Whether a short look shows that converting it takes a few milliseconds at most."""
    room, parts = _MAX_VALUES, list[Any]([value])
    for part in parts:
        kind = type(part)
        if kind is str or kind is bytes:
            room -= len(part) // _CHARS_PER_VALUE
        elif kind not in _SCALARS:
            held = part if kind is dict or kind is list else _held(part)
            if held is None or (room := room - len(held)) < 0:
                return False
            parts += [*part, *part.values()] if kind is dict else held
    return room >= 0


def _held(value: Any) -> Collection[object] | None:
    """None if only converting it would tell, as with a table, an iterator or a model's own serializer."""
    kind: Any = type(value)
    if kind is tuple or kind is set or (simplifier(kind) and kind.__name__ in ("Row", "Record")):
        return tuple(islice(value, _MAX_VALUES + 1))
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.astuple(value)
    if own := getattr(kind, "__pydantic_decorators__", None):
        is_known = not (own.computed_fields or own.field_serializers or own.model_serializers)
    elif simplifier(kind):
        is_known = not hasattr(kind, "__len__")
    else:
        is_known = dataclasses.is_dataclass(kind) or hasattr(kind, "_fields") or issubclass(kind, enum.Enum)
    return [each for each in gc.get_referents(value) if not isinstance(each, type)] if is_known else None


def reads_sqlite(iterator: object) -> bool:
    """SQLite refuses other threads. A generator ends at its first error, so trying is no way to find out."""
    level = [iterator]
    for _ in range(_SEARCH_DEPTH):
        near: list[object] = []
        for each in level:
            if any(base.__module__ == "sqlite3" and base.__name__ != "Row" for base in type(each).__mro__):
                return True
            if type(each) is FunctionType:
                near += [each.__closure__, *map(each.__globals__.get, each.__code__.co_names)]
            elif not issubclass(type(each), type | ModuleType):
                near += gc.get_referents(each)[:_SEARCH_WIDTH]
        level = [each for each in near if gc.is_tracked(each)][:_SEARCH_WIDTH]
    return False
