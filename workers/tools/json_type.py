"""A type hint as a JSON Schema and a validator, for a tool's arguments and an agent's answer."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from msgspec import inspect as shapes

from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.tools import pydantic_types
from wakeline.workers.tools.schema import Definitions

SUPPORTED = (
    "Use str, int, float, bool, dates, Literal, an enum, a dataclass, a TypedDict, a msgspec struct, "
    "a pydantic model, or lists, dicts and optionals of these."
)

log = logging.getLogger(__name__)


class Mismatch(ValueError):
    """A value does not fit its type. The message is for the model."""


class JsonType:
    """A type's schema and converter. `schema` refers to `definitions`. Unsupported hints raise TypeError."""

    def __init__(self, hint: Any, definitions: Definitions) -> None:
        self._definitions = definitions
        self._adapter = None
        self._shape: shapes.Type | None = None
        try:
            if _needs_pydantic(hint):
                self._adapter = pydantic_types.adapter_for(hint)
                self.schema = self._pydantic_schema(self._adapter)
            else:
                self._decoder = msgspec.json.Decoder(hint, dec_hook=_decode_custom)
                self._shape = shapes.type_info(hint)
                self.schema = self._msgspec_schema(hint)
        except (NameError, RuntimeError) as error:  # A name that is not defined, or pydantic's refusal.
            raise TypeError(str(error).partition("\n")[0]) from error
        if get_origin(hint) is Annotated and (
            notes := [each for each in get_args(hint) if type(each) is str]
        ):
            self.schema["description"] = notes[-1]

    def convert(self, value: Any) -> Any:
        """Plain JSON values as new objects of this type. Raises Mismatch."""
        try:
            return self._convert(value)
        except Mismatch:
            if not isinstance(value, float | list | dict):
                raise
        # To JSON Schema 7.0 is an integer, and some servers write every number so.
        return self._convert(_with_integers(value))

    def refuse_unknown_fields(self, value: Any) -> None:
        """Raise Mismatch for a field that `convert` would ignore, such as a misspelt optional one."""
        if self._shape is not None:
            _refuse_unknown_fields(self._shape, value)

    def to_plain(self, converted: Any) -> Any:
        """The reverse of `convert`."""
        if self._adapter is not None:
            return self._adapter.dump_python(converted, mode="json", by_alias=True)
        return msgspec.json.decode(msgspec.json.encode(converted, enc_hook=pydantic_types.dump))

    def _convert(self, value: Any) -> Any:
        # Going through JSON gives JSON's rules for dates and tuples, and shares nothing with `value`.
        try:
            encoded = msgspec.json.encode(value)
            if self._adapter is not None:
                return pydantic_types.validate(self._adapter, encoded)
            converted = self._decoder.decode(encoded)
            if isinstance(value, dict | list):
                _fill_defaults(converted)
            return converted
        except (msgspec.ValidationError, ValueError) as error:
            raise Mismatch(str(error)) from None
        except Exception as error:
            log.exception("A type's own validation raised")
            raise Mismatch(f"Checking the value raised {type(error).__name__}") from error

    def _msgspec_schema(self, hint: Any) -> JsonObject:
        unsupported: list[type] = []

        def custom_schema(cls: type) -> JsonObject:
            if pydantic_types.is_pydantic_type(cls):
                return self._pydantic_schema(pydantic_types.adapter_for_class(cls))
            if cls is not object:
                unsupported.append(cls)
            return {"title": cls.__name__}  # msgspec takes an empty schema for a refusal.

        scope = self._definitions.new_scope()
        (schema,), named = msgspec.json.schema_components(
            [hint], schema_hook=custom_schema, ref_template=scope + "{name}"
        )
        if unsupported:
            raise TypeError(f"`{unsupported[0].__name__}` cannot be made from JSON")
        self._definitions.add(scope, named)
        return schema

    def _pydantic_schema(self, adapter: Any) -> JsonObject:
        scope = self._definitions.new_scope()
        schema: JsonObject = adapter.json_schema(ref_template=scope + "{model}")
        self._definitions.add(scope, schema.pop("$defs", {}))
        return schema


def _parts(hint: Any) -> Iterator[Any]:
    yield hint
    for argument in get_args(hint):
        yield from _parts(argument)


def _needs_pydantic(hint: Any) -> bool:
    """Whether msgspec would refuse the hint or skip its rules. Models in containers go through a hook."""
    parts = list(_parts(hint))
    needed = any(
        pydantic_types.is_pydantic_constraint(part)
        or (is_dataclass(part) and pydantic_types.is_pydantic_type(part))
        or _is_choice_of_models(part)
        for part in parts
    )
    if needed and any(isinstance(part, msgspec.Meta) for part in parts):
        raise TypeError("pydantic would ignore the `msgspec.Meta` in it, so write that as `pydantic.Field`")
    return needed


def _is_choice_of_models(hint: Any) -> bool:
    if get_origin(hint) not in (Union, UnionType):
        return False
    choices = [choice for choice in get_args(hint) if choice is not type(None)]
    return len(choices) > 1 and any(map(pydantic_types.is_pydantic_type, choices))


def _decode_custom(cls: type, value: Any) -> Any:
    if cls is object:
        return value
    return pydantic_types.validate(pydantic_types.adapter_for_class(cls), msgspec.json.encode(value))


def _with_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    # From 2**53 on, a float may no longer be the integer that was written.
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _fill_defaults(value: Any) -> None:
    """msgspec leaves a dataclass's plain defaults on its class, where encoding does not find them."""
    children: Iterable[Any] = ()
    if isinstance(value, dict):
        children = value.values()
    elif isinstance(value, list | tuple | set | frozenset):
        children = value
    elif isinstance(value, msgspec.Struct):
        children = msgspec.structs.astuple(value)
    elif is_dataclass(value):
        held = {each.name: getattr(value, each.name) for each in fields(value) if hasattr(value, each.name)}
        for name, child in held.items():
            object.__setattr__(value, name, child)
        children = held.values()
    for child in children:
        if not isinstance(child, str | int | float):
            _fill_defaults(child)


def _refuse_unknown_fields(shape: shapes.Type, value: Any) -> None:
    if not isinstance(value, dict | list):
        return
    match shape, value:
        case shapes.Metadata(type=inner), _:
            _refuse_unknown_fields(inner, value)
        case shapes.UnionType(types=choices), _:
            for choice in choices:
                _refuse_unknown_fields(choice, value)
        case shapes.CollectionType(item_type=inner), list():
            for item in value:
                _refuse_unknown_fields(inner, item)
        case shapes.TupleType(item_types=inners), list():
            for inner, item in zip(inners, value, strict=False):
                _refuse_unknown_fields(inner, item)
        case shapes.DictType(value_type=inner), dict():
            for item in value.values():
                _refuse_unknown_fields(inner, item)
        case shapes.StructType() | shapes.DataclassType() | shapes.TypedDictType() as record, dict():
            known = {field.encode_name: field.type for field in record.fields}
            if isinstance(record, shapes.StructType) and record.tag_field is not None:
                if value.get(record.tag_field, record.tag) != record.tag:
                    return
                known[record.tag_field] = shapes.AnyType()
            for name, item in value.items():
                if name not in known:
                    raise Mismatch(f"Unknown field `{name[:80]}`; the fields are {', '.join(known)}")
                _refuse_unknown_fields(known[name], item)
