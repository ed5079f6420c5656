"""What makes objects of a hinted type from JSON values, whichever library does the work."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from wakeline.kernel.types import mending
from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.tools.hints import Scope, parts_of
from wakeline.workers.tools.schema import Definitions

MAX_PROBLEMS = 10


class Mismatch(ValueError):
    """A value does not fit its type. The message is for the model."""


@dataclass(frozen=True)
class Declared:
    """A hint and its setting. With `is_closed`, a class takes no unknown fields unless it says so."""

    hint: Any
    definitions: Definitions
    scope: Scope
    is_closed: bool

    @cached_property
    def parts(self) -> list[Any]:
        return parts_of(self.hint, self.scope)

    @cached_property
    def open_classes(self) -> set[str]:
        """The titles of the classes that are set to allow or ignore unknown fields."""
        return {
            (config.get("title") or part.__name__).partition("[")[0]
            for part in self.parts
            if isinstance(part, type)
            for config in [getattr(part, "model_config", None) or getattr(part, "__pydantic_config__", {})]
            if config.get("extra") in ("allow", "ignore")
        }


class Converter(ABC):
    """A hint that is not supported raises TypeError.

    `schema` refers to the declared `definitions`, and `whole_schema` stands by itself.
    """

    def __init__(self, declared: Declared) -> None:
        self._declared = declared
        prefix = declared.definitions.new_scope()
        self.schema, named = self._schemas(prefix)
        for each in (self.schema, *named.values()) if declared.is_closed else ():
            if "properties" in each and each.get("title", "").partition("[")[0] not in declared.open_classes:
                each.setdefault("additionalProperties", False)
        declared.definitions.add(prefix, named)
        self.whole_schema = declared.definitions.compact(self.schema)

    def convert(self, value: Any) -> Any:
        """Plain JSON values as new objects of this type. Raises Mismatch, or what a user's validator does."""
        try:
            # Going through JSON gives JSON's rules for dates and tuples, and shares nothing with `value`.
            converted = self._decode(msgspec.json.encode(value), value)
        except Mismatch as mismatch:
            unknown = self._read(value).unknown_field
            raise Mismatch(f"{unknown}; {mismatch}" if unknown else str(mismatch)) from None
        if fault := self._overlooked(value):
            raise Mismatch(fault)
        return converted

    @abstractmethod
    def to_plain(self, converted: Any) -> Any:
        """The reverse of `convert`."""

    @abstractmethod
    def _schemas(self, prefix: str) -> tuple[JsonObject, dict[str, JsonObject]]:
        """The hint's schema, and those of the classes that it refers to, as `prefix` and a name."""

    @abstractmethod
    def _decode(self, encoded: bytes, value: Any) -> Any: ...

    @abstractmethod
    def _overlooked(self, value: Any) -> str:
        """What the schema rules out and the library has taken, such as a misspelt optional field."""

    def _read(self, value: Any) -> mending.Reading:
        return mending.read(self.whole_schema, value)
