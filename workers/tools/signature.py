"""Reads a tool function's parameters and type hints, and calls it by them."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common.context import ToolContext
from wakeline.workers.tools import wrappers
from wakeline.workers.tools.hints import Scope, choices_of, is_context


class Signature:
    """`parameters` leaves out the context, `**kwargs`, and what partials and bound methods have `fixed`.

    `label` starts error messages. `instance` names the parameter of a method that is not bound yet.
    """

    def __init__(self, function: Callable[..., Any], label: str, scope: Scope) -> None:
        self.label = label
        layers = wrappers.layers_of(function)
        self.code, self.fixed = layers[-1], wrappers.fixed_arguments(layers)
        try:
            declared = wrappers.parameters_of(function).values()
        except (TypeError, ValueError) as error:
            raise SetupError(f"{label} has no signature to read. Wrap it in a function of yours.") from error
        self._globals = getattr(
            self.code.__init__ if inspect.isclass(self.code) else self.code, "__globals__", {}
        )
        *outer, _ = getattr(self.code, "__qualname__", "").split(".")
        # ToolContext is often imported for type checkers only.
        self.scope = {"ToolContext": ToolContext, **scope}
        self.is_async = wrappers.is_async(function)

        self.names = {*self.fixed, *(each.name for each in declared)}
        free = [each for each in declared if each.name not in self.fixed or each.kind is each.VAR_KEYWORD]
        self.instance = free.pop(0).name if free and _is_instance(free[0], outer) else None
        self._by_position = [each for each in free if each.kind is each.POSITIONAL_ONLY]
        self._context_parameter: str | None = None
        self.takes_any_keyword = False
        self.parameters: dict[str, inspect.Parameter] = {}
        for parameter in free:
            self._take(parameter)
        is_by_position = any(each.name == self._context_parameter for each in self._by_position)
        self._context_keyword = None if is_by_position else self._context_parameter

    def takes(self, name: str) -> bool:
        """Whether a model may give an argument of this name."""
        is_reserved = name == self._context_keyword or name in self.fixed
        return name in self.parameters or (self.takes_any_keyword and not is_reserved)

    def bind(
        self, function: Callable[..., Any], ctx: ToolContext, arguments: dict[str, Any]
    ) -> Callable[[], Any]:
        keywords, context = dict(arguments), self._context_parameter
        first = [
            ctx if each.name == context else keywords.pop(each.name, each.default)
            for each in self._by_position
        ]
        if self._context_keyword:
            keywords[self._context_keyword] = ctx
        return partial(function, *first, **keywords)

    def hint_of(self, parameter: inspect.Parameter) -> Any:
        """Resolve one parameter's hint alone, so that an unresolvable return type does no harm."""
        if parameter.annotation is parameter.empty:
            return Any
        annotated = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        try:
            return get_type_hints(annotated, self._globals, self.scope, include_extras=True)["hint"]
        except (NameError, AttributeError, SyntaxError, TypeError) as error:
            raise SetupError(
                f"{self.label}: the hint of `{parameter.name}` cannot be resolved: {error}. "
                "Define or import the type above the tool, and not under `TYPE_CHECKING`."
            ) from error

    def _take(self, parameter: inspect.Parameter) -> None:
        name = parameter.name
        if parameter.kind is parameter.VAR_KEYWORD:
            self.takes_any_keyword = True
        elif parameter.kind is parameter.VAR_POSITIONAL:
            raise SetupError(
                f"{self.label} takes `*{name}`, but arguments come by name. Take a list instead. "
                "If a decorator does this, give it `functools.wraps`."
            )
        elif self._is_context(parameter):
            if self._context_parameter is not None:
                raise SetupError(f"{self.label} takes the ToolContext twice. Remove `{name}`.")
            self._context_parameter = name
        else:
            self.parameters[name] = parameter

    def _is_context(self, parameter: inspect.Parameter) -> bool:
        if parameter.annotation is parameter.empty:
            return parameter.name == "ctx"
        try:
            choices = choices_of(self.hint_of(parameter))
        except SetupError:
            return False  # Reported later, if the hint is needed for a schema.
        for cls in filter(is_context, choices):
            if added := _added_by(cls):
                raise SetupError(
                    f"{self.label}: `{parameter.name}` would be a plain ToolContext, which has no `{added}`. "
                    "Hint it as one, and keep your own values in `ctx.deps`."
                )
        return any(map(is_context, choices))


def _is_instance(first: inspect.Parameter, outer: list[str]) -> bool:
    if first.annotation is first.empty:
        return first.name in ("self", "cls")
    return first.name == "self" and outer[-1:] not in ([], ["<locals>"])


def _added_by(subclass: type) -> str | None:
    """A subclass may narrow hints, such as that of `deps`. Anything more would be missing in a call."""
    known = {each.name for each in fields(ToolContext)}
    own = [base for base in subclass.__mro__ if is_context(base) and base is not ToolContext]
    names = [name for base in own for name in (*vars(base), *inspect.get_annotations(base))]
    return next((name for name in names if not name.startswith("__") and name not in known), None)
