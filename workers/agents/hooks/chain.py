"""Runs an agent's hooks in order, and records what each did as a `HookActed` event."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, get_args

import msgspec

from wakeline.kernel.log.events import HookActed
from wakeline.kernel.types.definition import HookPoint, HookSpec
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Reply, Text, ToolResult, ToolUse
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.agents.hooks import edits
from wakeline.workers.agents.hooks.base import Asked, Blocked, Hook, Supplied
from wakeline.workers.agents.hooks.edits import InvalidHookResult, copy_as
from wakeline.workers.common.context import ToolContext
from wakeline.workers.common.countdown import time_limit
from wakeline.workers.common.logs import log
from wakeline.workers.common.user_code import USER_ERRORS, is_closing

Edited = TypeVar("Edited", bound=msgspec.Struct)
HookEvents = tuple[HookActed, ...]

_POINTS: tuple[HookPoint, ...] = get_args(HookPoint)
_MAX_REASON = 4000
_WITHHELD = (Text("The result is withheld, because a hook that checks results failed."),)


def hook_spec(hook: Hook) -> HookSpec:
    if not isinstance(hook, Hook):
        raise SetupError(f"`hooks` takes instances of Hook subclasses, such as `MyHook()`, not {hook!r}.")
    name = storable_text(str(hook.name or type(hook).__name__))
    points = tuple(
        point
        for point in _POINTS
        if getattr(getattr(hook, point), "__func__", None) is not getattr(Hook, point)
    )
    if not points:
        raise SetupError(f"Hook `{name}` does nothing. Define one of: {', '.join(_POINTS)}.")
    for point in points:
        _check_parameters(name, point, getattr(hook, point))
    return HookSpec(name, points)


def _check_parameters(name: str, point: HookPoint, method: Callable[..., Any]) -> None:
    wanted = list(inspect.signature(getattr(Hook, point)).parameters)
    try:
        inspect.signature(method).bind(*wanted[1:])
    except TypeError:
        raise SetupError(f"Hook `{name}` must define it as `{point}({', '.join(wanted)})`.") from None


class HookFailed(Exception):
    def __init__(self, act: HookActed) -> None:
        self.act = act


class HookChain:
    def __init__(self, hooks: Sequence[Hook], limits: Limits, worker: str) -> None:
        self._limits, self._worker = limits, worker
        self.at: dict[HookPoint, list[tuple[str, Callable[..., Any]]]] = {point: [] for point in _POINTS}
        for hook, spec in zip(hooks, map(hook_spec, hooks), strict=True):
            for point in spec.points:
                self.at[point].append((spec.name, getattr(hook, point)))
        self.at["after_model"].reverse()
        self.at["after_tool"].reverse()
        self.listens = bool(self.at["on_error"] or self.at["on_run_start"] or self.at["on_run_end"])

    async def before_model(
        self, ctx: ToolContext, request: ModelRequest, models: Sequence[str]
    ) -> tuple[ModelRequest, HookEvents]:
        """`models` are the names that a hook may switch the request to."""
        return await self._edit(
            "before_model",
            ctx,
            request.replace(messages=list(request.messages)),
            lambda value: (value.replace(messages=list(map(edits.own_message, value.messages))),),
            lambda value, answer: edits.edited_request(value, answer, models),
        )

    async def after_model(self, ctx: ToolContext, reply: Reply) -> tuple[Reply, HookEvents]:
        return await self._edit(
            "after_model", ctx, reply, lambda value: (copy_as(value, Reply),), edits.edited_reply
        )

    async def before_tool(self, ctx: ToolContext, use: ToolUse) -> tuple[Supplied | None, HookEvents]:
        """The first block ends the chain. A block overrides an approval request, which overrides a result."""
        supplied: Supplied | None = None
        acts: HookEvents = ()
        for name, method in self.at["before_tool"]:
            try:
                action = await self.ask(name, "before_tool", _as_action, method, ctx, copy_as(use, ToolUse))
            except HookFailed as failed:
                return None, (failed.act,)
            if isinstance(action, Blocked):
                reason = storable_text(str(action.reason)[:_MAX_REASON])
                return None, (_act(ctx, name, "before_tool", "blocked", reason),)
            if isinstance(action, Asked) and not (acts and acts[0].action == "asked"):
                reason = storable_text(str(action.reason)[:_MAX_REASON])
                supplied, acts = None, (_act(ctx, name, "before_tool", "asked", reason),)
            elif isinstance(action, Supplied) and not acts:
                supplied, acts = action, (_act(ctx, name, "before_tool", "supplied", "supplied the result"),)
        return supplied, acts

    async def after_tool(
        self, ctx: ToolContext, use: ToolUse, result: ToolResult
    ) -> tuple[ToolResult, HookEvents]:
        result, acts = await self._edit(
            "after_tool",
            ctx,
            result,
            lambda value: (copy_as(use, ToolUse), value),
            edits.edited_result,
        )
        return result.replace(content=_WITHHELD) if has_failed(acts) else result, acts

    async def tell(self, point: HookPoint, ctx: ToolContext, *arguments: object) -> None:
        """Notify the `on_*` hooks. The event is already in the log, so their failures are ignored."""
        for name, method in self.at[point]:
            try:
                await self.ask(name, point, lambda _: None, method, ctx, *arguments)
            except HookFailed:
                continue

    async def ask(
        self,
        name: str,
        point: HookPoint,
        check: Callable[[Any], Any],
        function: Callable[..., Any],
        ctx: ToolContext,
        *arguments: object,
    ) -> Any:
        """Call a user's function within the hooks' time limit, and `check` its answer. Raises HookFailed."""
        timer = None
        try:
            answer = function(ctx, *arguments)
            if inspect.isawaitable(answer):
                async with time_limit(self._limits.hook_seconds) as timer:
                    answer = await answer
            return check(answer)
        except USER_ERRORS as error:
            task = None if is_closing(error) else asyncio.current_task()
            if task is None or (isinstance(error, asyncio.CancelledError) and task.cancelling()):
                raise
            # An exception's message may hold a secret, so only its type is stored.
            fault = str(error) if isinstance(error, InvalidHookResult) else f"raised {type(error).__name__}"
            if timer and timer.expired():
                fault = f"took more than {self._limits.hook_seconds:g} s (hook_seconds)"
            message = f"Hook `{name}` {fault} in `{point}`."
            log.error("%s", message, exc_info=error)
            act = _act(ctx, name, point, "raised", message)
            raise HookFailed(msgspec.structs.replace(act, worker=self._worker)) from None

    async def _edit(
        self,
        point: HookPoint,
        ctx: ToolContext,
        value: Edited,
        arguments_for: Callable[[Edited], tuple[Any, ...]],
        checked: Callable[[Edited, Any], Edited],
    ) -> tuple[Edited, HookEvents]:
        acts: HookEvents = ()
        for name, method in self.at[point]:
            arguments = arguments_for(value)

            # Each hook gets its own copy, so that a change made in place counts as its return value.
            def check(answer: Any, before: Edited = value, copy: Edited = arguments[-1]) -> Edited:
                return checked(before, copy if answer is None else answer)

            try:
                edited = await self.ask(name, point, check, method, ctx, *arguments)
            except HookFailed as failed:
                return value, (*acts, failed.act)
            if changes := edits.changed_fields(value, edited):
                acts += (_act(ctx, name, point, "edited", f"changed {changes}"),)
                value = edited
        return value, acts


def has_failed(acts: HookEvents) -> bool:
    return bool(acts) and acts[-1].action == "raised"


def _as_action(answer: Any) -> Blocked | Asked | Supplied | None:
    if answer is None or isinstance(answer, Blocked | Asked | Supplied):
        return answer
    raise InvalidHookResult(
        f"returned a {type(answer).__name__}, not an action such as `self.block(...)`, or None"
    )


def _act(ctx: ToolContext, hook: str, point: HookPoint, action: str, description: str) -> HookActed:
    return HookActed(
        run=ctx.run, hook=hook, point=point, action=action, description=description, call=ctx.call or None
    )
