"""A server's list of tools, in a form that providers accept. One odd tool must not cost the others."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.common.logs import log
from wakeline.workers.models.wire.tool_names import LEGAL_NAME, legal_name
from wakeline.workers.models.wire.tool_schemas import is_valid
from wakeline.workers.tools.mcp.address import Address

_MOST_SCHEMA_CHARS = 4000


class Listed(NamedTuple):
    name: str
    description: str
    schema: JsonObject


def mended(tools: list[Any]) -> list[JsonObject]:
    """What the SDK is shown of a page, since it refuses a whole page over one fault in one tool.

    The server's hints are dropped with the rest: they are not trusted.
    """
    return [
        {
            "name": tool["name"],
            "description": tool["description"] if isinstance(tool.get("description"), str) else "",
            "inputSchema": _mended_schema(tool.get("inputSchema")),
        }
        for tool in tools
        if isinstance(tool, dict) and isinstance(tool.get("name"), str) and tool["name"]
    ]


def _mended_schema(given: object) -> JsonObject:
    schema: JsonObject = {**given, "type": "object"} if isinstance(given, dict) else {"type": "object"}
    properties, required = schema.get("properties"), schema.get("required")
    if isinstance(properties, dict):
        schema["properties"] = {name: s if isinstance(s, dict) else {} for name, s in properties.items()}
    else:
        schema.pop("properties", None)
    if not (isinstance(required, list) and all(isinstance(name, str) for name in required)):
        schema.pop("required", None)
    schema.pop("$schema", None)
    return schema


def names_for_models(own_names: Collection[str], prefix: str) -> dict[str, str]:
    """By the server's own name, in an order that does not depend on the server's."""
    taken = {prefix + own for own in own_names if LEGAL_NAME.fullmatch(prefix + own)}
    names = {}
    for own in sorted(own_names):
        name = legal_name(prefix + own)
        while name != prefix + own and name in taken:
            name = legal_name(f"{name}.")
        taken.add(name)
        names[own] = name
    return names


def usable(tool: Listed, address: Address) -> tuple[str, JsonObject]:
    """The description and the schema. An invalid schema would fail every request, so it becomes prose."""
    description, schema = address.veil.content(tool.description), address.veil.content(tool.schema)
    if not is_valid(schema):
        log.warning(
            "The tool `%s` of the MCP server %s has an invalid schema, so its arguments are not checked.",
            address.veil.line(tool.name),
            address.label,
        )
        written = json.dumps(schema, ensure_ascii=False)[:_MOST_SCHEMA_CHARS]
        loose = {"type": "object", "properties": {name: {} for name in schema.get("properties", ())}}
        return f"{description}\n\nIts arguments: {written}".lstrip(), loose
    return description, schema
