import asyncio
import threading

import pytest

from tests.support.models import calling, echo, trickling
from tests.support.waiting import WAIT_SECONDS, logged, outcome, until, until_logged
from wakeline import Agent, Hook, Limits, Message, SetupError, Text, ToolError, tool
from wakeline.projections.requests import request_at
from wakeline.testing import FunctionModel, ScriptedModel, call


def hook(name, **points):
    return type("Made", (Hook,), {"name": name, **{p: staticmethod(f) for p, f in points.items()}})()


@tool
def card():
    return "card 4111"


async def acts(client):
    return [(act.hook, act.point, act.action) for act in await logged(client, "s", "hook_acted")]


async def test_before_hooks_run_in_order_and_after_hooks_in_reverse_and_edits_chain(serve, client):
    def marking(name):
        async def after_model(ctx, reply):
            return f"{reply.text}<{name}"

        return hook(
            name,
            before_model=lambda ctx, request: request.replace(instructions=f"{request.instructions}>{name}"),
            after_model=after_model,
        )

    model = FunctionModel(lambda request: request.instructions)
    await serve(Agent("a", model=model, instructions="own", hooks=[marking("x"), marking("y")]))

    assert (await outcome(client, "a", "go", session="s")).text == "own>x>y<y<x"
    assert [name for name, _, _ in await acts(client)] == ["x", "y", "y", "x"]


async def test_an_edited_request_leaves_the_history_alone_and_can_be_shown_later(serve, client):
    sent = []

    def add_note(ctx, request):
        request.messages.append(Message("user", (Text(f"note for {ctx['tenant']}"),)))

    def reply(request):
        sent.append(request)
        return "ok"

    agent = Agent(
        "a",
        model=FunctionModel(reply),
        instructions=lambda ctx: f"Serve {ctx.context['tenant']}.",
        hooks=[hook("note", before_model=add_note)],
    )
    await serve(agent)
    for tenant in ("acme", "apex"):
        await outcome(client, "a", "hi", session="s", context={"tenant": tenant})

    assert [message.text for message in sent[1].messages] == ["hi", "ok", "hi", "note for apex"]
    assert sent[1].instructions == "Serve apex."
    assert [message.text for message in await client.transcript("s")] == ["hi", "ok", "hi", "ok"]
    events = await client.events("s")
    started = [event.seq for event in events if event.type == "reasoning_started"]
    assert [request_at(events, seq, agent._definition) for seq in started] == sent


async def test_a_block_beats_a_supplied_result_and_other_calls_go_on(serve, client):
    ran, checked = [], []

    def act(name: str):
        ran.append(name)
        return "real"

    hooks = [
        hook(
            "cache",
            before_tool=lambda ctx, use: None if use.arguments["name"] == "c" else Hook.supply("kept"),
        ),
        hook(
            "guard",
            before_tool=lambda ctx, use: Hook.block("Not a.") if use.arguments["name"] == "a" else None,
        ),
        hook("watch", after_tool=lambda ctx, use, result: checked.append(use.arguments["name"])),
    ]
    await serve(Agent("a", model=calling(*(call("act", name=n) for n in "abc")), tools=[act], hooks=hooks))
    result = await outcome(client, "a", "go", session="s")

    assert result.text == "This call was blocked by guard and did not run: Not a.\nkept\nreal"
    assert (ran, sorted(checked)) == (["c"], ["b", "c"])
    assert sorted(await acts(client)) == [
        ("cache", "before_tool", "supplied"),
        ("guard", "before_tool", "blocked"),
    ]


async def test_after_model_decides_what_runs(serve, client):
    def drop_calls(ctx, reply):
        return reply.replace(blocks=(Text("No."),))

    await serve(
        Agent("a", model=calling(call("card")), tools=[card], hooks=[hook("h", after_model=drop_calls)])
    )

    assert (await outcome(client, "a", "go", session="s")).text == "No."
    assert await logged(client, "s", "tool_started") == []


async def test_what_a_hook_removes_never_reaches_redis(serve, client, raw):
    async def reply(request):
        yield "my pin is " + "9876"
        # A token that is streamed later, by an agent with no hook, reaches Redis meanwhile.
        other = await client.send("other", "x")
        async for item in other.stream():
            if item.type == "delta":
                await client.cancel(other.session)
        if request.messages[-1].role == "user":
            yield call("card")

    redact = hook(
        "redact",
        after_model=lambda ctx, reply: reply.text.replace("pin is 9876", "pin"),
        after_tool=lambda ctx, use, result: result.text.replace("card 4111", "card"),
    )
    await serve(
        Agent("a", model=FunctionModel(reply), tools=[card], hooks=[redact]),
        Agent("other", model=trickling("x")),
    )
    async with raw.monitor() as monitor:
        run = await client.send("a", "go", session="s")
        shown = "".join([item.text async for item in run.stream() if item.type == "delta"])
        await raw.echo("the end")
        commands = ""
        while "the end" not in commands:
            commands += (await monitor.next_command())["command"]

    assert shown == "my pinmy pin"
    assert "my pin" in commands
    assert "pin is 9876" not in commands
    assert "card 4111" not in commands


async def test_after_tool_sees_errors_time_outs_and_late_results(serve, client):
    finish, seen = threading.Event(), []

    def refuse():
        raise ToolError("no")

    @tool(timeout=0.3)
    def pay():
        finish.wait(WAIT_SECONDS)
        return "card 4111"

    def watch(ctx, use, result):
        seen.append((use.tool, result.outcome))
        return result.text.replace("4111", "****")

    model = calling(call("refuse"), call("pay"))
    await serve(Agent("a", model=model, tools=[refuse, pay], hooks=[hook("h", after_tool=watch)]))
    await outcome(client, "a", "go", session="s")
    finish.set()

    [late] = await until_logged(client, "s", "tool_reported_late")
    assert late.content == (Text("card ****"),)
    assert sorted(seen) == [("pay", "ok"), ("pay", "unknown"), ("refuse", "error")]


async def raises(*_):
    raise ValueError("hunter2")


async def hangs(*_):
    await asyncio.Event().wait()


@pytest.mark.parametrize("point", ["before_model", "after_model", "before_tool", "after_tool"])
@pytest.mark.parametrize(
    ("method", "said"),
    [(raises, "raised ValueError"), (hangs, "took more than"), (lambda *_: 7, "returned a")],
)
async def test_a_broken_hook_fails_the_run_and_is_named(serve, client, point, method, said):
    agent = Agent("a", model=calling(call("card")), tools=[card], hooks=[hook("broken", **{point: method})])
    await serve(agent, limits=Limits(hook_seconds=0.01))
    result = await outcome(client, "a", "go", session="s")

    assert result.failure.kind == "hook"
    assert f"Hook `broken` {said}" in result.failure.message
    stored = repr(await logged(client, "s"))
    assert "hunter2" not in stored
    assert "card 4111" not in stored


async def test_a_malformed_edit_cannot_damage_the_log(serve, client):
    bad = hook("bad", after_model=lambda ctx, reply: reply.replace(blocks=(Text(7),)))
    await serve(Agent("a", model=echo(), hooks=[bad]))

    assert "malformed Reply" in (await outcome(client, "a", "go", session="s")).failure.message
    assert await logged(client, "s", "assistant_message") == []


async def test_an_instructions_function_that_raises_fails_the_run(serve, client):
    await serve(Agent("a", model=echo(), instructions=lambda ctx: ctx["tenant"]))
    failure = (await outcome(client, "a", "go")).failure
    assert (failure.kind, "`instructions` raised KeyError" in failure.message) == ("hook", True)


async def test_listeners_hear_in_order_and_change_nothing(serve, client):
    heard = []

    class Listener(Hook):
        async def on_run_start(self, ctx):
            await client.events("s")
            heard.append(("start", ctx["tenant"]))
            raise RuntimeError

        def on_error(self, ctx, failure):
            heard.append(("error", failure.kind))

        def on_run_end(self, ctx, result):
            heard.append(("end", result.session, result.text, ctx["tenant"]))

    def flaky(request):
        heard.append("model")
        if heard.count("model") == 1:
            raise ConnectionError
        return "fine"

    await serve(Agent("a", model=FunctionModel(flaky), hooks=[Listener()]))
    assert (await outcome(client, "a", "go", session="s", context={"tenant": "acme"})).text == "fine"
    await until(lambda: len(heard) == 5)
    assert heard == [("start", "acme"), "model", ("error", "provider"), "model", ("end", "s", "fine", "acme")]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"hooks": [Hook]}, "instances"),
        ({"hooks": [hook("h", before_tools=print)]}, "does nothing"),
        ({"hooks": [hook("h", before_tool=lambda use: None)]}, r"before_tool\(self, ctx, call\)"),
        ({"tools": [card, card]}, "two tools named `card`"),
        ({"tools": card}, "takes a list"),
        ({"max_steps": 0}, "max_steps"),
        ({"temperature": "hot"}, "temperature"),
        ({"instructions": lambda: ""}, "takes the context"),
        ({"model": "gpt-5"}, "openai:NAME"),
    ],
)
def test_a_bad_agent_is_refused_when_it_is_defined(settings, said):
    with pytest.raises(SetupError, match=said):
        Agent("a", **{"model": ScriptedModel(["x"]), **settings})
