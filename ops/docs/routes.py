"""The page of the gateway's routes, from its OpenAPI document."""

import inspect
import json
from collections.abc import Iterator
from typing import Any

import msgspec

from ops.docs.markdown import code, document, link, table
from ops.docs.source import EXPORTS
from wakeline import Client
from wakeline.gateway import app
from wakeline.gateway.bodies import MAX_SEQ
from wakeline.gateway.routes import openapi

Schema = dict[str, Any]

_INTRODUCTION = """`wakeline serve` serves these routes, and the document itself at `/openapi.json`.
[The HTTP gateway](../guides/gateway.md) shows how to call them, and how tokens and their rights work.
Bodies are JSON, and ids in a path are percent-encoded.
A field that is not marked as required may be left out."""
_ERRORS = "The body is an [`Error`](#error), or on OpenAI's routes an [`OpenAIError`](#openaierror)."
# Its schema comes from the protocol's own package, and differs between that package's versions.
_FOREIGN_BODIES = {"/v1/agents/{agent}/ag-ui": "The body is the protocol's `RunAgentInput`."}
# Any other route that has a twin in Python has the name of that method of `Client`.
_TWINS = {"send_to_new_session": "Client.send", "schedule": "Schedule"}
# The gateway has types of its own under these names.
_NOT_THE_EXPORTS = {"Model", "Worker"}


def page() -> str:
    described = msgspec.json.decode(msgspec.json.encode(openapi._described(app._ROUTES)))
    schemas = described["components"]["schemas"]
    rights = {each.handler_name: each.opt["rights"] for each in app._ROUTES}
    routes = {
        f"`{method.upper()} {path}`": route
        for path, methods in described["paths"].items()
        for method, route in sorted(methods.items())
    }
    rows = [(link(title), _text(route).partition("\n\n")[0]) for title, route in routes.items()]
    parts = [_INTRODUCTION, table(("Route", "What it does"), rows), "## Routes"]
    for title, route in routes.items():
        parts += [f"### {title}", _text(route), _access(rights[route["operationId"]])]
        parts += _request(title.strip("`").split()[1], route, schemas)
        parts.append(_answer(route))

    _, *errors = sorted(next(iter(routes.values()))["responses"].items())
    parts += ["## Errors", _ERRORS]
    parts.append(table(("Status", "Meaning"), [(status, each["description"]) for status, each in errors]))
    parts.append("## Objects")
    for name, schema in sorted(schemas.items()):
        if not name.endswith("Body"):
            parts += [f"### `{name}`", _text(schema)]
            if name in EXPORTS.keys() - _NOT_THE_EXPORTS:
                parts.append(f"The Python class {link(f'`{name}`', 'api.md')} explains the fields.")
            parts.append(_fields(schema, is_input=False))
    return document("HTTP API", "the gateway's OpenAPI document", parts)


def _text(part: Schema) -> str:
    return inspect.cleandoc(part.get("description") or "")


def _access(rights: tuple[str, ...]) -> str:
    if rights == ("nothing",):
        return "It needs no token."
    limited = " or ".join(f"`{each}`" for each in rights)
    return f"A limited token needs the right {limited}." if rights else "It needs the full token."


def _request(path: str, route: Schema, schemas: Schema) -> Iterator[str]:
    given = [each for each in route.get("parameters", ()) if each["in"] != "path"]
    rows = []
    for each in given:
        kind, *rest = _facts(each["schema"] | each, each.get("required", False))
        rows.append((f"`{each['name']}`", each["in"], kind.removesuffix(" or null"), *rest))
    yield table(("Parameter", "In", "Type", "Default", "Meaning"), rows)
    if path in _FOREIGN_BODIES:
        yield _FOREIGN_BODIES[path]
    elif "requestBody" in route:
        body = route["requestBody"]["content"]["application/json"]["schema"]
        [body] = [each for each in body.get("oneOf", [body]) if each.get("type") != "null"]
        body = schemas[body["$ref"].rpartition("/")[2]] if "$ref" in body else body
        yield _text(body)
        yield _fields(body, is_input=True)
    name = route["operationId"]
    twin = _TWINS.get(name) or (hasattr(Client, name) and f"Client.{name}")
    if twin and (rows or "requestBody" in route):
        yield f"These are the options of {link(f'`{twin}`', 'api.md')} in Python, which explains them."


def _answer(route: Schema) -> str:
    status, answer = min(route["responses"].items())
    for media, content in answer.get("content", {}).items():
        body = _type(content["schema"]) if media == "application/json" else f"`{media}`"
        return f"**Response:** {status}, {body}"
    return f"**Response:** {status}, with no body"


def _fields(schema: Schema, is_input: bool) -> str:
    required = schema.get("required", ()) if is_input else ()
    fields = sorted(schema["properties"].items(), key=lambda each: each[0] not in required)
    rows = [(f"`{name}`", *_facts(each, name in required)) for name, each in fields]
    return table(("Field of the body" if is_input else "Field", "Type", "Default", "Meaning"), rows)


def _facts(schema: Schema, is_required: bool) -> tuple[str, str, str]:
    default = "" if schema.get("default") is None else f"`{json.dumps(schema['default'])}`"
    return _type(schema), "required" if is_required else default, _text(schema)


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        return link(f"`{schema['$ref'].rpartition('/')[2]}`")
    if choices := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
        # Python's cache of unions makes their order depend on what was imported before.
        return " or ".join(sorted({*map(_type, choices)}, key=lambda each: (each == "null", each)))
    if words := schema.get("enum") or [schema[key] for key in ("const",) if key in schema]:
        return code(sorted(map(json.dumps, words)))
    if "items" in schema:
        item = _type(schema["items"])
        return f"list of ({item})" if " " in item else f"list of {item}"
    kind = schema.get("format") or schema.get("type", "any")
    kind = " or ".join(kind) if isinstance(kind, list) else kind
    if "minimum" in schema:
        kind += f" from {schema['minimum']:.0f}"
    return f"{kind} to {schema['maximum']:.0f}" if schema.get("maximum", MAX_SEQ) < MAX_SEQ else kind
