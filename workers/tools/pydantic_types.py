"""Support for pydantic types in hints. Pydantic is imported only when such a type is found."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import TypeAdapter


def is_pydantic_type(cls: object) -> bool:
    return isinstance(cls, type) and (
        hasattr(cls, "__pydantic_validator__") or hasattr(cls, "__get_pydantic_core_schema__")
    )


def is_pydantic_constraint(value: object) -> bool:
    """Whether this is `Field(...)`, a validator or the like."""
    return type(value).__module__.partition(".")[0] in ("pydantic", "annotated_types")


def adapter_for(hint: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(hint)


adapter_for_class = lru_cache(maxsize=1024)(adapter_for)


def validate(adapter: "TypeAdapter[Any]", encoded: bytes) -> Any:
    """Raises ValueError with a line that leaves out pydantic's links and its copy of the input."""
    from pydantic import ValidationError

    try:
        # Strict, or the string "true" could pass a hook that looks for `true`, and reach the tool as True.
        return adapter.validate_json(encoded, strict=True)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
            for problem in error.errors()[:10]
        ]
        raise ValueError("; ".join(problems)) from None


def dump(value: Any) -> Any:
    """A pydantic value as plain JSON values."""
    return adapter_for_class(value.__class__).dump_python(value, mode="json", by_alias=True)
