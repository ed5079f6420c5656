"""Looks through the ways of wrapping a function: decorators, partials, bound methods and objects."""

import dis
import inspect
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise
from types import CodeType, FunctionType, MethodType
from typing import Any


def layers_of(function: Any) -> list[Any]:
    """From the function itself down to the code that it wraps."""
    # `type` is asked, since a proxy fools `isinstance`.
    if issubclass(type(function), partial):
        inner = function.func
    elif type(function) is MethodType:
        inner = function.__func__
    elif hasattr(function, "__wrapped__"):
        inner = function.__wrapped__
    elif inspect.isroutine(function) or inspect.isclass(function) or not callable(function):
        return [function]
    else:
        inner = function.__call__
    return [function, *layers_of(inner)]


def parameters_of(function: Any, **options: Any) -> Mapping[str, inspect.Parameter]:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # A hint may name what only type checkers import.
        options["annotation_format"] = Format.FORWARDREF
    return inspect.signature(function, **options).parameters


def fixed_arguments(layers: list[Any]) -> dict[str, Any]:
    """What the partials and bound methods have fixed, by parameter name."""
    fixed: dict[str, Any] = {}
    for layer, inner in reversed(list(pairwise(layers))):
        is_partial = issubclass(type(layer), partial)
        if values := layer.args if is_partial else (layer.__self__,) if type(layer) is MethodType else ():
            with suppress(ValueError):  # Some built-in functions have no signature.
                declared = parameters_of(inner).values()
                names = [each.name for each in declared if each.kind <= each.POSITIONAL_OR_KEYWORD]
                fixed.update(zip(names, values, strict=False))
        fixed.update(layer.keywords if is_partial else {})
    return fixed


def within_reach(layers: list[Any]) -> list[Any]:
    """The tools and other wrappers that these layers hold or name, and so may call."""
    return list(filter(_is_wrapper, named_by(layers)))


def named_by(layers: list[Any]) -> list[Any]:
    fixed = fixed_arguments(layers)
    values = [each for layer in layers if issubclass(type(layer), partial) for each in layer.args]
    for layer in layers:
        if type(layer) is MethodType:  # What it overrides, which `super()` reaches.
            owner = layer.__self__ if inspect.isclass(layer.__self__) else type(layer.__self__)
            values += [vars(base).get(name_of(layer)) for base in owner.__mro__]
        if type(layer) is FunctionType:
            values += _named_in(layer.__code__, ChainMap(fixed, _variables_of(layer), layer.__globals__))
    return [each for each in values if each is not None]


def name_of(function: Any) -> str:
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def is_async(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    # A callable object is async if its `__call__` is, or the function that it wraps.
    called = function if inspect.isroutine(function) else getattr(function, "__wrapped__", function)
    return any(map(inspect.iscoroutinefunction, (called, function.__call__)))


def _is_wrapper(value: object) -> bool:
    """A lazy proxy or the stub of a remote service may act when it is asked for an attribute."""
    wrapped = inspect.getattr_static(value, "__wrapped__", None)
    return type(value) in (partial, MethodType) or callable(wrapped)


def _variables_of(function: FunctionType) -> dict[str, Any]:
    """Its defaults, and what it closes over."""
    declared = parameters_of(function, follow_wrapped=False)
    variables = {name: each.default for name, each in declared.items()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            variables[name] = cell.cell_contents
    return variables


def _named_in(code: CodeType, known: Mapping[str, Any]) -> Iterator[Any]:
    """The values of the names that the code loads, such as `refund`, `shop.refund` and `tools["refund"]`."""
    value = None
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            value = None if value is None else inspect.getattr_static(value, step.argval, None)
        elif step.opname.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")):
            value = known.get(step.argval if isinstance(step.argval, str) else step.argval[-1])
        elif type(value) is dict and type(step.argval) is str:
            value = value.get(step.argval)
        elif isinstance(step.argval, CodeType):
            yield from _named_in(step.argval, known)
        elif step.opname != "EXTENDED_ARG":
            value = None
        yield value
