"""Recognizes another library's tool. An adapter is imported only for an object of its own library."""

import sys
from collections.abc import Callable
from dataclasses import fields
from inspect import getattr_static
from typing import Any

from wakeline.workers.common.context import ToolContext
from wakeline.workers.tools.libraries.adapted import Adapted, unsupported
from wakeline.workers.tools.libraries.inspection import hints, mentions, subschemas

_CONTEXT_FIELDS = {each.name for each in fields(ToolContext)}


def adapt(value: Any, given: dict[str, Any]) -> Adapted | None:
    """None if it is no library's object. `given` has the caller's options. Raises SetupError if unusable."""
    classes = (value if isinstance(value, type) else type(value)).__mro__
    packages = {str(each.__module__).partition(".")[0] for each in classes}
    if "langchain_core" in packages:
        from wakeline.workers.tools.libraries import langchain

        return _without_context(value, langchain.adapt(value), is_supplied=True)
    # A user's own module may be called `agents` too.
    if "agents" in packages and hasattr(sys.modules.get("agents.run_context"), "RunContextWrapper"):
        from wakeline.workers.tools.libraries import openai_agents

        return _without_context(value, openai_agents.adapt(value))
    if "pydantic_ai" in packages:
        from wakeline.workers.tools.libraries import pydantic_ai

        return _without_context(value, pydantic_ai.adapt(value, given.get("approval")))
    return None


def with_options(function: Callable[..., Any], given: dict[str, Any]) -> Callable[..., Any]:
    """A tool's function under other options. An adapted one that depends on `approval` is made anew."""
    source = getattr_static(function, "_adapted_from", None)
    again = adapt(source, given) if source and "approval" in given else None
    return again.function if again else function


def _without_context(value: object, adapted: Adapted | None, *, is_supplied: bool = False) -> Adapted | None:
    """The libraries take Wakeline's context for an ordinary dataclass, which the model would fill in."""
    if adapted is None:
        return None
    shapes = [each.get("properties") for each in subschemas(adapted.options["parameters"])]
    is_shown = any(isinstance(each, dict) and each.keys() >= _CONTEXT_FIELDS for each in shapes)
    is_hinted = any(mentions(hint, ToolContext) for hint in hints(adapted.wrapped).values())
    if is_shown or (is_hinted and not is_supplied):
        raise unsupported(
            value,
            "takes Wakeline's `ToolContext`, which its library would let the model fill in. "
            "Use the library's own context type, or put the plain function in `tools`.",
        )
    return adapted
