"""The JSON schemas that providers take, for tools and for a reply's format."""

import re

from tests.support.mock_provider.rules import NAME, Broken, require

TYPED = {"type", "$ref", "anyOf", "allOf", "enum", "const"}
FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
NOT_IN_OPENAI_STRICT = {
    *("allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas", "default"),
    *("patternProperties", "unevaluatedProperties", "propertyNames", "minProperties", "maxProperties"),
    *("unevaluatedItems", "contains", "minContains", "maxContains", "uniqueItems"),
}
IN_ANTHROPIC_STRICT = TYPED | {
    *("$defs", "title", "description", "format"),
    *("properties", "required", "additionalProperties", "items", "minItems"),
}


def check_root(schema):
    require(schema.get("type") == "object" and "properties" in schema, "a schema must be an object")
    require(
        not {"anyOf", "oneOf", "allOf", "enum", "not"} & set(schema), "a combinator is at a schema's root"
    )


def _check_arrays(node):
    if isinstance(node, dict) and node.get("type") == "array":
        require(isinstance(node.get("items"), dict), "array schema missing items")
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _check_arrays(child)


def check_openai_function(function):
    check_root(function["parameters"])
    _check_arrays(function["parameters"])
    if function.get("strict"):
        _check_openai_strict(function["parameters"], f"function {function['name']!r}")


def check_openai_format(wanted):
    require(NAME.fullmatch(wanted.get("name", "")), f"illegal format name {wanted.get('name')!r}")
    schema, owner = wanted["schema"], f"response_format {wanted['name']!r}"
    require(
        schema.get("type") == "object",
        f"Invalid schema for {owner}: schema must be a JSON Schema of 'type: \"object\"'.",
    )
    _check_arrays(schema)
    if wanted.get("strict"):
        check_root(schema)
        _check_openai_strict(schema, owner)


def _check_openai_strict(schema, owner):
    for path, node in _subschemas(schema):
        for fault in _openai_faults(node, schema):
            complaint = f"Invalid schema for {owner}: In context={path}, {fault}."
            raise Broken(complaint, code="invalid_json_schema")


def _openai_faults(node, root):
    if isinstance(node, dict):
        yield from (f"{keyword!r} is not permitted" for keyword in sorted(NOT_IN_OPENAI_STRICT & set(node)))
    if not isinstance(node, dict) or not TYPED & set(node):
        yield "schema must have a 'type' key"
        return
    if "$ref" in node and len(node) > 1:
        yield f"$ref cannot have keywords {set(node) - {'$ref'}}"
    if "$ref" in node and node["$ref"] not in _references(root):
        yield "reference can only point to definitions defined at the top level of the schema"
    if "format" in node and node["format"] not in FORMATS:
        yield f"{node['format']!r} is not a valid format"
    if re.search(r"(?<!\\)\(\?<?[=!]", node.get("pattern", "")):
        yield "regex lookaround is not supported"
    if _is_object(node):
        if node.get("additionalProperties") is not False:
            yield "'additionalProperties' is required to be supplied and to be false"
        if set(node.get("required", ())) != set(node.get("properties", ())):
            yield "'required' is required to be supplied and to be an array including every key in properties"


def check_anthropic_strict(schema, owner):
    for path, node in _subschemas(schema):
        for fault in _anthropic_faults(node, schema):
            raise Broken(f"{'.'.join([owner, *path])}: {fault}")
    require(not _is_recursive(schema, schema), f"{owner}: recursive schemas are not supported")


def _is_recursive(node, root, followed=("#",)):
    references = {child["$ref"] for _, child in _subschemas(node) if "$ref" in child}
    return any(
        each in followed or _is_recursive(_references(root)[each], root, (*followed, each))
        for each in references
    )


def _anthropic_faults(node, root):
    if isinstance(node, dict):
        yield from (f"property {name!r} is not supported" for name in sorted(set(node) - IN_ANTHROPIC_STRICT))
    if not isinstance(node, dict) or not TYPED & set(node):
        yield "schema must have a 'type', 'anyOf', 'allOf', 'enum' or 'const'"
        return
    if "$ref" in node and node["$ref"] not in _references(root):
        yield f"reference {node['$ref']!r} is not defined"
    if "format" in node and node["format"] not in FORMATS | {"uri"}:
        yield f"format {node['format']!r} is not supported"
    if node.get("minItems", 0) not in (0, 1):
        yield "'minItems' values other than 0 or 1 are not supported"
    if any(isinstance(value, dict | list) for value in [*node.get("enum", ()), node.get("const")]):
        yield "'enum' and 'const' may hold only strings, numbers, booleans and null"
    if _is_object(node) and node.get("additionalProperties") is not False:
        yield "For 'object' type, 'additionalProperties' must be explicitly set to false"


def _subschemas(node, path=()):
    """Each schema and its path. A property's name is not a keyword, and a constant is not a schema."""
    yield path, node
    if not isinstance(node, dict):
        return
    for keyword in ("properties", "$defs", "definitions"):
        for name, child in node.get(keyword, {}).items():
            yield from _subschemas(child, (*path, keyword, name))
    for keyword in ("anyOf", "allOf", "prefixItems"):
        for index, child in enumerate(node.get(keyword, ())):
            yield from _subschemas(child, (*path, keyword, str(index)))
    if "items" in node:
        yield from _subschemas(node["items"], (*path, "items"))


def _references(root):
    places = ("$defs", "definitions")
    return {"#": root} | {
        f"#/{place}/{name}": root[place][name] for place in places for name in root.get(place, ())
    }


def _is_object(node):
    kind = node.get("type")
    return "properties" in node or "object" in (kind if isinstance(kind, list) else [kind])
