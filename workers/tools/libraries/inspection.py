"""Reads the hints, code and schemas of other libraries' tools."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

from wakeline.kernel.types.definition import ToolSpec
from wakeline.workers.tools.hints import parts_of
from wakeline.workers.tools.wrappers import layers_of


def hints(function: Any) -> dict[str, Any]:
    """The hint of each parameter, and of `return`. One that cannot be resolved stays a string."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return {}
    found = {name: each.annotation for name, each in signature.parameters.items()}
    found["return"] = signature.return_annotation
    scope = getattr(layers_of(function)[-1], "__globals__", {})
    for name, hint in found.items():
        if isinstance(hint, str):
            with contextlib.suppress(Exception):
                found[name] = eval(hint, scope)
    return found


def parts(hint: Any) -> list[type]:
    """Each class in a hint, but not in that class's fields. A marker object counts as its class."""
    found = parts_of(hint, {}, skips=inspect.isclass)
    return [each if inspect.isclass(each) else type(each) for each in found]


def mentions(hint: Any, wanted: type) -> bool:
    return any(wanted in each.__mro__ for each in parts(hint))


def uses_name(function: Any, name: str) -> bool:
    """Whether the function's own code has the name, as that of an exception it raises."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code is not None and name in code.co_names + code.co_freevars


def needs_approval(function: Any) -> bool:
    specs = (inspect.getattr_static(layer, "_spec", None) for layer in layers_of(function))
    return next((spec.approval for spec in specs if isinstance(spec, ToolSpec)), False)


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        schema = list(schema.values())
    if isinstance(schema, list):
        for each in schema:
            yield from subschemas(each)
