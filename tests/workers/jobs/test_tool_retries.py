import asyncio

import msgspec
import pytest

from tests.support.models import calling, echo
from tests.support.waiting import WAIT_SECONDS, logged, outcome, until_logged
from wakeline import Agent, Hook, SetupError, Tool, ToolContext, ToolError, tool
from wakeline.cli.output.render import details
from wakeline.kernel.run import tool_retries
from wakeline.testing import call


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(tool_retries, "backoff_ms", lambda attempt, jitter: 10)


def agent_with(function, **settings):
    return Agent("a", model=calling(call(function.__name__)), tools=[function], **settings)


def broken():
    raise ConnectionError("secret")


async def test_an_exception_and_a_timeout_are_retried_with_one_key_and_the_last_checkpoint(serve, client):
    seen = []

    @tool(effect="idempotent", retries=2, timeout=0.3)
    async def put(ctx: ToolContext):
        seen.append((ctx.idempotency_key, ctx.last_checkpoint))
        ctx.checkpoint(len(seen))
        if len(seen) == 2:
            await asyncio.Event().wait()
        return "stored" if len(seen) == 3 else broken()

    await serve(agent_with(put))

    assert (await outcome(client, "a", "go", session="s")).text == "stored"
    assert seen == [(seen[0][0], checkpoint) for checkpoint in (None, 1, 2)]
    raised, timed_out = await logged(client, "s", "tool_retrying")
    assert (timed_out.attempt, timed_out.message) == (2, "The tool failed: it timed out after 0.3 s.")
    assert details(raised) == (
        f"put (attempt 1, {raised.call} on worker {raised.worker}): "
        "The tool failed: it raised ConnectionError. Next attempt in 0.0 s."
    )


async def test_hooks_and_the_approver_see_one_call_and_its_last_failure(serve, client):
    seen = []

    class Watch(Hook):
        def before_tool(self, ctx, call):
            seen.append("before")

        def after_tool(self, ctx, call, result):
            seen.append(result.outcome)

    @tool(effect="read", retries=2, approval=True)
    def look():
        seen.append("attempt")
        broken()

    await serve(agent_with(look, hooks=[Watch()]))
    run = await client.send("a", "go", session="s")
    [asked] = await until_logged(client, "s", "approval_requested")
    await client.approve("s", asked.call)
    [result] = await until_logged(client, "s", "tool_executed")

    # As without retries, hooks are asked before the approval and after it.
    assert seen == ["before", "before", "attempt", "attempt", "attempt", "error"]
    assert result.content[0].text == "The tool failed: it raised ConnectionError."
    assert len(await logged(client, run.session, "approval_requested")) == 1


async def test_a_tool_error_is_not_retried(serve, client):
    @tool(effect="read", retries=2)
    def look():
        raise ToolError("No such item.")

    await serve(agent_with(look))

    assert (await outcome(client, "a", "go", session="s")).text == "No such item."
    assert len(await logged(client, "s", "tool_started")) == 1


async def test_a_pause_holds_no_slot_and_a_cancel_ends_it(serve, client, monkeypatch):
    monkeypatch.setattr(tool_retries, "backoff_ms", lambda attempt, jitter: 600_000)
    await serve(agent_with(tool(broken, effect="read", retries=1)), Agent("b", model=echo()), concurrency=1)
    run = await client.send("a", "go", session="s")
    await until_logged(client, "s", "tool_retrying")

    assert (await outcome(client, "b", "hello")).text == "hello"
    await client.cancel("s")
    assert (await run.result(WAIT_SECONDS)).status == "cancelled"


@pytest.mark.parametrize(("effect", "expected"), [("read", (2, "error")), ("write", (1, "unknown"))])
async def test_a_pinned_run_keeps_its_retries_unless_the_tool_now_writes(serve, client, effect, expected):
    old = await serve(agent_with(tool(broken, effect="read", retries=1, approval=True)))
    await client.send("a", "go", session="s")
    [asked] = await until_logged(client, "s", "approval_requested")
    await old.__aexit__()
    await serve(agent_with(tool(broken, effect=effect)))
    await client.approve("s", asked.call)

    [result] = await until_logged(client, "s", "tool_executed")
    assert (len(await logged(client, "s", "tool_started")), result.outcome) == expected


def test_a_write_tool_cannot_have_retries():
    with pytest.raises(SetupError, match='effect="idempotent"'):
        tool(broken, retries=1)
    retried = Tool.from_schema(broken, parameters={"type": "object"}, effect="read", retries=2)
    with pytest.raises(SetupError, match="retries=0"):
        tool(retried, effect="write")

    assert tool(retried, name="other")._spec.retries == 2
    assert tool(retried, effect="write", retries=0)._spec.retries == 0


@pytest.mark.parametrize("retries", [-1, 1.5, True, "2", None, 10**30])
def test_retries_are_a_whole_number(retries):
    with pytest.raises(SetupError, match="Give a whole number from 0"):
        tool(broken, effect="read", retries=retries)


def test_no_retries_add_nothing_to_what_a_version_hashes():
    for options in ({}, {"retries": 0}):
        assert b"retries" not in msgspec.json.encode(agent_with(tool(broken, **options))._definition)
