"""A route's body in the OpenAPI file, where the route reads that body itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from litestar.openapi.spec import Operation


def taking(json_schema: Callable[[], dict[str, Any]]) -> type[Operation]:
    """For a route's `operation_class`."""

    @dataclass
    class WithBody(Operation):
        def to_schema(self) -> dict[str, Any]:
            schema = json_schema()
            body = {"content": {"application/json": {"schema": _inlined(schema, schema.pop("$defs"))}}}
            return super().to_schema() | {"requestBody": body | {"required": True}}

    return WithBody


def _inlined(node: Any, definitions: dict[str, Any]) -> Any:
    """The protocol's names would clash with the gateway's own among the file's components."""
    if isinstance(node, list):
        return [_inlined(each, definitions) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inlined(definitions[node["$ref"].rpartition("/")[2]], definitions)
    return {name: _inlined(each, definitions) for name, each in node.items() if name != "discriminator"}
