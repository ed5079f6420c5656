"""Tool schemas that every provider accepts.

A rewritten schema may allow more than the original, never less. The tool still validates its arguments.
"""

from typing import Any

from wakeline.kernel.types.mending import referenced
from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.models.wire.lenient_json import as_object, as_objects

# OpenAI and Anthropic refuse a whole request over one of these at a schema's root.
NOT_AT_ROOT = ("$ref", "allOf", "anyOf", "oneOf", "enum", "const", "not")
HOLD_SCHEMAS = {"items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf", "not"}
HOLD_NAMED_SCHEMAS = {"properties", "patternProperties", "$defs", "definitions"}


def accepted_schema(schema: JsonObject) -> JsonObject:
    return as_object(_with_items(_plain_object(schema, schema, frozenset())))


def is_valid(schema: JsonObject) -> bool:
    """Whether the schema is valid. An invalid one would fail every request that offers its tool."""
    from jsonschema import Draft202012Validator

    try:
        # Unlike `check_schema`, this does not hold a pattern to Python's own syntax.
        Draft202012Validator(Draft202012Validator.META_SCHEMA).validate(accepted_schema(schema))
    except Exception:
        return False
    return True


def _plain_object(schema: JsonObject, root: JsonObject, following: frozenset[str]) -> JsonObject:
    """One object with the properties of everything that the schema refers to or combines."""
    required_parts = [_plain_object(part, root, following) for part in as_objects(schema.get("allOf"))]
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference not in following:
        required_parts.append(_plain_object(referenced(reference, root), root, following | {reference}))
    for keyword in ("anyOf", "oneOf"):
        if options := as_objects(schema.get(keyword)):
            required_parts.append(_either([_plain_object(option, root, following) for option in options]))

    plain = {keyword: value for keyword, value in schema.items() if keyword not in NOT_AT_ROOT}
    plain |= {"type": "object", "properties": as_object(schema.get("properties"))}
    for part in required_parts:
        plain["properties"] = part["properties"] | plain["properties"]
        if required := [*plain.get("required", ()), *part.get("required", ())]:
            plain["required"] = list(dict.fromkeys(required))
    return plain


def _either(options: list[JsonObject]) -> JsonObject:
    forms: dict[str, list[Any]] = {}
    for option in options:
        for name, form in option["properties"].items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    return {
        "properties": {name: _any_of(found) for name, found in forms.items()},
        "required": [
            name
            for name in options[0].get("required", ())
            if all(name in option.get("required", ()) for option in options)
        ],
    }


def _any_of(forms: list[Any]) -> Any:
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def _with_items(schema: Any) -> Any:
    """OpenAI wants an object as each array's `items`. Tuples and bare lists come without one."""
    if isinstance(schema, list):
        return [_with_items(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    for keyword in HOLD_SCHEMAS.intersection(schema):
        result[keyword] = _with_items(schema[keyword])
    for keyword in HOLD_NAMED_SCHEMAS.intersection(schema):
        result[keyword] = {name: _with_items(item) for name, item in as_object(schema[keyword]).items()}

    kind, items = result.get("type"), result.get("items")
    if "array" in (kind if isinstance(kind, list) else [kind]) and not isinstance(items, dict):
        # Before draft 2020-12, a tuple's members were listed in `items`.
        if isinstance(items, list) and items:
            result["prefixItems"] = items
        members = result.get("prefixItems", [])
        if items is False:
            result["maxItems"] = len(members)
        # For servers that do not read `prefixItems`, `items` tells what a tuple of fixed length holds.
        result["items"] = _any_of(members) if members and result.get("maxItems") == len(members) else {}
    return result
