"""A tool's options, and their checks."""

import math
from collections.abc import Callable
from typing import Any, TypedDict, get_args

from wakeline.kernel.types.definition import TOOL_NAME, EffectClass, ToolSpec
from wakeline.kernel.types.errors import SetupError


class Options(TypedDict, total=False):
    name: str | None
    description: str | None
    effect: EffectClass
    timeout: float
    retries: int
    sequential: bool
    approval: bool
    reconcile: Callable[..., Any] | None


class _Word(str):
    __slots__ = ()


class _Number(int): ...


class _No(int):
    def __repr__(self) -> str:
        return "False"


# The defaults. They differ from the same values given by a caller, which replace those of a wrapped tool.
WRITE: Any = _Word("write")
TWO_MINUTES: Any = _Number(120)
NO_RETRIES: Any = _Number(0)
NO: Any = _No()
_NEVER_NONE = ("effect", "timeout", "retries", "approval", "parameters")


def given(**options: Any) -> dict[str, Any]:
    """The options that a caller has set."""
    return {
        name: value
        for name, value in options.items()
        if not isinstance(value, _Word | _Number | _No) and (value is not None or name in _NEVER_NONE)
    }


def spec_from(name: Any, options: dict[str, Any]) -> ToolSpec:
    """A spec that still lacks the description and the schema. Raises SetupError for a bad option."""
    if not isinstance(name, str) or not TOOL_NAME.fullmatch(name):
        raise SetupError(
            f"{name!r} cannot name a tool: providers take 1 to 64 ASCII letters, digits, `_` and `-`. "
            "Give it another with `tool(..., name=...)`."
        )
    effect, timeout = options.get("effect", "write"), options.get("timeout", TWO_MINUTES)
    if effect not in get_args(EffectClass):
        raise SetupError(f'Tool `{name}` has the effect {effect!r}. Use "read", "idempotent" or "write".')
    check_timeout(f"Tool `{name}`", timeout)
    if not isinstance(approval := options.get("approval", False), bool):
        raise SetupError(f"Tool `{name}`: `approval` is True or False. To ask for some calls, use a hook.")
    if not isinstance(options.get("description", ""), str):
        raise SetupError(f"Tool `{name}`: `description` must be a string.")
    if type(retries := options.get("retries", 0)) is not int or not 0 <= retries < 1e12:
        raise SetupError(f"Tool `{name}`: `retries` is {retries!r}. Give a whole number from 0.")
    if retries and effect == "write":
        raise SetupError(
            f"Tool `{name}` has `retries`, but a `write` tool never runs twice for one call. If it is safe "
            'to repeat, give it `effect="idempotent"` or `effect="read"`. Otherwise set `retries=0`.'
        )
    is_sequential, reconciles = bool(options.get("sequential")), "reconcile" in options
    timeout_ms = math.ceil(timeout * 1000)
    return ToolSpec(name, "", {}, effect, is_sequential, timeout_ms, reconciles, approval, retries=retries)


def check_timeout(owner: str, timeout: object) -> None:
    # The upper bound keeps the milliseconds exact wherever JSON numbers are floats.
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < 1e12:
        raise SetupError(f"{owner} has the timeout {timeout!r}. Give a finite number of seconds above 0.")
