import functools

import pytest

from tests.support.models import calling
from tests.support.waiting import outcome
from wakeline import Agent, SetupError, Tool, ToolContext, ToolError
from wakeline.testing import call

SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "pattern": "^[A-Z]"},
        "days": {"type": "integer", "default": 3},
    },
    "required": ["city"],
}


def forecast(ctx: ToolContext, city, days):
    """The weather."""
    return f"{ctx.session} {city} {days!r}"


async def test_the_function_gets_mended_arguments_by_keyword(serve, client):
    declared = Tool.from_schema(forecast, name="weather", parameters=SCHEMA, effect="read", timeout=5)
    spec = declared._spec
    assert (spec.parameters, spec.description, spec.effect, spec.timeout_ms) == (
        SCHEMA,
        "The weather.",
        "read",
        5000,
    )
    calls = call("weather", city="Oslo", days="2"), call("weather", city="Rome", days=None)
    await serve(Agent("a", model=calling(*calls), tools=[declared]))

    assert (await outcome(client, "a", "go", session="s")).text == "s Oslo 2\ns Rome 3"


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        ({}, "'city' is a required"),
        ({"city": "oslo"}, "does not match"),
        ({"city": "Oslo", "day": 1}, "`day` is not an argument of this tool, which takes city, days"),
    ],
)
def test_arguments_that_do_not_fit(sent, message):
    with pytest.raises(ToolError, match=message):
        Tool.from_schema(forecast, parameters=SCHEMA)._parse(sent)


def test_a_model_cannot_replace_what_a_partial_fixed():
    declared = Tool.from_schema(functools.partial(lambda **given: given, tenant="a"), name="t", parameters={})
    assert declared._parse({"any-name": 1}) == {"any-name": 1}
    with pytest.raises(ToolError, match="`tenant` is not an argument"):
        declared._parse({"tenant": "b"})


def test_a_parameter_that_the_schema_does_not_list_is_not_the_models():
    declared = Tool.from_schema(lambda is_admin=False, **rest: None, name="t", parameters=SCHEMA)
    with pytest.raises(ToolError, match="`is_admin` is not an argument"):
        declared._parse({"city": "Oslo", "is_admin": True})


def test_reconcile_takes_arguments_by_the_schemas_names():
    def look_up(city, days):
        return city, days

    declared = Tool.from_schema(lambda **_: None, name="t", parameters=SCHEMA, reconcile=look_up)
    assert declared._reconcile.bind(None, {"city": "Oslo"})() == ("Oslo", None)


def test_an_older_draft_is_read_by_its_own_rules():
    pair = {"type": "array", "items": [{"type": "integer"}, {"type": "string"}]}
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"pair": pair}}
    declared = Tool.from_schema(lambda pair=None: pair, name="t", parameters=schema)
    assert declared._parse({"pair": [1, "a"]})
    with pytest.raises(ToolError, match="not of type 'string'"):
        declared._parse({"pair": [1, 2]})


def test_a_pattern_that_python_cannot_read_gets_a_warning(caplog):
    schema = {"properties": {"a": {"type": "string", "pattern": r"\p{L}"}}}
    declared = Tool.from_schema(lambda **_: None, name="t", parameters=schema)
    assert "`pattern` that Python cannot read" in caplog.text
    with pytest.raises(ToolError, match="not of type 'string'"):
        declared._parse({"a": 1})


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        *[
            (bad, "JSON Schema of an object")
            for bad in (None, "{}", {"type": "array"}, {"properties": {"a": int}})
        ],
        ({"properties": {"city": {"type": "str"}}}, "JSON Schema of an object"),
        ({"properties": {"city": {}}}, "needs `days`"),
        ({"properties": {"city": {"items": {"$ref": "#/$defs/gone"}}}}, "refers to `#/\\$defs/gone`"),
        ({"properties": {"town": {}}}, "`town` in its schema"),
    ],
)
def test_a_schema_that_cannot_work_is_refused(parameters, message):
    with pytest.raises(SetupError, match=message):
        Tool.from_schema(forecast, parameters=parameters)
