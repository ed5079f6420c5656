"""Bodies that are no JSON, or that would keep the gateway busy."""

import functools

import pytest

from tests.support.models import echo
from tests.wakeline.gateway.http_helpers import body_of, error_of
from wakeline import Agent

DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(14)} | {"d14": {}}
TUPLES = functools.reduce(
    lambda inner, _: {"type": "array", "prefixItems": [inner], "maxItems": 1}, range(12), {}
)


def prompt(parameters):
    return {"agent": "a", "text": "go", "client_tools": [{"name": "t", "parameters": parameters}]}


@pytest.mark.parametrize(
    ("body", "cause"), [("", "is missing"), ("{", "is not JSON"), ("a=1", "is not JSON")]
)
async def test_a_body_that_is_no_json_is_named(http, body, cause):
    status, _, message = error_of(await http.post("/v1/prompts", content=body))

    assert (status, f"The body {cause}" in message) == (400, True), message


async def test_client_tools_that_would_take_long_to_check_are_refused(serve, http, client):
    await serve(Agent("a", model=echo()))
    said = [
        {"id": str(n), "role": role, "content": "x"} for n, role in enumerate(("user", "assistant", "user"))
    ]

    for parameters, status in (
        ({"$ref": "#/$defs/d0", "$defs": DOUBLING}, 413),
        ({"properties": {"a": TUPLES}}, 413),
        ({"properties": {str(n): {} for n in range(5000)}}, 413),
        ({"properties": {"a": {"$ref": "#anchor"}}}, 400),
        ({"properties": {"a": {"$ref": "#/$defs/absent"}}}, 400),
        ({"properties": {"a": {"$id": "other"}}}, 400),
    ):
        thread = {
            "threadId": "s",
            "runId": "r",
            "tools": [{"name": "t", "description": "", "parameters": parameters}],
        }
        for path, body in (
            ("/v1/sessions/s/prompts", prompt(parameters)),
            ("/v1/agents/a/ag-ui", thread | {"messages": said[:1]}),
            ("/v1/agents/a/ag-ui", thread | {"messages": said}),
        ):
            found, _, message = error_of(await http.post(path, json=body))
            assert (found, "`parameters`" in message) == (status, True), message
    assert await client.sessions() == []


async def test_a_client_tool_may_refer_to_itself(http):
    node = {"properties": {"$id": {"type": "string"}, "next": {"anyOf": [{"$ref": "#/$defs/node"}, {}]}}}
    tree = {"properties": {"a": {"$ref": "#/$defs/node/properties/next/anyOf/0"}, "b": {"$ref": "#"}}}

    body_of(await http.post("/v1/prompts", json=prompt(tree | {"$id": "t", "$defs": {"node": node}})), 202)
