"""Validates values against a JSON Schema, which need not be trusted."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import msgspec

from wakeline.kernel.run.call_results import UNFIT_ARGUMENTS
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import JsonObject

_MAX_CHARS = 500
# A schema that refers to itself twice takes twice as long for each level of the value.
_MAX_REFERENCES = 10_000
_followed: ContextVar[Iterator[int]] = ContextVar("followed")


def validation_error(schema: JsonObject, value: Any, *, is_trusted: bool = False) -> str | None:
    """Why the value is invalid, or None.

    Unless the schema is trusted, patterns are skipped, and a value passes if it cannot be checked, or would
    take too long.
    """
    from jsonschema import Draft202012Validator, validators
    from jsonschema.exceptions import best_match
    from referencing import Registry

    _followed.set(iter(range(_MAX_REFERENCES)))
    validator = validators.validator_for(schema, Draft202012Validator) if is_trusted else _validator()
    try:
        # An empty registry fetches nothing.
        error = best_match(validator(schema, registry=Registry()).iter_errors(value))
    except Exception:
        if is_trusted:
            raise
        return None
    return None if error is None else storable_text(f"{error.json_path}: {error.message}"[:_MAX_CHARS])


def can_check_patterns(schema: JsonObject) -> bool:
    from jsonschema import Draft202012Validator as Validator

    meta = Validator(Validator.META_SCHEMA, format_checker=Validator.FORMAT_CHECKER)
    return not any(each.validator_value == "regex" for each in meta.iter_errors(schema))


def dangling_reference(schema: JsonObject) -> str | None:
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = Resource.from_contents(schema, DRAFT202012)
    unseen = [(root, Registry[Any]().resolver_with_root(root))]
    while unseen:
        resource, resolver = unseen.pop()
        if isinstance(resource.contents, dict):
            try:
                resolver.lookup(resource.contents.get("$ref", "#"))
            except Unresolvable:
                return str(resource.contents["$ref"])
            inside = [each for each in resource.subresources() if isinstance(each.contents, dict)]
            unseen += [(each, resolver.in_subresource(each)) for each in inside]
    return None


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
        raise ToolError(f"{UNFIT_ARGUMENTS} {fault}")
    return msgspec.json.decode(msgspec.json.encode(arguments), type=JsonObject)
