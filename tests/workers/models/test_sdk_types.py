"""Our requests against the official SDKs' parameter types, and the settings that differ by protocol."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec
import pytest

from tests.support.mock_provider import Answer, Call, sdk_types
from tests.workers.models.aids import (
    ADD,
    PICTURE,
    Viewer,
    ask,
    assistant,
    connected,
    logged,
    result,
    results,
    user,
)
from wakeline import Image, ModelRequest, ToolUse
from wakeline.workers.agents.output import OutputType


@dataclass
class Line:
    cents: Annotated[int, msgspec.Meta(ge=0)]
    currency: Literal["usd", "eur"] = "usd"


@dataclass
class Invoice:
    lines: list[Line]
    first: Line
    note: str | None = None


@dataclass
class Loose:
    counts: dict[str, int] = field(default_factory=dict)


def format_in(body):
    return body.get("response_format") or body.get("text", body.get("output_config", {})).get("format")


@pytest.mark.parametrize("effort", [None, "none", "high"])
async def test_every_kind_of_request_fits_the_sdks_types(provider, protocol, effort):
    # Thinking over Chat Completions is other servers' addition, which OpenAI's types do not have.
    thinking = "" if protocol == "openai" else "Hm."
    provider.script = [Answer("One moment.", [Call("add", {"a": 1})], thinking=thinking), "Done.", "Again."]
    model = provider.model(protocol, "gpt-6-luna" if protocol != "anthropic" else "claude-sonnet-5-6")
    settings = {"instructions": "Add.", "temperature": 1, "max_output_tokens": 99, "reasoning_effort": effort}
    schema = OutputType(Invoice).schema
    history = [
        user("Look", PICTURE, Image(url="https://example.com/a.png")),
        assistant("From another provider.", ToolUse("add", call="c"), ToolUse("add", call="d")),
        results(result("c", "Broken", PICTURE, outcome="error"), result("d", "Fine", PICTURE)),
    ]
    history += logged(await ask(model, *history, tools=(ADD,), output_schema=schema, **settings))
    await ask(model, *history, tools=(ADD,), output_schema=schema, **settings)
    async with connected(model, left_out=frozenset({"thinking_check", "output_schema"})) as complete:
        await complete(ModelRequest(history, **settings), Viewer())

    for seen in provider.requests:
        sdk_types.validate(protocol, seen.body)
    assert [bool(format_in(seen.body)) for seen in provider.requests] == [True, True, False]


@pytest.mark.parametrize(
    ("protocol", "effort", "fields"),
    [
        ("openai", "low", {"reasoning_effort": "low"}),
        ("responses", "none", {"reasoning": {"effort": "none"}}),
        ("responses", "xhigh", {"reasoning": {"effort": "xhigh", "summary": "auto"}}),
        ("anthropic", "none", {"thinking": {"type": "disabled"}, "output_config": None}),
        ("anthropic", "max", {"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}}),
    ],
)
async def test_the_effort_goes_where_each_protocol_has_it(provider, protocol, effort, fields):
    provider.script = ["ok"]
    await ask(provider.model(protocol), reasoning_effort=effort)
    assert {name: provider.requests[0].body.get(name) for name in fields} == fields


@pytest.mark.parametrize("hint", [Loose, list[int], str, tuple[int, str]])
async def test_a_type_that_a_strict_schema_would_narrow_is_never_sent_as_one(provider, protocol, hint):
    provider.script = ["ok"]
    await ask(provider.model(protocol), output_schema=OutputType(hint).schema)
    sent = format_in(provider.requests[0].body)
    assert sent is None or sent.get("json_schema", sent)["strict"] is False


async def test_a_chat_server_that_might_call_no_tool_under_a_schema_gets_none_beside_tools(provider):
    provider.script = ["ok", "ok"]
    for tools in ((), (ADD,)):
        await ask(provider.model(name="qwen3"), tools=tools, output_schema=OutputType(Invoice).schema)
    assert [bool(format_in(seen.body)) for seen in provider.requests] == [True, False]
