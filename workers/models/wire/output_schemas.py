"""Reduces an output type's schema to the subset that providers can enforce.

Rules such as `minimum` are left out. The instructions still have the whole schema, and the answer is checked
against it.
"""

from typing import Any

from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.models.base import CallOptions
from wakeline.workers.models.wire.lenient_json import as_object

# The setting's name, for when a provider refuses it, and a regex for the errors that blame it.
STRUCTURED_OUTPUT = "output_schema"
ABOUT_STRUCTURED_OUTPUT = r"schema|format|grammar|structured|native output"
_KEPT = ("type", "description", "enum", "const", "required")


class _NotStrict(Exception):
    """The subset would rule out answers that the type allows."""


def schema_to_send(options: CallOptions) -> JsonObject | None:
    return None if STRUCTURED_OUTPUT in options.left_out else options.output_schema


def strict_schema(schema: JsonObject, *, all_required: bool) -> JsonObject | None:
    """The strict form, or None if there is none. OpenAI needs `all_required`, even for defaulted fields."""
    try:
        return _strict(schema, all_required) if schema.get("type") == "object" else None
    except _NotStrict:
        return None


def openai_format(schema: JsonObject | None) -> JsonObject | None:
    """OpenAI's format for a schema. One that cannot be strict is still sent, to guide the model."""
    if schema is None or schema.get("type") != "object":
        return None
    strict = strict_schema(schema, all_required=True)
    return {"name": "answer", "schema": strict or schema, "strict": strict is not None}


def _strict(schema: Any, all_required: bool) -> JsonObject:
    if not isinstance(schema, dict) or schema.keys() & {"allOf", "prefixItems", "patternProperties"}:
        raise _NotStrict
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}
    strict = {keyword: schema[keyword] for keyword in _KEPT if keyword in schema}
    if definitions := schema.get("$defs"):
        strict["$defs"] = {name: _strict(each, all_required) for name, each in definitions.items()}
    if options := schema.get("anyOf") or schema.get("oneOf"):
        strict.pop("type", None)
        return strict | {"anyOf": [_strict(each, all_required) for each in options]}
    kind = strict.setdefault("type", _type_of(schema))
    kinds = kind if isinstance(kind, list) else [kind]
    if None in kinds:
        raise _NotStrict
    if "array" in kinds:
        strict["items"] = _strict(schema.get("items"), all_required)
    return strict | _closed(schema, all_required) if "object" in kinds else strict


def _closed(schema: JsonObject, all_required: bool) -> JsonObject:
    fields, required = as_object(schema.get("properties")), schema.get("required", [])
    if schema.get("additionalProperties", not fields):
        raise _NotStrict
    if all_required:
        # With no default to write, the model would have to make a value up.
        if any(name not in required and "default" not in as_object(each) for name, each in fields.items()):
            raise _NotStrict
        required = list(fields)
    properties = {name: _strict(each, all_required) for name, each in fields.items()}
    return {"properties": properties, "required": required, "additionalProperties": False}


def _type_of(schema: JsonObject) -> str | None:
    """The JSON type that all the values of an `enum` or a `const` share, if there is one."""
    kinds = set(map(type, schema.get("enum", [schema.get("const")])))
    return {str: "string", int: "integer", bool: "boolean"}.get(kinds.pop()) if len(kinds) == 1 else None
