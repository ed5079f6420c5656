"""Tools that are known only once a worker has started."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any

from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.common.context import ToolContext
from wakeline.workers.tools.decorator import Tool
from wakeline.workers.tools.schema_validation import checked_arguments


class SchemaTool(Tool[..., Any]):
    """A tool with a schema from outside. `function` gets the context, and the arguments as a dict."""

    def __init__(self, spec: ToolSpec, function: Callable[[ToolContext, JsonObject], Awaitable[Any]]) -> None:
        self._spec, self.function = spec, function
        self._is_async, self._reconcile = True, None

    def _parse(self, arguments: JsonObject) -> dict[str, Any]:
        return checked_arguments(self._spec, arguments)

    def _bind(self, ctx: ToolContext, parsed: dict[str, Any]) -> Callable[[], Any]:
        return partial(self.function, ctx, parsed)


class ToolSource(ABC):
    """A provider of tools, listed in an agent's `tools`. It holds no connection, so workers can share it."""

    @abstractmethod
    def _connect(self) -> AbstractAsyncContextManager[Sequence[SchemaTool]]:
        """Connect for the worker's lifetime. The tools are part of the agent's version, so keep their order.

        Raises `SetupError` if they cannot be listed, which stops the worker before it has claimed anything.
        """
