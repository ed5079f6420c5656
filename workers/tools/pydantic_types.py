"""Hints that Pydantic reads. Its import is slow, so this module is imported only when a hint needs it."""

import inspect
import sys
import typing
from collections.abc import Iterator
from types import GenericAlias
from typing import Any

import typing_extensions
from pydantic import (
    ConfigDict,
    PydanticSchemaGenerationError,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
)
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import SchemaError, core_schema

from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.tools.converter import MAX_PROBLEMS, Converter, Declared, Mismatch
from wakeline.workers.tools.schema_validation import validation_error

_BASE64 = ConfigDict(val_json_bytes="base64", ser_json_bytes="base64")


class PydanticConverter(Converter):
    def __init__(self, declared: Declared, *, is_base64: bool = False) -> None:
        for cls in filter(typing.is_typeddict, declared.parts if sys.version_info < (3, 12) else ()):
            _make_readable(cls)
        try:
            # A class takes a config only from what is around it.
            hint: Any = typing.NewType("hint", declared.hint) if is_base64 else declared.hint
            self._adapter = TypeAdapter[Any](hint, config=_BASE64 if is_base64 else None)
            self._adapter.rebuild(_types_namespace=declared.scope)
            super().__init__(declared)
        except PydanticSchemaGenerationError as error:
            # Its advice, `arbitrary_types_allowed`, is of no use for JSON.
            raise TypeError(str(error).partition(". Set ")[0]) from error
        except (PydanticUserError, SchemaError, ValueError, RuntimeError, AttributeError) as error:
            raise TypeError(" ".join(str(error).partition("\n\n")[0].split()).rstrip(".")) from error
        steps = set(_steps(self._adapter.core_schema))
        self._reads_objects = not steps.isdisjoint(("function-before", "function-wrap", "validate_default"))
        # An `Iterable` checks its items only once the tool is running, and a model's own `__init__` is lax.
        self._needs_schema_check = not steps.isdisjoint(("generator", "custom_init"))
        # Pydantic also knows the aliases that a schema does not show. But its setting covers all classes.
        self._forbids_extra = declared.is_closed and not declared.open_classes

    def to_plain(self, converted: Any) -> Any:
        return self._adapter.dump_python(converted, mode="json", by_alias=True, warnings=False)

    def _schemas(self, prefix: str) -> tuple[JsonObject, dict[str, JsonObject]]:
        schema = self._adapter.json_schema(ref_template=prefix + "{model}", schema_generator=_Schemas)
        return schema, schema.pop("$defs", {})

    def _decode(self, encoded: bytes, value: Any) -> Any:
        if self._needs_schema_check and (
            fault := validation_error(self.whole_schema, value, is_trusted=True)
        ):
            raise Mismatch(fault)
        try:
            # Strict, or the string "yes" could pass a hook that looks for `true`, and reach the tool as True.
            return self._validate(encoded, strict=True)
        except Mismatch:
            if not self._reads_objects or self._read(value).misfits:
                raise
        # From a validator or a default, strict mode wants a `date` object, and not JSON's form of one.
        return self._validate(encoded, strict=False)

    def _overlooked(self, value: Any) -> str:
        reading = self._read(value)
        unknown = "" if self._forbids_extra else reading.unknown_field
        return unknown or ("" if self._reads_objects else reading.lookalike)

    def _validate(self, encoded: bytes, *, strict: bool) -> Any:
        try:
            extra: Any = "forbid" if self._forbids_extra else None
            return self._adapter.validate_json(encoded, strict=strict, extra=extra)
        except ValidationError as error:
            # Without Pydantic's links and its copy of the input.
            problems = [
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}".removeprefix(": ")
                for each in error.errors(include_url=False)[:MAX_PROBLEMS]
            ]
            raise Mismatch("; ".join(problems)) from None


class _Schemas(GenerateJsonSchema):
    # A default that JSON cannot hold still works; it is just not shown.
    ignored_warning_kinds = {*GenerateJsonSchema.ignored_warning_kinds, "non-serializable-default"}

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        """Pydantic 2.12 leaves out the docstring. One that `dataclass` wrote starts with the name."""
        text = inspect.cleandoc(schema["cls"].__doc__ or "")
        is_written = text and not text.startswith(schema["cls"].__name__ + "(")
        return ({"description": text} if is_written else {}) | super().dataclass_schema(schema)

    def dataclass_field_schema(self, schema: core_schema.DataclassField) -> JsonSchemaValue:
        """OpenAI's strict output needs a default for each field that is not required."""
        factory = schema["schema"].get("default_factory")
        shown: JsonObject = {"default": {} if factory is dict else []} if factory in (list, set, dict) else {}
        return super().dataclass_field_schema(schema) | shown


def _steps(schema: Any) -> Iterator[str]:
    """The kinds of validator that JSON input goes through."""
    if isinstance(schema, list | tuple):
        for each in schema:
            yield from _steps(each)
    elif isinstance(schema, dict):
        is_step = isinstance(schema.get("type"), str)
        yield from [schema["type"]] if is_step and not _is_pydantics_own(schema.get("function")) else []
        yield from (each for each in ("validate_default", "custom_init") if schema.get(each) is True)
        unused = ("python_schema", "serialization", "metadata", "default") if is_step else ()
        yield from _steps([each for key, each in schema.items() if key not in unused])


def _is_pydantics_own(validator: Any) -> bool:
    function = validator.get("function") if isinstance(validator, dict) else None
    module = getattr(function, "__module__", None) or ""
    # A validator in the style of Pydantic 1 is wrapped in a function of Pydantic's.
    return module.startswith("pydantic.") and "v1" not in module


def _make_readable(cls: type) -> None:
    """Before Python 3.12, Pydantic reads only the TypedDict of `typing_extensions`. So it is given a twin."""
    if "__get_pydantic_core_schema__" in vars(cls):
        return

    class Sample(typing_extensions.TypedDict): ...

    own = {name: each for name, each in vars(cls).items() if name not in ("__dict__", "__weakref__")}
    twin = type.__new__(type(Sample), cls.__name__, (dict,), {"__orig_bases__": ()} | own)

    def schema_of(source: Any, handler: Any) -> Any:
        arguments = typing.get_args(source)
        return handler.generate_schema(GenericAlias(twin, arguments) if arguments else twin)

    cls.__get_pydantic_core_schema__ = staticmethod(schema_of)  # type: ignore[attr-defined]
