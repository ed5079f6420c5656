"""The `tool` decorator, which turns a function into something that a model can call."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from itertools import takewhile
from types import CodeType, FrameType, MethodType
from typing import Any, Generic, ParamSpec, Self, TypeVar, Unpack, overload

from wakeline.kernel.types.definition import EffectClass, ToolSpec
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.common.context import ToolContext
from wakeline.workers.common.logs import log
from wakeline.workers.tools.arguments import Arguments, HintedArguments
from wakeline.workers.tools.docstrings import split_docstring
from wakeline.workers.tools.hints import locals_for
from wakeline.workers.tools.libraries.adapt import adapt, with_options
from wakeline.workers.tools.options import NO, NO_RETRIES, TWO_MINUTES, WRITE, Options, given, spec_from
from wakeline.workers.tools.reconciler import Reconciler
from wakeline.workers.tools.schema_arguments import SchemaArguments
from wakeline.workers.tools.signature import Signature
from wakeline.workers.tools.wrappers import layers_of, name_of, within_reach

P = ParamSpec("P")
R = TypeVar("R")


class Tool(Generic[P, R]):
    """A function with its schema and options, made by `tool` or `Tool.from_schema`.

    Arguments are read as in Pydantic's strict JSON mode, with these differences:

    - An unknown field is refused at any depth, unless its class sets `extra` to `"allow"` or `"ignore"`.
    - `true` is not the choice 1, and a string of digits is not a time.
    - Each argument is validated by itself, and only under the name that the schema shows.
    - If a `before` or `wrap` validator would make strict mode refuse valid JSON, lax mode is used.
    - msgspec structs, `msgspec.Meta` and `typing.TypedDict` work too. `bytes` are base64, but they are text
      inside a Pydantic model, or if the parameter has a `Field` or a validator.
    - `*args`, `**kwargs` and a rule that would be ignored are each a `SetupError`.

    A wrapper made with `functools.wraps` or `functools.partial` keeps the options, and runs after any
    approval. What a partial fixes is hidden from the model.

    Calling a tool directly runs it at once, without approval. So a function in `tools` whose own code calls a
    tool that has `approval` must set `approval` itself. If it does not, a bare function, a lambda or one with
    the same name is a `SetupError`, and any other tool logs a warning.

    Attributes:
        function: The bare function, without the options.
    """

    # With `__code__`, these make `inspect.iscoroutinefunction` true of an async tool. Decorators ask it.
    __defaults__ = __kwdefaults__ = None

    def __init__(self, target: Any, options: dict[str, Any], caller: FrameType | None) -> None:
        """`options` are those that the caller has set. They replace the target's own.

        With no `caller`, the target stands in a list of tools as it is.
        """
        function, own, wrapped = adapt(target, options) or (target, {}, target)
        if not callable(function):
            raise SetupError(
                f"`tool` takes a function, and this is of type {type(target).__name__}. "
                "Its options go by keyword, as in `@tool(name=...)`."
            )
        inner = _tool_under(wrapped)
        if inner and inner is target:
            function = with_options(inner.function, options)
        elif inner and inner._spec.kind != "function":
            raise SetupError(f"`{inner._spec.name}` is answered by a person, so a wrapper would never run.")
        inherited = dict(inner._options) if inner else {}
        if options.get("effect", "write") != "write":
            inherited.pop("reconcile", None)
        options = inherited | own | options
        spec = spec_from(options.get("name", name_of(function)), options)
        scope = inner._signature.scope if inner else locals_for(layers_of(function)[-1], caller)
        signature = Signature(function, f"Tool `{spec.name}`", scope)
        # A given schema has no place for what the docstring says of the parameters.
        names = () if "parameters" in options else signature.names
        documented, descriptions = split_docstring(inspect.getdoc(signature.code) or "", names)

        update_wrapper(self, function, updated=())
        self.__name__ = name_of(target) if wrapped is target else spec.name
        self.function: Callable[P, R] = function
        self._options: dict[str, Any] = options
        self._signature: Signature = signature
        self._arguments: Arguments = (
            SchemaArguments(signature, options["parameters"])
            if "parameters" in options
            else HintedArguments(signature, descriptions)
        )
        self._spec: ToolSpec = spec.replace(
            description=storable_text(options.get("description", documented)),
            parameters=self._arguments.schema,
            kind=inner._spec.kind if inner else "function",
        )
        self._is_async = signature.is_async
        if "approval" not in options and inner is not target:
            for called in _called_by(wrapped):
                self._check_direct_call(name_of(wrapped), called, is_bare=caller is None)
        self._reconcile = (
            Reconciler(options["reconcile"], signature, self._spec) if "reconcile" in options else None
        )

    @staticmethod
    def from_schema(
        function: Callable[..., Any],
        /,
        *,
        parameters: Mapping[str, Any],
        name: str | None = None,
        description: str | None = None,
        effect: EffectClass = WRITE,
        timeout: float = TWO_MINUTES,
        retries: int = NO_RETRIES,
        sequential: bool = NO,
        approval: bool = NO,
        reconcile: Callable[..., Any] | None = None,
    ) -> "Tool[..., Any]":
        """Make a tool from a JSON Schema instead of type hints.

        Args:
            function: It gets the arguments by keyword, as JSON values. It may also take the `ToolContext`.
            parameters: The JSON Schema of the arguments. They are checked against it, except for `format`.
            name, description, effect, timeout, retries, sequential, approval, reconcile: As for `tool`.
        """
        options = given(
            parameters=parameters,
            name=name,
            description=description,
            effect=effect,
            timeout=timeout,
            retries=retries,
            sequential=sequential,
            approval=approval,
            reconcile=reconcile,
        )
        return Tool(function, options, sys._getframe(1))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        # Only a workflow's event loop has this. There the call would take effect again on each replay.
        if self._spec.effect != "read" and (refuse := getattr(asyncio._get_running_loop(), "refuse", None)):
            refuse(f"calls the tool `{self._spec.name}` directly", "Use `await flow.call(tool, ...)`.")
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """A tool that is declared on a method binds as the method would."""
        return MethodType(self, instance) if instance is not None and self._signature.instance else self

    @property
    def __code__(self) -> CodeType:
        return (_coroutine if self._is_async else _routine).__code__

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<Tool {self._spec.name} ({self._spec.effect})>"

    def _parse(self, arguments: JsonObject) -> dict[str, Any]:
        """A model's arguments as new objects of the hinted types. Raises ToolError if they do not fit."""
        return self._arguments.parse(arguments)

    def _bind(self, ctx: ToolContext, parsed: dict[str, Any]) -> Callable[[], Any]:
        """The function with its arguments bound."""
        return self._signature.bind(self.function, ctx, parsed)

    def _check_direct_call(self, name: str, called: "Tool[..., Any]", is_bare: bool) -> None:
        """A direct call asks nobody. A new tool may make one, but not a stand-in for the old."""
        is_namesake = name == name_of(called) or self._spec.name == called._spec.name
        problem = (
            f"{self._signature.label} calls the tool `{called._spec.name}` directly, so without that tool's "
            "`approval` and other options. Wrap it with `functools.wraps` or `functools.partial` to keep "
            "them, or say what you want with `tool(..., approval=...)`."
        )
        if called._spec.approval and not (is_bare or is_namesake or name == "<lambda>"):
            log.warning("%s", problem)
        elif called._spec.approval or (is_bare and is_namesake and called._options):
            raise SetupError(problem)


@overload
def tool(function: Callable[P, R], /, **options: Unpack[Options]) -> Tool[P, R]: ...  # type: ignore[overload-overlap]


@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...


@overload
def tool(function: object, /, **options: Unpack[Options]) -> Tool[..., Any]: ...


def tool(  # type: ignore[misc]
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    effect: EffectClass = WRITE,
    timeout: float = TWO_MINUTES,
    retries: int = NO_RETRIES,
    sequential: bool = NO,
    approval: bool = NO,
    reconcile: Callable[..., Any] | None = None,
) -> Any:
    """Make a function a tool. Its schema comes from its type hints and its docstring.

    A parameter that is hinted as `ToolContext` is filled in by the worker, and hidden from the model.

    Args:
        function: A plain or async function, method or generator. It can also be a tool, a wrapper of one or
            another library's tool, which keeps the options that you do not set here.
        name: What the model calls it. The default is the function's name.
        description: What the model is told. The default is the docstring, without the entries for parameters,
            which go into the schema.
        effect: What happens after a crash during a call. `read` and `idempotent` tools run again with the
            same `ctx.idempotency_key`. A `write` tool never does, and its outcome is `unknown`.
        timeout: The seconds that one attempt may take, not counting a wait for a free thread.
        retries: How many more attempts a `read` or `idempotent` call gets if it times out or raises anything
            but `ToolError`. Each is logged as `tool_retrying`, and has the same key and the last checkpoint.
            An attempt that is lost in a crash does not count. Approvals and hooks apply once to the whole
            call.
        sequential: Run alone and in call order, instead of in parallel with the reply's other calls.
        approval: Make each call wait until a person has approved it.
        reconcile: For a `write` tool, a function that finds out what an interrupted call did. It may take the
            context and any of the tool's arguments by name. It returns the real result, or None if it cannot
            tell. A `default_factory` runs anew for it, so identify the call by `ctx.idempotency_key`.
    """
    options = given(
        name=name,
        description=description,
        effect=effect,
        timeout=timeout,
        retries=retries,
        sequential=sequential,
        approval=approval,
        reconcile=reconcile,
    )
    # Postponed hints may name types that are local to the caller.
    declare = partial(Tool[..., Any], options=options, caller=sys._getframe(1))
    return declare if function is None else declare(function)


def as_tool(target: Any) -> Tool[..., Any]:
    """What stands in a list of `tools`, ready to be called. A bare function is a `write` tool."""
    made = target if _is_tool(target) else Tool[..., Any](target, {}, None)
    if made._signature.instance:
        raise SetupError(
            f"{made._signature.label} is a method with no instance. Write `instance.method`. "
            "If a decorator hides the instance, call it from another method."
        )
    return made


def _is_tool(value: object) -> bool:
    """Not `isinstance`, which a proxy such as wrapt's passes. Its wrapper would then never run."""
    return issubclass(type(value), Tool)


def _tool_under(function: object) -> Tool[..., Any] | None:
    return next(filter(_is_tool, layers_of(function)), None)


def _called_by(function: object) -> list[Tool[..., Any]]:
    """The tools that it may call, other than the one that it wraps. That one's own code has been checked."""
    layers = layers_of(function)
    reached = map(_tool_under, within_reach(list(takewhile(lambda each: not _is_tool(each), layers))))
    return [each for each in reached if each and not any(each is layer for layer in layers)]


def _routine(*args: Any, **kwargs: Any) -> None: ...


async def _coroutine(*args: Any, **kwargs: Any) -> None: ...
