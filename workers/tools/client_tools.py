"""Validates the schemas of client tools. A few `$ref`s can make a small schema take hours to expand."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any
from urllib.parse import unquote

from wakeline.kernel.admission.checks import invalid, quoted
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.errors import Refused
from wakeline.workers.models.wire.tool_schemas import is_valid

MAX_VALUES = 5000


def check_schemas(tools: Sequence[ToolSpec]) -> None:
    values = (value for tool in tools for value in _written_out(tool))
    if sum(1 for _ in islice(values, MAX_VALUES + 1)) > MAX_VALUES:
        raise Refused(
            "limit",
            f"The client tools' `parameters` hold over {MAX_VALUES:,} JSON values, "
            "with each `$ref` written out. Send fewer tools, or simpler ones.",
        )
    for tool in tools:
        if tool.parameters.get("type", "object") != "object" or not is_valid(tool.parameters):
            raise invalid(f"The `parameters` of client tool `{tool.name}` must be an object's JSON Schema.")


def _written_out(tool: ToolSpec) -> Iterator[Any]:
    """Yields each value of the schema with its `$ref`s expanded. Recursive ones are expanded once."""
    stack: list[tuple[Any, frozenset[str]]] = [(tool.parameters, frozenset())]
    while stack:
        value, following = stack.pop()
        yield value
        inner = [*value.values()] if isinstance(value, dict) else value if isinstance(value, list) else []
        stack += ((each, following) for each in inner[:MAX_VALUES])
        if not isinstance(value, dict):
            continue
        # For providers, a tuple's members are written twice.
        stack += ((value[key], following) for key in ("prefixItems", "items") if type(value.get(key)) is list)
        for keyword in ("$dynamicRef",) if value is tool.parameters else ("$dynamicRef", "$id"):
            if isinstance(value.get(keyword), str):
                raise _cannot_follow(tool, keyword)
        if isinstance(reference := value.get("$ref"), str) and reference not in following:
            stack.append((_target(tool, reference), following | {reference}))


def _target(tool: ToolSpec, reference: str) -> Any:
    start, *steps = reference.split("/")
    found: Any = tool.parameters
    # Readers differ on whether they decode a reference, so it could stand for two parts.
    if start != "#" or unquote(reference) != reference:
        raise _cannot_follow(tool, reference)
    try:
        for step in steps:
            found = found[int(step) if type(found) is list else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        raise _cannot_follow(tool, reference) from None
    return found


def _cannot_follow(tool: ToolSpec, what: str) -> Refused:
    return invalid(
        f"The `parameters` of client tool `{tool.name}` have {quoted(what)}, which cannot be followed. "
        'Refer only to their own parts, like {"$ref": "#/$defs/Address"}.'
    )
