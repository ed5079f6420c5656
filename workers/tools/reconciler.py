"""A tool's `reconcile` function, which finds out what an interrupted call did."""

from collections.abc import Callable
from typing import Any

from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common.context import ToolContext
from wakeline.workers.tools.signature import Signature


class Reconciler:
    """It may take the context, and any of the tool's arguments: also defaults, and what a partial fixed."""

    def __init__(self, function: Any, of_tool: Signature, spec: ToolSpec) -> None:
        label = f"{of_tool.label}: `reconcile`"
        if spec.effect != "write":
            raise SetupError(f'{label} is only for "write" tools; others just run again. Remove it.')
        if not callable(function):
            raise SetupError(f"{label} must be a function, not {type(function).__name__}.")
        self._signature, self._fixed = Signature(function, label, of_tool.scope), of_tool.fixed
        self._function = function
        self.is_async = self._signature.is_async
        declared = of_tool.parameters.values()
        self._defaults = {each.name: each.default for each in declared if each.default is not each.empty}
        known = [
            *of_tool.parameters,
            *(spec.parameters.get("properties", ()) if of_tool.takes_any_keyword else ()),
        ]
        self._needed = [
            name for name, each in self._signature.parameters.items() if each.default is each.empty
        ]
        for name in filter(None, (self._signature.instance, *self._needed)):
            if name not in (*known, *of_tool.fixed, of_tool.instance):
                raise SetupError(
                    f"{label} needs `{name}`, which the tool does not take. "
                    f"It may take a ToolContext and any of: {', '.join(known) or 'nothing else'}."
                )

    def bind(self, ctx: ToolContext, parsed: dict[str, Any]) -> Callable[[], Any]:
        signature = self._signature
        named = (signature.instance, *signature.parameters)
        fixed = {name: value for name, value in self._fixed.items() if name in named}
        arguments = {name: each for name, each in (self._defaults | parsed).items() if signature.takes(name)}
        # An optional argument of a tool with a given schema has no default to pass on.
        return signature.bind(self._function, ctx, dict.fromkeys(self._needed) | arguments | fixed)
