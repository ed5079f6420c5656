"""Merges generated JSON Schemas into one that suits small models and strict servers."""

from collections.abc import Callable, Container

from wakeline.kernel.types.messages import JsonObject

_HOLDS_ONE = ("items", "additionalProperties", "propertyNames", "contains", "not")
_HOLDS_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_HOLDS_MAP = ("properties", "patternProperties")
# A title only repeats a name, and a discriminator points at definitions that are inlined here.
_DROPPED = ("title", "discriminator")
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


class Definitions:
    """The named types of several schemas. Each schema has a scope, since two types may share a name."""

    def __init__(self) -> None:
        self._schemas: dict[str, JsonObject] = {}
        self._scopes = 0

    def new_scope(self) -> str:
        """A prefix for one schema's references."""
        self._scopes += 1
        return f"{self._scopes}/"

    def add(self, scope: str, named: dict[str, JsonObject]) -> None:
        self._schemas.update({scope + name: schema for name, schema in named.items()})

    def followed(self, schema: JsonObject) -> JsonObject:
        """What the schema refers to, or else itself."""
        return self._schemas.get(schema.get("$ref", ""), schema)

    def compact(self, root: JsonObject) -> JsonObject:
        """`root` with every reference inlined, but for recursive types, which go under `$defs`."""
        names: dict[str, str] = {}
        kept: JsonObject = {}

        def inline(schema: JsonObject) -> JsonObject:
            reference = schema.get("$ref")
            rest = {key: value for key, value in schema.items() if key != "$ref"}
            if reference not in self._schemas:
                return _portable(_map_children(schema, inline))
            if not self._is_recursive(reference):
                return inline(self._schemas[reference] | rest)
            if reference not in names:
                name = reference.partition("/")[2]
                while name in names.values():
                    name += "_"
                names[reference] = name
                kept[name] = inline(self._schemas[reference])
            return {"$ref": f"#/$defs/{names[reference]}", **inline(rest)}

        compacted = inline(root)
        return compacted | {"$defs": kept} if kept else compacted

    def _is_recursive(self, reference: str) -> bool:
        reached: set[str] = set()

        def visit(schema: JsonObject) -> JsonObject:
            target = schema.get("$ref")
            if target in self._schemas and target not in reached:
                reached.add(target)
                visit(self._schemas[target])
            return _map_children(schema, visit)

        visit(self._schemas[reference])
        return reference in reached


def without_properties(schema: JsonObject, names: Container[str]) -> JsonObject:
    """A copy of an object's schema that neither shows nor requires these."""
    copy = dict(schema)
    if "properties" in schema:
        copy["properties"] = {name: each for name, each in schema["properties"].items() if name not in names}
    if "required" in schema:
        copy["required"] = [name for name in schema["required"] if name not in names]
    return copy


def _map_children(schema: JsonObject, change: Callable[[JsonObject], JsonObject]) -> JsonObject:
    """A copy with `change` applied to each subschema, but not to defaults or property names."""

    def changed(child: object) -> object:
        return change(child) if isinstance(child, dict) else child

    copy = dict(schema)
    for key, value in schema.items():
        if key in _HOLDS_ONE:
            copy[key] = changed(value)
        elif key in _HOLDS_LIST:
            copy[key] = [changed(child) for child in value]
        elif key in _HOLDS_MAP:
            copy[key] = {name: changed(child) for name, child in value.items()}
    return copy


def _portable(schema: JsonObject) -> JsonObject:
    """An equivalent schema that uses only keywords that all servers accept."""
    schema = {key: value for key, value in schema.items() if key not in _DROPPED}
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "enum" in schema and "type" not in schema:
        kinds = {_JSON_TYPES.get(type(value)) for value in schema["enum"]}
        if len(kinds) == 1 and None not in kinds:
            schema = {"type": kinds.pop(), **schema}
    if schema.get("type") == "array" and not isinstance(schema.get("items"), dict):
        # OpenAI refuses an array without an `items` schema. `maxItems` already closes a tuple.
        schema["items"] = {}
    is_set = any(each.get("uniqueItems") for each in (schema, *schema.get("anyOf", ())))
    if is_set and isinstance(schema.get("default"), list):
        # Every process must arrive at the same definition.
        schema["default"] = sorted(schema["default"], key=repr)
    if schema.get("required") == []:
        del schema["required"]
    return schema
