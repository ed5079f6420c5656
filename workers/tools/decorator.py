"""The `tool` decorator, which turns a function into something that a model can call."""

import math
import sys
from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar, get_args, overload

from wakeline.kernel.types.definition import TOOL_NAME, EffectClass, ToolSpec
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.common.context import ToolContext
from wakeline.workers.tools.arguments import Arguments
from wakeline.workers.tools.signature import Signature, name_of

P = ParamSpec("P")
R = TypeVar("R")


class Tool(Generic[P, R]):
    """A function with its schema and its crash rule, made by `tool`. It can still be called directly."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None,
        description: str | None,
        effect: EffectClass,
        timeout: float,
        sequential: bool,
        approval: bool,
        reconcile: Callable[..., Any] | None,
        scope: Mapping[str, Any],
    ) -> None:
        if isinstance(function, Tool):
            raise SetupError(f"`{function._spec.name}` is a tool already. To vary it, pass its `.function`.")
        if not callable(function):
            raise SetupError("`tool` takes a function. Its options go by keyword, as in `@tool(name=...)`.")
        name = name_of(function) if name is None else name
        _check_options(name, effect, timeout)
        if not isinstance(approval, bool):
            raise SetupError(
                f"Tool `{name}`: `approval` is True or False. To ask for some calls, use a hook."
            )
        signature = Signature(function, f"Tool `{name}`", scope)
        documented, descriptions = signature.documentation()
        self._arguments = Arguments(signature, descriptions)
        self._context_parameter = signature.context_parameter
        self._reconciler = None if reconcile is None else _reconciler(reconcile, signature, effect, scope)

        update_wrapper(self, function, updated=())
        self.function = function
        self._reconcile = reconcile
        self._is_async = signature.is_async
        self._reconcile_is_async = self._reconciler is not None and self._reconciler.is_async
        self._spec: ToolSpec = ToolSpec(
            name,
            storable_text(documented if description is None else description),
            self._arguments.schema,
            effect,
            bool(sequential),
            math.ceil(timeout * 1000),
            reconcile is not None,
            approval,
        )

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self._spec.name} ({self._spec.effect})>"

    def _parse(self, arguments: JsonObject) -> dict[str, Any]:
        """A model's arguments as new objects of the hinted types. Raises ToolError if they do not fit."""
        return self._arguments.parse(arguments)

    def _bind(self, ctx: ToolContext, parsed: dict[str, Any]) -> Callable[[], R]:
        """The function with its arguments bound."""
        return _bound(self.function, self._context_parameter, ctx, parsed)

    def _bind_reconcile(self, ctx: ToolContext, parsed: dict[str, Any]) -> Callable[[], Any]:
        """`reconcile` with its arguments bound. They include the defaults that the tool's function used."""
        if self._reconcile is None or self._reconciler is None:
            raise SetupError(f"Tool `{self._spec.name}` has no `reconcile` function.")
        arguments = self._arguments.defaults | parsed
        if not self._reconciler.takes_any_keyword:
            arguments = {name: arguments[name] for name in self._reconciler.parameters if name in arguments}
        return _bound(self._reconcile, self._reconciler.context_parameter, ctx, arguments)


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    effect: EffectClass = "write",
    timeout: float = 120,
    sequential: bool = False,
    approval: bool = False,
    reconcile: Callable[..., Any] | None = None,
) -> Tool[P, R]: ...


@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    effect: EffectClass = "write",
    timeout: float = 120,
    sequential: bool = False,
    approval: bool = False,
    reconcile: Callable[..., Any] | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...


def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    effect: EffectClass = "write",
    timeout: float = 120,
    sequential: bool = False,
    approval: bool = False,
    reconcile: Callable[..., Any] | None = None,
) -> Any:
    """Make a plain or async function a tool. Its schema comes from its hints and its docstring.

    A parameter hinted as `ToolContext` is filled in by the worker, and hidden from the model.

    Args:
        name: What the model calls it. The default is the function's name.
        description: What the model is told. The default is the docstring.
        effect: What happens after a crash during a call. `read` and `idempotent` tools run again with the
            same `ctx.idempotency_key`; a `write` tool never does, and its outcome is `unknown`.
        timeout: Seconds that one call may take.
        sequential: Run alone and in call order, not beside the reply's other calls.
        approval: Each call waits until a person has approved it.
        reconcile: For a `write` tool, a function that finds out what an interrupted call did. It may
            take the context and any of the tool's arguments by name. It returns the real result, or
            None when it cannot tell.
    """
    declare = partial(
        Tool,
        name=name,
        description=description,
        effect=effect,
        timeout=timeout,
        sequential=sequential,
        approval=approval,
        reconcile=reconcile,
        # Postponed hints may name types that are local to the caller.
        scope=sys._getframe(1).f_locals,
    )
    return declare if function is None else declare(function)


def _check_options(name: object, effect: object, timeout: object) -> None:
    if not isinstance(name, str) or not TOOL_NAME.fullmatch(name):
        raise SetupError(
            f"{name!r} cannot name a tool: providers take 1 to 64 ASCII letters, digits, `_` and `-`. "
            "Give it another with `tool(name=...)`."
        )
    if effect not in get_args(EffectClass):
        raise SetupError(f'Tool `{name}` has the effect {effect!r}. Use "read", "idempotent" or "write".')
    check_timeout(f"Tool `{name}`", timeout)


def check_timeout(owner: str, timeout: object) -> None:
    # The upper bound keeps the milliseconds exact wherever JSON numbers are floats.
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < 1e12:
        raise SetupError(f"{owner} has the timeout {timeout!r}. Give a finite number of seconds above 0.")


def _reconciler(
    reconcile: Callable[..., Any], of_tool: Signature, effect: EffectClass, scope: Mapping[str, Any]
) -> Signature:
    label = f"{of_tool.label}: `reconcile`"
    if effect != "write":
        raise SetupError(f'{label} is only for "write" tools; others just run again. Remove it.')
    if not callable(reconcile):
        raise SetupError(f"{label} must be a function, not {type(reconcile).__name__}.")
    signature = Signature(reconcile, label, scope)
    for name, parameter in signature.parameters.items():
        if name not in of_tool.parameters and parameter.default is parameter.empty:
            raise SetupError(
                f"{label} needs `{name}`, which the tool does not take. "
                f"It may take a ToolContext and any of: {', '.join(of_tool.parameters) or 'nothing else'}."
            )
    return signature


def _bound(
    function: Callable[..., R], context_parameter: str | None, ctx: ToolContext, arguments: dict[str, Any]
) -> Callable[[], R]:
    if context_parameter is None:
        return partial(function, **arguments)
    return partial(function, **{**arguments, context_parameter: ctx})
