"""Values on their way into a workflow's log, and back out of it with their declared types."""

import contextlib
import inspect
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Generator,
    Iterable,
    Iterator,
    Mapping,
)
from dataclasses import fields, is_dataclass
from types import GenericAlias, NoneType
from typing import Any, get_args, get_origin

import msgspec

from wakeline.kernel.log.commands import ToolWait
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.json_values import nests_deeper
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, File, Image, Text, text_of
from wakeline.kernel.types.steps import value_of_text
from wakeline.workers.models.wire.lenient_json import encode_json
from wakeline.workers.tools.converter import Converter, Declared, Mismatch
from wakeline.workers.tools.hints import choices_of, parts_of
from wakeline.workers.tools.json_type import SUPPORTED, converter_for
from wakeline.workers.tools.results.values import JsonWriter, encode_if_plain
from wakeline.workers.tools.schema import Definitions
from wakeline.workers.tools.signature import Signature

_NO_SECRETS = "It holds a secret, and the log keeps none. Let each tool take it from `ctx.deps`."
_STREAMS = (Iterable, Iterator, Generator, AsyncIterable, AsyncIterator, AsyncGenerator)
"""What a tool yields is stored as a list."""


class ValueType:
    """Reads a stored value. With no converter, it is plain JSON. Raises Mismatch."""

    def __init__(self, converter: Converter | None = None) -> None:
        self.converter = converter

    def read(self, content: tuple[Content, ...]) -> Any:
        if any(type(each) is not Text for each in content):
            blocks = [each.text if isinstance(each, Text) else each for each in content]
            return blocks if len(blocks) > 1 else blocks[0]
        value = value_of_text(text := text_of(content))
        if self.converter is None:
            return value
        try:
            return self.converter.convert(value)
        except Mismatch:
            with contextlib.suppress(Mismatch):
                return self.converter.convert(self._second_reading(value, text))
            raise

    def _second_reading(self, value: Any, text: str) -> Any:
        """A hook or a person may have written text that happens to be JSON."""
        return None if value is None else text


class AnswerType(ValueType):
    def _second_reading(self, value: Any, text: str) -> Any:
        """An agent whose typed answer is null has no `output`, so its text has come instead."""
        return None if isinstance(value, str) else value


class TextType(ValueType):
    def read(self, content: tuple[Content, ...]) -> Any:
        """An empty answer is stored as null, as is a workflow's None."""
        return "" if (value := super().read(content)) is None else value


UNTYPED, TEXT = ValueType(), TextType()


def declared_type(signature: Signature, parameter: inspect.Parameter, what: str) -> ValueType:
    hint = signature.hint_of(parameter)
    if get_origin(hint) in _STREAMS:
        hint = GenericAlias(list, get_args(hint)[:1] or Any)
    try:
        parts = parts_of(hint, signature.scope)
        if any(map(_is_secret, parts)):
            raise SetupError(f"{signature.label}: {what} cannot be stored. {_NO_SECRETS}")
        # What ends a wait is not the tool's own value, and images and files are no JSON.
        if hint in (Any, NoneType) or ToolWait in choices_of(hint) or Image in parts or File in parts:
            return UNTYPED
        return ValueType(converter_for(hint, Declared(hint, Definitions(), signature.scope, is_closed=False)))
    except (TypeError, NameError) as error:
        raise SetupError(
            f"{signature.label}: {what} cannot be read from JSON: {error}. {SUPPORTED}"
        ) from error


def returned_type(signature: Signature, function: Any) -> ValueType:
    hint = inspect.signature(function).return_annotation
    parameter = inspect.Parameter("returned", inspect.Parameter.KEYWORD_ONLY, annotation=hint)
    return declared_type(signature, parameter, "the type that it returns")


def plain(subject: str, value: Any, limits: Limits) -> tuple[Any, int]:
    """A copy as JSON values, and its size. Raises SetupError if the log could not hold it."""
    writer = JsonWriter(limits.max_prompt_bytes, bool)
    try:
        encoded = encode_if_plain(value) or encode_json(writer.convert([value])[0])
        copy = msgspec.json.decode(encoded) if len(encoded) <= limits.max_prompt_bytes else None
    except RecursionError:
        encoded, copy = b"", value
    if problem := next(iter(writer.problems), "It holds an image or a file." if writer.images else ""):
        raise SetupError(f"{subject} cannot be stored. {problem}")
    if not 0 < len(encoded) <= limits.max_prompt_bytes or nests_deeper(copy, limits.max_json_depth):
        raise SetupError(
            f"{subject} cannot be stored. The limits are {limits.max_prompt_bytes:,} bytes "
            f"(max_prompt_bytes) and {limits.max_json_depth} levels (max_json_depth). "
            "Keep the data elsewhere, and pass its name."
        )
    if b"**********" in encoded and _holds(value, _is_secret):
        raise SetupError(f"{subject} cannot be stored. {_NO_SECRETS}")
    return copy, len(encoded)


def is_same(logged: Any, asked: Any, source: Any) -> bool:
    """`asked` was made from `source`. A set in that is written in another order by each process."""
    return bool(logged == asked or (_holds(source, _is_set) and _sorted(logged) == _sorted(asked)))


def _is_set(value: Any) -> bool:
    return isinstance(value, set | frozenset)


def _is_secret(value: Any) -> bool:
    """It is written as asterisks, which a step must not get in its place."""
    return hasattr(value, "get_secret_value")


def _holds(value: Any, is_wanted: Callable[[Any], bool]) -> bool:
    parts: Iterable[Any] = value if isinstance(value, list | tuple | set | frozenset) else ()
    if isinstance(value, Mapping):
        parts = value.values()
    elif isinstance(value, msgspec.Struct):
        parts = msgspec.structs.astuple(value)
    elif is_dataclass(value):
        parts = [getattr(value, each.name) for each in fields(value)]
    elif names := getattr(type(value), "__pydantic_fields__", None):
        parts = [getattr(value, name) for name in names]
    return is_wanted(value) or any(_holds(each, is_wanted) for each in parts)


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return sorted(map(_sorted, value), key=repr) if isinstance(value, list) else value
