"""Routing, speculation and shadows on a real worker."""

import asyncio

import pytest

from tests.support.models import calling, echo
from tests.support.waiting import logged, metric, outcome, until, until_logged
from wakeline import Agent, Hook, Reply, SetupError, Skill, Speculation, State, Text, Transition, Usage, tool
from wakeline.testing import FunctionModel, call


@tool
async def refund():
    return "refunded"


class Router(FunctionModel):
    """Answers once `gate` is set."""

    def __init__(self, answer):
        super().__init__(self._reply)
        self.answer, self.gate = answer, asyncio.Event()

    async def _reply(self, request):
        await self.gate.wait()
        return self.answer


def saying(text):
    return FunctionModel(lambda request: text)


def maths(**settings):
    return Skill("maths", description="Sums.", instructions="Add up.", routed=True, **settings)


def speculative(model, router, **settings):
    return Agent("a", model=model, router=router, skills=[maths()], speculation=Speculation(), **settings)


async def test_a_state_brings_its_model_and_tools_and_lasts(serve, client):
    states = [
        State("front", transitions=[Transition("billing", guard=lambda ctx, said: "bill" in said[-1].text)]),
        State("billing", model=calling(call("refund")), tools=[refund]),
    ]
    await serve(Agent("a", model=calling(call("refund")), states=states))

    texts = [(await outcome(client, "a", text, session="s")).text for text in ("hi", "my bill", "again")]

    assert texts == ["There is no tool named 'refund'. You have no tools.", "refunded", "refunded"]


async def test_guards_may_be_async_and_one_that_raises_is_named(serve, client):
    async def is_vip(ctx):
        return ctx["vip"]

    states = [
        State("front", transitions=[Transition("vip", guard=is_vip)]),
        State("vip", model=saying("Sir.")),
    ]
    await serve(Agent("a", model=saying("Hi."), states=states))

    assert (await outcome(client, "a", "hi", context={"vip": False})).text == "Hi."
    assert (await outcome(client, "a", "hi", context={"vip": True})).text == "Sir."
    assert "`guard from front to vip` raised KeyError" in (await outcome(client, "a", "hi")).failure.message


async def test_a_winning_drafts_tokens_are_held_then_flushed_and_the_rest_streams(serve, client):
    router, has_begun, may_end = Router("none"), asyncio.Event(), asyncio.Event()

    async def draft(request):
        yield "One "
        yield "two "
        has_begun.set()
        await may_end.wait()
        yield "three"

    await serve(speculative(FunctionModel(draft), router))
    run = await client.send("a", "go", session="s")
    await has_begun.wait()
    router.gate.set()

    items = []
    async for item in run.stream():
        items.append(item)
        if item.type == "delta":
            may_end.set()

    types = [item.type for item in items]
    assert [item.text for item in items if item.type == "delta"] == ["One two ", "three"]
    assert types.index("branch_committed") < types.index("delta")
    for place, item in enumerate(items):
        rest = [each async for each in run.stream(item.cursor)]
        said = "".join(each.text for each in items[: place + 1] + rest if each.type == "delta")
        assert said == "One two three"
    assert (await client.branches("s"))[1].optimization == "buffered_streaming_routing"


async def test_nothing_of_a_losing_draft_is_streamed_or_run(serve, client):
    router, ran = Router("Maths!"), []

    @tool(effect="read")
    async def peek(word: str):
        ran.append(word)

    async def model(request):
        if request.instructions:
            yield "4"
        else:
            yield "SECRET"
            yield call("peek", word="SECRET")

    await serve(speculative(FunctionModel(model), router, tools=[peek]))
    run = await client.send("a", "2+2", session="s")
    await until_logged(client, "s", "branch_completed")
    router.gate.set()

    items = [item async for item in run.stream()]

    assert "SECRET" not in repr(items) + repr(await client.transcript("s"))
    assert "SECRET" in repr(await client.events("s"))
    assert ([item.text for item in items if item.type == "delta"], ran) == (["4"], [])


@pytest.mark.parametrize(("pick", "wasted", "status"), [("none", 0, "committed"), ("maths", 12, "discarded")])
async def test_the_metrics_say_whether_it_pays(serve, client, pick, wasted, status):
    router = Router(pick)

    async def model(request):
        await asyncio.sleep(0.01)
        return Reply((Text("Hi."),), usage=Usage(10, 2))

    worker = await serve(speculative(FunctionModel(model), router))
    run = await client.send("a", "go", session="s")
    await until_logged(client, "s", "branch_completed")
    router.gate.set()

    usage = (await run.result(30)).usage
    routed = (await client.branches("s"))[0].usage
    assert usage.total_tokens == routed.total_tokens + 12 + wasted
    await until(lambda: metric(worker, "runs_total", agent="a", status="succeeded", failure_kind=""))
    labels = {"agent": "a", "optimization": "buffered_streaming_routing", "status": status}
    assert (metric(worker, "branches_total", **labels), metric(worker, "branch_tokens_total", **labels)) == (
        1,
        12,
    )
    assert metric(worker, "tokens_total", agent="a", kind="input") == usage.input_tokens
    assert metric(worker, "speculation_wasted_tokens_total", agent="a") == wasted
    assert (metric(worker, "speculation_saved_seconds_total", agent="a") > 0) == (not wasted)


async def test_hooks_serve_branches_too_and_are_told_which(serve, client):
    seen, failures = [], [ConnectionError]

    class Watcher(Hook):
        def after_model(self, ctx, reply):
            seen.append(ctx.purpose)
            return reply.text.replace("4111", "****")

        def on_error(self, ctx, failure):
            seen.append(f"{ctx.purpose} failed")

    def model(request):
        if failures:
            raise failures.pop()
        return "Card 4111"

    router = Router("none, 4111")
    await serve(speculative(FunctionModel(model), router, hooks=[Watcher()]))
    run = await client.send("a", "go", session="s")
    await until(lambda: "draft" in seen)
    router.gate.set()

    assert (await run.result(30)).text == "Card ****"
    assert seen == ["draft failed", "draft", "skill"]
    assert "Card 4111" not in repr(await client.events("s"))


async def test_a_shadow_is_logged_after_the_run_has_ended(serve, client):
    trial = Router("Trial answer")
    await serve(Agent("a", model=echo(), shadow=trial))
    run = await client.send("a", "go", session="s")
    assert (await run.result(30)).text == "go"

    trial.gate.set()

    await until_logged(client, "s", "branch_discarded")
    [shadow] = await client.branches("s")
    assert (shadow.result, shadow.reason, shadow.commits_as) == ("Trial answer", "shadow", "discard_only")
    assert [item.type async for item in run.stream()][-1] == "run_succeeded"
    assert [message.text for message in await client.transcript("s")] == ["go", "go"]


async def test_written_instructions_come_before_those_of_a_skill(serve, client):
    model = FunctionModel(lambda request: f"{request.instructions} {[each.name for each in request.tools]}")
    skills = [maths(tools=[refund])]
    await serve(
        Agent("a", model=model, router=saying("maths"), skills=skills, instructions=lambda ctx: ctx["who"])
    )

    assert (
        await outcome(client, "a", "go", session="s", context={"who": "Ann"})
    ).text == "Ann\n\nAdd up. ['refund']"
    assert len(await logged(client, "s", "reasoning_started")) == 2


def other_refund():
    def refund():
        return "other"

    return refund


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (lambda: {"states": [State("a", transitions=[Transition("b", when="x")])]}, "not one of its states"),
        (lambda: {"states": [State("a"), State("A")]}, "two states"),
        (lambda: {"states": [State("None")]}, "cannot be named `none`"),
        (lambda: {"states": ["a"]}, "takes State objects"),
        (lambda: {"states": [State("a", transitions=[Transition("a", when="x")])]}, "to itself"),
        (lambda: {"states": [State("a", tools=[other_refund()])], "tools": [refund]}, "two tools named"),
        (lambda: Transition("b"), "either `guard` or `when`"),
        (lambda: Transition("b", when=bool), "use `guard`"),
        (lambda: Transition("b", guard=lambda: True), r"guard\(ctx\)"),
        (lambda: Transition("b", when="x", check="during"), '"before" or "after"'),
        (lambda: {"skills": [maths(), maths()]}, "Two skills are named"),
        (lambda: {"speculation": Speculation()}, "nothing to route"),
        (lambda: {"speculation": Speculation(), "strategy": "cot"}, "nothing to route"),
        (lambda: {"speculation": True, "strategy": "auto"}, r"takes `Speculation\(\)`"),
        (lambda: Speculation(0), "whole number from 1"),
        (lambda: {"router": echo()}, "nothing for a router"),
        (lambda: {"strategy": "tree"}, "Use one of: none, cot"),
        (lambda: {"shadow": {"prompt": "x"}}, "unknown field `prompt`"),
        (lambda: {"allowed_models": [echo(), echo()]}, "could not tell them apart"),
    ],
)
def test_routing_that_cannot_work_is_refused_when_the_agent_is_defined(settings, cause):
    with pytest.raises(SetupError, match=cause):
        Agent("a", model=echo(), **settings())


async def test_max_output_tokens_bounds_a_router_whose_cut_reply_is_still_read(serve, client):
    caps = []

    def rambling(request):
        caps.append(request.max_output_tokens)
        return Reply((Text("I would say greet, since the"),), stop_reason="length")

    skills = [Skill("greet", description="Greets.", instructions="Greet.", routed=True)]
    model = FunctionModel(lambda request: request.instructions)
    await serve(Agent("a", model=model, router=FunctionModel(rambling), skills=skills, max_output_tokens=7))

    assert ((await outcome(client, "a", "go")).text, caps) == ("Greet.", [7])
