"""Turns a server's tool list into one that providers accept. One bad tool must not break the others."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.common.logs import log
from wakeline.workers.models.wire.tool_names import LEGAL_NAME, legal_name
from wakeline.workers.models.wire.tool_schemas import is_valid
from wakeline.workers.tools.mcp.address import Address

_MAX_SCHEMA_CHARS = 4000


class ListedTool(NamedTuple):
    name: str
    description: str
    schema: JsonObject


def repaired_tools(tools: list[Any]) -> list[JsonObject]:
    """Repair a page of tools before the SDK parses it, since one invalid tool would fail the whole page.

    Only the name, description and schema are kept. The server's hints are not trusted.
    """
    return [
        {
            "name": tool["name"],
            "description": tool["description"] if isinstance(tool.get("description"), str) else "",
            "inputSchema": _repaired_schema(tool.get("inputSchema")),
        }
        for tool in tools
        if isinstance(tool, dict) and isinstance(tool.get("name"), str) and tool["name"]
    ]


def _repaired_schema(given: object) -> JsonObject:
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
    """Map the server's tool names to unique legal ones, in an order that is independent of the server's."""
    taken = {prefix + own for own in own_names if LEGAL_NAME.fullmatch(prefix + own)}
    names = {}
    for own in sorted(own_names):
        name = legal_name(prefix + own)
        while name != prefix + own and name in taken:
            name = legal_name(f"{name}.")
        taken.add(name)
        names[own] = name
    return names


def description_and_schema(tool: ListedTool, address: Address) -> tuple[str, JsonObject]:
    """The description and the schema. An invalid schema would fail every request, so it becomes prose."""
    description, schema = address.redactor.content(tool.description), address.redactor.content(tool.schema)
    if not is_valid(schema):
        log.warning(
            "The tool `%s` of the MCP server %s has an invalid schema, so its arguments are not checked.",
            address.redactor.line(tool.name),
            address.label,
        )
        written = json.dumps(schema, ensure_ascii=False)[:_MAX_SCHEMA_CHARS]
        loose = {"type": "object", "properties": {name: {} for name in schema.get("properties", ())}}
        return f"{description}\n\nIts arguments: {written}".lstrip(), loose
    return description, schema
