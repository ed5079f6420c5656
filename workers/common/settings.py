"""Settings come from arguments first, then from `WAKELINE_*` variables."""

import os
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import msgspec

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.limits import Limits

Number = TypeVar("Number", int, float)
Durability: TypeAlias = Literal["master", "replicated"]


def variable(name: str) -> str | None:
    return os.environ.get(f"WAKELINE_{name.upper()}", "").strip() or None


def namespace_from(given: str | None) -> str:
    return given if given is not None else variable("namespace") or "wakeline"


def is_replicated(given: str | None) -> bool:
    source, value = (
        ("WAKELINE_DURABILITY", variable("durability")) if given is None else ("`durability`", given)
    )
    if value is not None and str(value).lower() not in get_args(Durability):
        raise SetupError(f"{source} is {value!r}. Set it to one of: {', '.join(get_args(Durability))}.")
    return str(value).lower() == "replicated"


def number(name: str, given: Any, kind: type[Number], least: float, most: float = 1e9) -> Number | None:
    """A numeric setting from the argument or its variable, or None if neither is set."""
    source, value = f"`{name}`", given
    if given is None:
        source, value = f"WAKELINE_{name.upper()}", variable(name)
    if value is None:
        return None
    try:
        found = msgspec.convert(value, kind, strict=given is not None)
    except msgspec.ValidationError:
        found = None
    if found is None or not least <= found <= most:
        what = "a whole number" if kind is int else "a number"
        raise SetupError(f"{source} is {value!r}. Set it to {what} from {least:g} to {most:,.0f}.")
    return found


def limits_from(given: Limits | None, defaults: Limits | None = None) -> Limits:
    if given is not None:
        return given
    changes = {
        field.name: value
        for field in msgspec.structs.fields(Limits)
        if (value := number(field.name, None, field.type, 0.001, 2**39)) is not None
    }
    return Limits(**msgspec.structs.asdict(defaults or Limits()) | changes)
