"""Validates values against an untrusted JSON Schema, and defines tools that have only such a schema."""

from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import msgspec

from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.common.context import ToolContext
from wakeline.workers.tools.decorator import Tool

_MAX_CHARS = 500
# A schema that refers to itself twice takes twice as long for each level of the value.
_MAX_REFERENCES = 10_000
_followed: ContextVar[Iterator[int]] = ContextVar("followed")


def validation_error(schema: JsonObject, value: Any) -> str | None:
    """Why the value is invalid, or None. A value passes if it cannot be checked, or would take too long."""
    from jsonschema.exceptions import best_match
    from referencing import Registry

    _followed.set(iter(range(_MAX_REFERENCES)))
    try:
        # An empty registry fetches nothing.
        error = best_match(_validator()(schema, registry=Registry()).iter_errors(value))
    except Exception:
        return None
    return None if error is None else storable_text(f"{error.json_path}: {error.message}"[:_MAX_CHARS])


@cache
def _validator() -> Any:
    from jsonschema import Draft202012Validator, validators

    # An untrusted regular expression could block the event loop indefinitely.
    unchecked = dict.fromkeys(("pattern", "patternProperties"), lambda *_: ())
    own = Draft202012Validator.VALIDATORS
    for keyword in ("additionalProperties", "unevaluatedProperties"):
        unchecked[keyword] = partial(_unless_patterned, own[keyword])
    for keyword in ("$ref", "$dynamicRef"):
        unchecked[keyword] = partial(_counted, own[keyword])
    return validators.extend(Draft202012Validator, unchecked)  # type: ignore[no-untyped-call]


def _counted(follow: Callable[..., Any], *arguments: Any) -> Any:
    if next(_followed.get(), None) is None:
        raise RecursionError
    return follow(*arguments)


def _unless_patterned(check: Callable[..., Any], validator: Any, rule: Any, value: Any, schema: Any) -> Any:
    return (
        () if b'"patternProperties"' in msgspec.json.encode(schema) else check(validator, rule, value, schema)
    )


def checked_arguments(spec: ToolSpec, arguments: JsonObject) -> JsonObject:
    """A validated copy of the arguments. Raises ToolError with a message for the model."""
    if fault := validation_error(spec.parameters, arguments):
        raise ToolError(f"The arguments do not fit the tool's schema. {fault}")
    return msgspec.json.decode(msgspec.json.encode(arguments), type=JsonObject)


class SchemaTool(Tool[..., Any]):
    """A tool defined by a JSON Schema. `function` gets the context, and the arguments as a dict."""

    def __init__(self, spec: ToolSpec, function: Callable[[ToolContext, JsonObject], Awaitable[Any]]) -> None:
        self._spec, self.function = spec, function
        self._is_async, self._reconcile = True, None

    def _parse(self, arguments: JsonObject) -> dict[str, Any]:
        return checked_arguments(self._spec, arguments)

    def _bind(self, ctx: ToolContext, parsed: dict[str, Any]) -> Callable[[], Any]:
        return partial(self.function, ctx, parsed)
