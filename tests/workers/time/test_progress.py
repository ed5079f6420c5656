"""What a running tool passes to `ctx.progress`, as its viewers see it."""

import asyncio

import pytest

from tests.support.models import calling
from tests.support.waiting import logged
from wakeline import Agent, ToolContext, tool
from wakeline.testing import call


def agent_of(work, *calls):
    return Agent("a", model=calling(*(calls or [call("work")])), tools=[tool(work, name="work")])


def shown(items):
    kinds = ("tool_started", "tool_executed")
    return [getattr(each, "value", each.type) for each in items if each.type in ("progress", *kinds)]


async def until_value(stream, value):
    async with asyncio.timeout(30):
        return await anext(each async for each in stream if each.type == "progress" and each.value == value)


def plain(ctx: ToolContext):
    for value in (1, {"of": ["é", None]}, None):
        ctx.progress(value)


async def awaited(ctx: ToolContext):
    plain(ctx)


@pytest.mark.parametrize("work", [plain, awaited])
async def test_quick_values_come_in_order_before_the_result_and_every_cursor_resumes(serve, client, work):
    await serve(agent_of(work))
    run = await client.send("a", "x", session="s")
    items = [each async for each in run.stream()]
    assert shown(items) == ["tool_started", 1, {"of": ["é", None]}, None, "tool_executed"]
    (started,) = await logged(client, "s", "tool_started")
    assert {each.call for each in items if each.type == "progress"} == {started.call}
    assert "é" not in repr(await client.events("s"))
    for at, item in enumerate(items):
        assert [each async for each in run.stream(after=item.cursor)] == items[at + 1 :]
