"""Writes a Pydantic value by its own rules for JSON: its aliases, exclusions and serializers."""

import copy
import json
import math
import operator
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

_V1 = "__custom_root_type__"


def is_pydantic(kind: type) -> bool:
    return any(
        hasattr(kind, mark) for mark in ("__pydantic_serializer__", "__get_pydantic_core_schema__", _V1)
    )


def dump(value: Any, convert: Callable[[object], Any]) -> Any:
    """`convert` is asked for the parts that Pydantic cannot write."""
    if hasattr(type(value), _V1):
        if value.__config__.json_encoders:
            return json.loads(value.json(by_alias=True))
        fields = value.dict(by_alias=True)
        return fields.get("__root__", fields)
    return _adapter(value.__class__).dump_python(
        _prepared(value, convert), mode="json", by_alias=True, fallback=convert, warnings=False
    )


@lru_cache(maxsize=1024)
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _prepared(value: Any, convert: Callable[[object], Any]) -> Any:
    """Converts the parts that Pydantic would not ask about, and gets wrong. The value is not changed.

    It reads an iterator with no bound, fails on pandas' NaT, which is a datetime, and drops an infinity.
    """
    kind = type(value)
    if kind is str or kind is int:
        return value
    if kind is list or kind is tuple:
        return kind(_prepared(each, convert) for each in value)
    if kind is dict:
        return {key: _prepared(each, convert) for key, each in value.items()}
    if (fields := getattr(kind, "__pydantic_fields__", None)) is not None:
        held = getattr(value, "__dict__", None) or {name: getattr(value, name, None) for name in fields}
        before = {name: held[name] for name in fields if name in held and not fields[name].exclude}
        if extra := getattr(value, "__pydantic_extra__", None):
            before["__pydantic_extra__"] = extra
        after = _prepared(before, convert)
        if not all(map(operator.is_, before.values(), after.values())):
            value = copy.copy(value)
            for name, each in after.items():
                object.__setattr__(value, name, each)
        return value
    is_infinite = isinstance(value, float) and math.isinf(value)
    return (
        convert(value) if is_infinite or kind.__name__ == "NaTType" or isinstance(value, Iterator) else value
    )
