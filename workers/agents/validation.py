"""Validation of the arguments of `Agent`, `State` and `Skill`."""

import inspect
import re
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.tools.decorator import Tool, as_tool

_LABEL = re.compile(r"[\w-]{1,64}")
_CENTURY_SECONDS = 36500 * 86400


def check_label(kind: str, name: Any) -> str:
    if not isinstance(name, str) or not _LABEL.fullmatch(name):
        raise SetupError(f"{name!r} cannot name a {kind}. Use 1 to 64 letters, digits, `-` and `_`.")
    return name


def checked_list(owner: str, setting: str, value: Any, kind: type = object) -> list[Any]:
    if isinstance(value, str | dict) or not isinstance(value, Iterable):
        raise SetupError(f"{owner}: `{setting}` takes a list. Put the value in brackets.")
    items = list(value)
    for item in items:
        if not isinstance(item, kind):
            raise SetupError(f"{owner}: `{setting}` takes {kind.__name__} objects, not {item!r}.")
    return items


def checked_tools(owner: str, value: Any) -> list[Tool[..., Any]]:
    tools = list(map(as_tool, checked_list(owner, "tools", value)))
    if name := first_duplicate(each._spec.name for each in tools):
        raise SetupError(f"{owner} has two tools named `{name}`. Rename one.")
    return tools


def first_duplicate(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def duration_ms(owner: str, setting: str, span: Any) -> int | None:
    if span is None:
        return None
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if type(seconds) not in (int, float) or not 0 < seconds <= _CENTURY_SECONDS:
        raise SetupError(
            f"{owner}: `{setting}` is {span!r}. Give a timedelta or seconds, above 0 and up to 100 years."
        )
    return max(int(seconds * 1000), 1)


def takes_args(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True
