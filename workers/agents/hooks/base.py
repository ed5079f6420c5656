"""Hooks: a user's code at fixed points of a run."""

from collections.abc import Awaitable
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Reply, ToolResult, ToolUse
from wakeline.kernel.types.request import ModelRequest
from wakeline.projections.results import Result
from wakeline.workers.common.context import ToolContext

T = TypeVar("T")
Answer: TypeAlias = T | Awaitable[T | None] | None


@dataclass(frozen=True)
class Blocked:
    """What `Hook.block` returns. The model is told the `reason`."""

    reason: str


@dataclass(frozen=True)
class Asked:
    """What `Hook.ask_approval` returns. The approver is shown the `reason`."""

    reason: str


@dataclass(frozen=True)
class Supplied:
    """What `Hook.supply` returns. The `value` becomes the call's result."""

    value: object


class Hook:
    """Your code at fixed points of a run. Subclass it, and define the methods that you need.

    Each method gets the `ToolContext` as `ctx`. Returning None changes nothing. A method may be plain or
    async. Plain ones run on the event loop, so make those that wait async.

    With several hooks, `before_` methods run in list order and `after_` methods in reverse, and each sees the
    edits made before it. A block wins over a request for approval, which wins over a supplied result. Each
    act is logged as `hook_acted`, and is not decided again after a crash. If one of these methods raises, or
    takes longer than the limit `hook_seconds`, the run fails as `hook`.

    The `on_` methods are called after their step is stored, so a crash can skip them, and their exceptions
    only go to the worker's log. Hooks also run for the calls of routers and other branches, which
    `ctx.purpose` names.

    Attributes:
        name: The hook's name, in the log and to the model. The default is its class's name.
    """

    name: str = ""

    def before_model(self, ctx: ToolContext, request: ModelRequest, /) -> Answer[ModelRequest]:
        """Return `request.replace(...)` to change this one request. The history stays as it is.

        The `model` may be changed to the agent's own, or to one of its `allowed_models`. For a router's call,
        `request` has the real messages, so what you redact does not reach the router.
        """
        return None

    def after_model(self, ctx: ToolContext, reply: Reply, /) -> Answer[Reply | str]:
        """Return `reply.replace(...)`, or a string to replace the text of the `reply`.

        The returned reply decides which tool calls run. An agent with this hook does not stream tokens.
        """
        return None

    def before_tool(self, ctx: ToolContext, call: ToolUse, /) -> Answer[Blocked | Asked | Supplied]:
        """Return `self.block(reason)`, `self.ask_approval(reason)` or `self.supply(value)`.

        It sees a `call` only if the arguments fit, and after slips such as `"5"` for 5 are corrected.
        """
        return None

    def after_tool(self, ctx: ToolContext, call: ToolUse, result: ToolResult, /) -> Answer[ToolResult | str]:
        """Return `result.replace(content=...)`, or a string to replace the content.

        It sees the whole `result` of the `call`, which is cut to `max_tool_result_bytes` after the last hook.
        It also sees errors, time-outs, late results and delegates' answers, but not blocked calls.
        """
        return None

    def on_error(self, ctx: ToolContext, failure: Failure, /) -> Answer[None]:
        """Called with the `failure` of each model call that fails, even if it is then retried."""
        return None

    def on_run_start(self, ctx: ToolContext, /) -> Answer[None]:
        """Called when a run has started. An agent that takes the run over in a handoff is not told."""
        return None

    def on_run_end(self, ctx: ToolContext, result: Result, /) -> Answer[None]:
        """Called with the `result` when a run has ended. After a handoff, only the last agent is told."""
        return None

    @staticmethod
    def block(reason: str) -> Blocked:
        """Do not run the tool. The model is told the hook's name and the `reason`."""
        return Blocked(reason)

    @staticmethod
    def ask_approval(reason: str = "") -> Asked:
        """Make the call wait for a person, who is shown the `reason`."""
        return Asked(reason)

    @staticmethod
    def supply(value: object) -> Supplied:
        """Do not run the tool, and use `value` as its result."""
        return Supplied(value)
