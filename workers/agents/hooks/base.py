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
    reason: str


@dataclass(frozen=True)
class Asked:
    reason: str


@dataclass(frozen=True)
class Supplied:
    value: object


class Hook:
    """Subclass it and define the points that you need. Returning None changes nothing.

    A method may be plain or async. Plain ones run on the event loop, so make those that wait async.
    The hook's name, in the log and to the model, is its `name` attribute or else its class's name.
    """

    name: str = ""

    def before_model(self, ctx: ToolContext, request: ModelRequest, /) -> Answer[ModelRequest]:
        """Return `request.replace(...)` to change this one request. The history stays as it is.

        Its `model` may become the agent's own, or one of its `allowed_models`.
        """
        return None

    def after_model(self, ctx: ToolContext, reply: Reply, /) -> Answer[Reply | str]:
        """Return `reply.replace(...)`, or a string to replace the reply's text."""
        return None

    def before_tool(self, ctx: ToolContext, call: ToolUse, /) -> Answer[Blocked | Asked | Supplied]:
        """Return `self.block(reason)`, `self.ask_approval(reason)` or `self.supply(value)`."""
        return None

    def after_tool(self, ctx: ToolContext, call: ToolUse, result: ToolResult, /) -> Answer[ToolResult | str]:
        """Return `result.replace(content=...)`, or a string to replace the content.

        The result is whole here. It is cut to `max_tool_result_bytes` after the last hook.
        """
        return None

    def on_error(self, ctx: ToolContext, failure: Failure, /) -> Answer[None]:
        """Called after each failed model call."""
        return None

    def on_run_start(self, ctx: ToolContext, /) -> Answer[None]:
        return None

    def on_run_end(self, ctx: ToolContext, result: Result, /) -> Answer[None]:
        return None

    @staticmethod
    def block(reason: str) -> Blocked:
        """Do not run the tool. The model is told the hook's name and the reason."""
        return Blocked(reason)

    @staticmethod
    def ask_approval(reason: str = "") -> Asked:
        """The call waits for a person, who is shown the reason."""
        return Asked(reason)

    @staticmethod
    def supply(value: object) -> Supplied:
        """Do not run the tool, and use `value` as its result."""
        return Supplied(value)
