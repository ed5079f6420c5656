"""Reads what a model wrote by its JSON Schema, and mends the slips that have only one reading.

| Written                           | Where the schema wants         | Read as     |
|-----------------------------------|--------------------------------|-------------|
| `"5"`, `"False"`, `'["x"]'`       | that value, and not the string | the value   |
| `7.0`                             | an integer                     | `7`         |
| `null`, for a field not required  | anything but null              | left out    |

Only the shape is read here: types, choices and field names. Whoever uses the value checks the other rules.

Mending depends only on the call and its pinned schema, so nothing is stored, every worker gets the same
arguments, and it covers MCP's and other libraries' tools. The tool then validates strictly. If it coerced
values itself, it could run with one that no hook or approver had seen.
"""

import math
from typing import Any, NamedTuple

import msgspec

from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.json_values import nests_deeper
from wakeline.kernel.types.messages import JsonObject, ToolUse

_TYPES = {
    str: ("string",),
    int: ("integer", "number"),
    float: ("number",),
    bool: ("boolean",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}
_WORDS = {"true": True, "false": False, "null": None, "none": None}
# No string of these formats, if shorter than a UUID's 32 digits, spells a JSON value.
_FORMATS = ("date", "date-time", "time", "duration", "uuid", "uri", "email", "ipv4", "ipv6")
_MAX_NESTING = 32
# A larger value is left as written, since mending holds up the event loop. This many take about 0.1 s.
_MAX_VALUES = 20_000
# From here on, a float may no longer be the integer that was written.
_EXACT_INTEGERS = 2**53


class Reading(NamedTuple):
    """`value` is the very object that was given, unless it was mended.

    `misfits` counts its parts that do not fit; with `is_wrong_type`, that is the value itself.
    Two kinds of misfit pass some validators, so the first of each is described: an `unknown_field`, and a
    `lookalike`, such as `true` for the choice 1, or `"20260101"`, which would be seconds since 1970.
    """

    value: Any
    misfits: int = 0
    is_wrong_type: bool = False
    unknown_field: str = ""
    lookalike: str = ""


def mended_call(use: ToolUse, spec: ToolSpec | None) -> ToolUse:
    """The call as hooks, approvers and the tool get it."""
    # A front end takes a client tool's arguments from the reply itself, so they must fit as written.
    if spec is None or spec.kind == "client_tool":
        return use
    arguments = mended(spec.parameters, use.arguments)
    return use if arguments is use.arguments else use.replace(arguments=arguments)


def mended(schema: JsonObject, value: Any) -> Any:
    try:
        if type(value) is dict and _is_plainly_right(schema.get("properties", {}), value):
            return value
        return _Reader(schema, _MAX_VALUES).read(schema, value).value
    except (OverflowError, RecursionError, TypeError, AttributeError):  # Anyone may have written the schema.
        return value


def read(schema: JsonObject, value: Any) -> Reading:
    return _Reader(schema, math.inf).read(schema, value)


class _Reader:
    def __init__(self, root: JsonObject, most_values: float) -> None:
        self._root, self._values_left = root, most_values
        # Without this, a recursive union takes twice as long for each level. Holding a value keeps its id.
        self._followed: dict[tuple[str, int], tuple[Any, Reading]] = {}

    def read(self, schema: Any, value: Any) -> Reading:
        self._values_left -= 1
        if self._values_left < 0:
            raise OverflowError
        written = self._as_written(schema, value)
        if written.is_wrong_type and type(value) is str:
            decoded = self._as_written(schema, _decoded(value))
            return written if decoded.is_wrong_type else decoded
        return written

    def _as_written(self, schema: Any, value: Any) -> Reading:
        if not isinstance(schema, dict):
            return Reading(value)
        reading = self._by_type(schema, value)
        if "$ref" in schema:
            reading = _both(reading, self._by_reference(schema["$ref"], reading.value))
        for part in schema.get("allOf", ()):
            reading = _both(reading, self._as_written(part, reading.value))
        if options := schema.get("anyOf") or schema.get("oneOf"):
            readings = [self._as_written(each, reading.value) for each in options]
            reading = _both(reading, _only_one(readings, reading.value))
        return reading

    def _by_type(self, schema: JsonObject, value: Any) -> Reading:
        if not _is_allowed(schema, value):
            is_whole = type(value) is float and value.is_integer() and abs(value) < _EXACT_INTEGERS
            return Reading(int(value)) if is_whole and _is_allowed(schema, int(value)) else _wrong(value)
        if type(value) is dict:
            return self._object(schema, value)
        return self._array(schema, value) if type(value) is list else Reading(value)

    def _by_reference(self, reference: str, value: Any) -> Reading:
        if (key := (reference, id(value))) not in self._followed:
            self._followed[key] = value, self._as_written(referenced(reference, self._root), value)
        return self._followed[key][1]

    def _object(self, schema: JsonObject, value: JsonObject) -> Reading:
        known, required = schema.get("properties", {}), schema.get("required", ())
        others = None if "patternProperties" in schema else schema.get("additionalProperties")
        fields = {}
        for name, item in value.items():
            if name not in known and others is False:
                unknown = f"Unknown field `{name[:80]}`; the fields are {', '.join(known) or 'none'}"
                fields[name] = Reading(item, 1, unknown_field=unknown)
                continue
            field = self.read(known.get(name, others), item)
            if not (item is None and field.misfits and name in known and name not in required):
                fields[name] = field
        if len(fields) < len(value) or any(each.value is not value[name] for name, each in fields.items()):
            value = {name: each.value for name, each in fields.items()}
        return _whole(value, list(fields.values()), sum(name not in value for name in required))

    def _array(self, schema: JsonObject, value: list[Any]) -> Reading:
        first, rest = schema.get("prefixItems", ()), schema.get("items")
        if not (first or rest):
            return Reading(value)
        items = [self.read(first[at] if at < len(first) else rest, each) for at, each in enumerate(value)]
        is_mended = any(each.value is not item for each, item in zip(items, value, strict=True))
        return _whole([each.value for each in items] if is_mended else value, items)


def referenced(reference: str, root: JsonObject) -> JsonObject:
    """The part of `root` that a `$ref` points to. It is empty if there is none."""
    for step in reference.split("/")[1:]:
        found = root.get(step.replace("~1", "/").replace("~0", "~"))
        root = found if isinstance(found, dict) else {}
    return root if reference.partition("/")[0] == "#" else {}


def _is_plainly_right(known: JsonObject, fields: JsonObject) -> bool:
    """Most calls hold only values that no reading would change, and this is much faster than reading them."""
    for name, value in fields.items():
        is_text = type(value) is str and type(own := known.get(name)) is dict and own.get("type") == "string"
        if not (is_text or type(value) in (int, bool)):
            return False
    return True


def _is_allowed(schema: JsonObject, value: Any) -> bool:
    if (types := schema.get("type")) and not any(each in types for each in _TYPES.get(type(value), ())):
        return False
    if (choices := [schema["const"]] if "const" in schema else schema.get("enum")) is not None:
        return any(each == value and (type(each) is bool) == (type(value) is bool) for each in choices)
    is_formatted = schema.get("format") in _FORMATS and type(value) is str and len(value) < 32
    return not is_formatted or _decoded(value) is value


def _decoded(text: str) -> Any:
    """The value that a string spells out, or else the string."""
    if (word := text.strip().lower()) in _WORDS:
        return _WORDS[word]
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return text
    return text if type(value) is str or nests_deeper(value, _MAX_NESTING) else value


def _only_one(readings: list[Reading], value: Any) -> Reading:
    """A union's reading. A value that fits an option as written stays, and so does an ambiguous one."""
    if fitting := [each for each in readings if not each.misfits]:
        if any(each.value is value for each in fitting):
            return Reading(value)
        spellings = {msgspec.json.encode(each.value) for each in fitting} if len(fitting) > 1 else ()
        return Reading(value, 1) if len(spellings) > 1 else fitting[0]
    near = sorted((each for each in readings if not each.is_wrong_type), key=lambda each: each.misfits)
    if len(near) > 1:
        is_lookalike = all(each.lookalike for each in near)
        return _whole(value, near)._replace(
            misfits=near[0].misfits, lookalike=near[0].lookalike if is_lookalike else ""
        )
    return near[0] if near else _wrong(value)


def _wrong(value: Any) -> Reading:
    if type(value) is bool or (type(value) is str and type(_decoded(value)) in (int, float)):
        written = msgspec.json.encode(value).decode()[:80]
        return Reading(value, 1, True, lookalike=f"{written} does not have the schema's type or format")
    return Reading(value, 1, True)


def _both(first: Reading, then: Reading) -> Reading:
    if not first.misfits:
        return then
    return _whole(then.value, [first, then])._replace(is_wrong_type=first.is_wrong_type or then.is_wrong_type)


def _whole(value: Any, parts: list[Reading], missing: int = 0) -> Reading:
    wrong = [each for each in parts if each.misfits]
    if not (wrong or missing):
        return Reading(value)
    return Reading(
        value,
        missing + sum(each.misfits for each in wrong),
        unknown_field=next((each.unknown_field for each in wrong if each.unknown_field), ""),
        lookalike=next((each.lookalike for each in wrong if each.lookalike), ""),
    )
