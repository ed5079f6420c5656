import json

import pytest

from wakeline.kernel.types.mending import mended

INT, TEXT, BOOL, NULL = ({"type": each} for each in ("integer", "string", "boolean", "null"))
WORDS = {"type": "array", "items": TEXT}
DAY = {"type": "string", "format": "date"}


def either(*options):
    return {"anyOf": list(options)}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


@pytest.mark.parametrize(
    ("schema", "written", "read"),
    [
        (INT, "5", 5),
        (INT, " -5.0 ", -5),
        (INT, 7.0, 7),
        ({"type": "number"}, "2.5", 2.5),
        (BOOL, "false", False),
        (BOOL, "True", True),
        (WORDS, '["x", "5"]', ["x", "5"]),
        ({"type": "array", "items": INT}, '["1", 2]', [1, 2]),
        ({"type": "array", "prefixItems": [TEXT, INT], "items": {}}, ["1", "2"], ["1", 2]),
        ({"type": "object", "additionalProperties": INT}, '{"a": "1"}', {"a": 1}),
        ({"type": ["integer", "null"]}, "None", None),
        ({"enum": [1, 2]}, "2", 2),
        (either(INT, {"type": "number"}, BOOL), "1", 1),
        (either(INT, {"const": "all"}), "5", 5),
        (either(DAY, NULL), "null", None),
        (either(DAY, INT), "5", 5),
        (either(record(a=INT), NULL), {"a": "1"}, {"a": 1}),
        (either(record("a", a=INT), record("b", a=TEXT)), {"a": "1"}, {"a": 1}),
        ({"allOf": [{"$ref": "#/$defs/n"}], "$defs": {"n": INT}}, "1", 1),
        (record(a=INT, b=either(INT, NULL)), {"a": None, "b": None}, {"b": None}),
        (record(a=INT, b=INT), {"a": "1", "b": "many"}, {"a": 1, "b": "many"}),
    ],
)
def test_a_slip_with_one_reading_is_mended(schema, written, read):
    before = json.dumps(written)
    assert json.dumps(mended(schema, written)) == json.dumps(read)
    assert json.dumps(written) == before


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        *[(INT, each) for each in ("5.5", "1,000", "007", "", "true", True, 2.0**60, '"5"', "\ud800")],
        *[({"type": "number"}, each) for each in ("NaN", "Infinity", "1e999")],
        *[(BOOL, each) for each in ("yes", "1", 1)],
        *[(WORDS, each) for each in ("x", "x, y", "[" * 100_000, "[" * 40 + "]" * 40)],
        ({"type": "array", "items": INT}, ["5"] * 20_000),
        (TEXT, 5),
        ({}, "5"),
        ({"enum": [1]}, "true"),
        (either(INT, TEXT), "5"),
        (either(TEXT, NULL), "null"),
        (either(WORDS, TEXT), '["x"]'),
        (either(INT, {"type": "number"}), 7.0),
        (either(record(a=INT, b=TEXT), record(a=TEXT, b=INT)), {"a": "1", "b": "2"}),
        (record("a", a=INT), {"a": None}),
        (record(), {"unknown": None}),
        ({"$ref": "#"}, "5"),
        ({"$ref": "https://elsewhere.example/n"}, "5"),
        ({"properties": 5, "required": 5}, {"a": "5"}),
    ],
    ids=lambda each: ascii(each)[:40],
)
def test_anything_else_stays_as_it_was_written(schema, written):
    assert mended(schema, written) is written


def test_a_recursive_union_is_read_once_for_each_level():
    twice = either(INT, *(record(name, "a", a={"$ref": "#"}) for name in "xy"))
    written, read = "1", 1
    for _ in range(50):
        written, read = {"a": written, "x": 0}, {"a": read, "x": 0}
    assert mended(twice, written) == read
