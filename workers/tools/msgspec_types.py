"""Hints that msgspec reads. A class in them that it does not know goes to Pydantic."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import msgspec

from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.tools.converter import Converter, Declared, Mismatch
from wakeline.workers.tools.hints import is_record


class MsgspecConverter(Converter):
    def __init__(self, declared: Declared) -> None:
        self._custom: dict[type, Converter] = {}
        self._decoder = msgspec.json.Decoder(declared.hint, dec_hook=self._decode_custom)
        self._has_dataclasses = any(map(is_dataclass, declared.parts))
        self._has_classes = sum(map(is_record, declared.parts)) > 1
        super().__init__(declared)

    def to_plain(self, converted: Any) -> Any:
        return msgspec.json.decode(msgspec.json.encode(converted, enc_hook=self._encode_custom))

    def _schemas(self, prefix: str) -> tuple[JsonObject, dict[str, JsonObject]]:
        refusals: list[TypeError] = []

        def custom_schema(cls: type) -> JsonObject:
            try:
                schema = {} if cls is object else self._for_custom(cls).schema
            except TypeError as error:  # msgspec would put its own words in the place of these.
                refusals.append(error)
                schema = {}
            return schema or {"title": cls.__name__}  # It takes an empty schema for a refusal.

        (schema,), named = msgspec.json.schema_components(
            [self._declared.hint], schema_hook=custom_schema, ref_template=prefix + "{name}"
        )
        if refusals:
            raise refusals[0]
        return schema, named

    def _decode(self, encoded: bytes, value: Any) -> Any:
        try:
            converted = self._decoder.decode(encoded)
        except msgspec.ValidationError as error:
            raise Mismatch(str(error)) from None
        if self._has_dataclasses:
            _fill_defaults(converted)
        return converted

    def _overlooked(self, value: Any) -> str:
        # The arguments' own record is no reason to look.
        return self._read(value).unknown_field if self._declared.is_closed and self._has_classes else ""

    def _for_custom(self, cls: type) -> Converter:
        from wakeline.workers.tools.pydantic_types import PydanticConverter

        if cls not in self._custom:
            self._custom[cls] = PydanticConverter(replace(self._declared, hint=cls))
        return self._custom[cls]

    def _decode_custom(self, cls: type, value: Any) -> Any:
        return value if cls is object else self._for_custom(cls).convert(value)

    def _encode_custom(self, value: Any) -> Any:
        return next(each for cls, each in self._custom.items() if isinstance(value, cls)).to_plain(value)


def _fill_defaults(value: Any) -> None:
    """msgspec leaves a dataclass's plain defaults on its class, where encoding does not find them."""
    children: Any = ()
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
        _fill_defaults(child)
