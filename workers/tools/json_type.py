"""A type hint as a JSON Schema and a validator, for a tool's arguments and an agent's answer.

Pydantic reads most hints. msgspec reads its own types, and the plainest hints, which so do not wait for
Pydantic's import. Neither is given a hint with a rule that it would ignore.
"""

from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from wakeline.workers.tools import hints
from wakeline.workers.tools.converter import Converter, Declared
from wakeline.workers.tools.msgspec_types import MsgspecConverter

SUPPORTED = "Use a type that Pydantic can read from JSON, or a msgspec struct."
_PLAIN = (str, int, float, bool, NoneType, Any, object, list, dict)


def converter_for(hint: Any, declared: Declared) -> Converter:
    """`declared` is the user's `hint`, or a record around it.

    Raises TypeError for a hint that a model cannot send, or whose rules cannot all be enforced.
    """
    if _is_plain(hint):
        return MsgspecConverter(declared)
    try:
        _refuse_what_is_no_data(declared.parts)
        return _first_that_takes(hint, declared)
    except NameError as error:
        raise TypeError(f"{error}; define that type at the top level of its module") from error


def _is_plain(hint: Any) -> bool:
    """Whether the hint has only JSON's own types, which both libraries read alike."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _is_plain(arguments[0]) and all(type(each) is str for each in arguments[1:])
    if origin is Literal:
        return all(type(each) is str for each in arguments)
    if origin in (Union, UnionType):
        return len(arguments) == 2 and NoneType in arguments and all(map(_is_plain, arguments))
    if origin is list or (origin is dict and arguments[:1] == (str,)):
        return all(map(_is_plain, arguments))
    return any(hint is each for each in _PLAIN)


def _refuse_what_is_no_data(parts: list[Any]) -> None:
    for part in parts:
        if hints.is_context(part):
            raise TypeError("it holds a ToolContext, which only a parameter of its own can take")
        if name := hints.foreign_context(part):
            raise TypeError(
                f"{name} is filled in by that library only, so make the function one of its tools, "
                "or take a ToolContext"
            )
        if type(part).__module__.startswith("pydantic.v1"):
            raise TypeError("Pydantic 2 would ignore the rules of `pydantic.v1`, so write them as its own")


def _first_that_takes(hint: Any, declared: Declared) -> Converter:
    # Under msgspec, a Pydantic class is still read by Pydantic.
    outside = hints.parts_of(declared.hint, declared.scope, hints.is_pydantic_class)
    has_rule = any(map(hints.is_rule, outside))
    metas = sum(isinstance(part, msgspec.Meta) for part in declared.parts)
    if metas and (has_rule or metas > sum(isinstance(part, msgspec.Meta) for part in outside)):
        raise TypeError("Pydantic would ignore the `msgspec.Meta` in it, so write that as `pydantic.Field`")
    if metas:
        return MsgspecConverter(declared)
    if has_rule and any(isinstance(part, msgspec.StructMeta) for part in outside):
        raise TypeError("a msgspec struct ignores Pydantic's rules, so write those as `msgspec.Meta`")

    from wakeline.workers.tools.pydantic_types import PydanticConverter

    # To msgspec `bytes` are base64, and to Pydantic they are text. A field's rule must not change that.
    has_bytes = any(part is bytes or part is bytearray for part in outside)
    if has_rule:
        is_own = any(map(hints.is_rule, hints.parts_of(hint, declared.scope, hints.is_record)))
        is_encoded = any(hasattr(part, "encoder") for part in outside)
        return PydanticConverter(declared, is_base64=has_bytes and not (is_own or is_encoded))
    first: Callable[[Declared], Converter]
    second: Callable[[Declared], Converter]
    first, second = PydanticConverter, MsgspecConverter
    if has_bytes or any(map(_has_choices_as_keys, outside)):
        first, second = second, first
    try:
        return first(declared)
    except TypeError:
        return second(declared)


def _has_choices_as_keys(part: Any) -> bool:
    """Pydantic does not read the key "1" as the choice 1."""
    key: Any = get_args(part)[0] if len(get_args(part)) == 2 and get_origin(part) in (dict, Mapping) else None
    members = getattr(key, "__members__", None) or {}
    return any(type(each) is int for each in (*get_args(key), *(each.value for each in members.values())))
