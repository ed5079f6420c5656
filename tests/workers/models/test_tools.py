"""Tool names and schemas that a provider would refuse."""

import copy

import jsonschema
import msgspec
import pydantic
import pytest

from tests.support.mock_provider import Call
from tests.workers.models.aids import ask, logged, user
from wakeline.kernel.types.definition import ToolSpec
from wakeline.workers.models.wire.tool_schemas import accepted_schema


class Tree(msgspec.Struct):
    point: tuple[int, str]
    anything: list
    children: "list[Tree]" = []


class Order(pydantic.BaseModel):
    size: tuple[float, float] | None
    größe: int = 0


def shape(kind, **properties):
    return {"properties": {"kind": {"const": kind}, **properties}, "required": ["kind", *properties]}


SHAPES = {
    "$defs": {"Square": shape("square", side={"type": "number"})},
    "anyOf": [shape("circle", radius={"type": "number"}), {"$ref": "#/$defs/Square"}],
}
# Each schema, a value that fits it and one that does not.
SCHEMAS = [
    (
        msgspec.json.schema(Tree),
        {"point": [1, "a"], "anything": [None]},
        {"point": [1, "a", 2], "anything": []},
    ),
    (Order.model_json_schema(), {"size": [1, 2], "größe": 1}, {"size": None, "größe": "big"}),
    (SHAPES, {"kind": "square", "side": 1}, {"kind": "triangle"}),
    ({"allOf": [shape("a"), {"required": ["b"]}]}, {"kind": "a", "b": 1}, {"kind": "a"}),
    ({"$ref": "#"}, {}, []),
    ({}, {}, 1),
]


async def test_rewritten_schemas_are_accepted_and_still_tell_good_from_bad(provider, protocol):
    tools = tuple(ToolSpec(f"t{at}", "", schema) for at, (schema, _, _) in enumerate(SCHEMAS))
    untouched = copy.deepcopy(tools)
    provider.script = ["ok"]
    await ask(provider.model(protocol), tools=tools)
    assert tools == untouched
    for tool, (_, good, bad) in zip(provider.requests[0].body["tools"], SCHEMAS, strict=True):
        schema = tool["input_schema"] if protocol == "anthropic" else tool.get("function", tool)["parameters"]
        jsonschema.Draft202012Validator.check_schema(schema)
        assert jsonschema.Draft202012Validator(schema).is_valid(good)
        assert not jsonschema.Draft202012Validator(schema).is_valid(bad)


def test_a_plain_schema_is_left_alone():
    lookalike = {"type": "object", "default": {"type": "array"}}
    schema = {"type": "object", "properties": {"items": lookalike, "anyOf": True}, "required": ["items"]}
    assert accepted_schema(schema) == schema


@pytest.mark.parametrize("name", ["files.read", "größe", "x" * 80, "3d"])
async def test_an_illegal_name_is_replaced_on_the_wire_only(provider, protocol, name):
    tools = (ToolSpec(name, "", {}), ToolSpec("files_read", "", {}))
    provider.script = lambda seen: "ok" if seen.follows_results else Call(seen.tools[0])
    reply = await ask(provider.model(protocol), tools=tools)
    await ask(provider.model(protocol), user("Hello"), *logged(reply), tools=tools[:1])
    first, second = provider.requests
    assert reply.blocks[0].tool == name
    assert first.tools == [second.tools[0], "files_read"]
    assert first.tools[0] in str(second.messages)
