"""Reads a tool function's parameters, type hints and docstring."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints

import docstring_parser

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common.context import ToolContext


class Signature:
    """`parameters` leaves out the context, `**kwargs` and what a partial has fixed.

    `label` starts error messages. `scope` holds the local names that postponed hints may use.
    """

    def __init__(self, function: Callable[..., Any], label: str, scope: Mapping[str, Any]) -> None:
        self.label = label
        self._code, fixed = _unwrapped(function)
        try:
            declared = inspect.signature(function).parameters.values()
        except (TypeError, ValueError) as error:
            raise SetupError(f"{label} has no signature to read. Wrap it in a function of yours.") from error
        self._globals = getattr(self._code, "__globals__", {})
        is_local = "<locals>" in getattr(self._code, "__qualname__", "")
        # ToolContext is often imported for type checkers only.
        self._locals = {"ToolContext": ToolContext, **(scope if is_local else {})}
        self.is_async = _is_async(function)
        if inspect.isgeneratorfunction(self._code) or inspect.isasyncgenfunction(self._code):
            raise SetupError(f"{label} is a generator. Collect its items and return them as one value.")

        self.context_parameter: str | None = None
        self.takes_any_keyword = False
        self.parameters: dict[str, inspect.Parameter] = {}
        for position, parameter in enumerate(each for each in declared if each.name not in fixed):
            self._take(parameter, is_first=position == 0)

    def hint_of(self, parameter: inspect.Parameter) -> Any:
        """Resolve one parameter's hint alone, so that an unresolvable return type does no harm."""
        if parameter.annotation is parameter.empty:
            return Any
        annotated = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        try:
            return get_type_hints(annotated, self._globals, self._locals, include_extras=True)["hint"]
        except (NameError, AttributeError, SyntaxError, TypeError) as error:
            raise SetupError(
                f"{self.label}: the hint of `{parameter.name}` cannot be resolved: {error}. "
                "Define or import the type above the tool, and not under `TYPE_CHECKING`."
            ) from error

    def documentation(self) -> tuple[str, dict[str, str]]:
        """The docstring's description, and those of its parameters."""
        parsed = docstring_parser.parse(inspect.getdoc(self._code) or "")
        descriptions = {
            each.arg_name: " ".join(each.description.split()) for each in parsed.params if each.description
        }
        return (parsed.description or "").strip(), descriptions

    def _take(self, parameter: inspect.Parameter, is_first: bool) -> None:
        name = parameter.name
        is_bare_first = is_first and parameter.annotation is parameter.empty
        if parameter.kind is parameter.VAR_KEYWORD:
            self.takes_any_keyword = True
        elif parameter.kind is parameter.VAR_POSITIONAL:
            raise SetupError(
                f"{self.label} takes `*{name}`, but arguments come by name. Take a list instead."
            )
        elif parameter.kind is parameter.POSITIONAL_ONLY:
            raise SetupError(f"{self.label} takes `{name}` by position only. Remove the `/`.")
        elif is_bare_first and name in ("self", "cls"):
            raise SetupError(f"{self.label} is a method with no instance. Write `tool(instance.method)`.")
        elif (is_bare_first and name == "ctx") or self._is_context(parameter):
            if self.context_parameter is not None:
                raise SetupError(f"{self.label} takes the ToolContext twice. Remove `{name}`.")
            self.context_parameter = name
        else:
            self.parameters[name] = parameter

    def _is_context(self, parameter: inspect.Parameter) -> bool:
        try:
            hint = self.hint_of(parameter)
        except SetupError:
            return False  # Reported later, if the hint is needed for a schema.
        return hint in (ToolContext, ToolContext | None)


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def _unwrapped(function: Any) -> tuple[Any, set[str]]:
    """The function under any partials and decorators, and the keywords that the partials fix."""
    fixed: set[str] = set()
    while True:
        if isinstance(function, partial):
            fixed.update(function.keywords)
            function = function.func
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif inspect.isroutine(function) or inspect.isclass(function):
            return function, fixed
        else:
            return function.__call__, fixed


def _is_async(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    # A callable object is async if its `__call__` is, or, for a Tool, the function that it wraps.
    called = function if inspect.isroutine(function) else getattr(function, "__wrapped__", function)
    return any(map(inspect.iscoroutinefunction, (called, function.__call__)))
