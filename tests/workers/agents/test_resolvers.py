"""Resolution on a real worker: overrides, profiles, custom resolvers and the two policies."""

import pytest

from tests.support.models import calling, echo
from tests.support.waiting import logged, outcome
from wakeline import Agent, BackendProfile, Plan, Resolver, SetupError, Worker, ask_user
from wakeline.testing import FunctionModel, call

PLAIN = Agent("a", model=FunctionModel(lambda request: "plain"))
GOLD = Agent("gold", model=FunctionModel(lambda request: f"gold {request.temperature}"))


class By(Resolver):
    def __init__(self, choose, pins=False):
        self.choose, self.pins = choose, pins

    async def resolve(self, ctx, request):
        return self.choose(ctx, request)


def built(ctx, request):
    return Plan(Agent("made", model=calling(call("ask_user", question="?")), tools=[ask_user]))


def only_children(ctx, request):
    return Plan(Agent("made", model=echo()) if request.target == "delegate" else request.agent)


async def test_overrides_hold_for_one_run_and_its_plan_is_logged(serve, client):
    def model(name):
        return FunctionModel(
            lambda request: f"{name} {request.temperature} {request.max_output_tokens}", name=name
        )

    await serve(Agent("a", model=model("own"), allowed_models=[model("other")], temperature=1))
    overrides = {"model": "test:other", "temperature": 0, "max_output_tokens": 9}

    texts = [
        (await outcome(client, "a", "go", session="s", overrides=each)).text for each in (overrides, None)
    ]

    assert texts == ["other 0.0 9", "own 1.0 None"]
    plan = (await logged(client, "s", "run_started"))[0].plan
    assert (plan.target, plan.model, plan.backend, plan.replayable) == ("root", "test:other", "local", True)
    assert (
        "allowed_models"
        in (await outcome(client, "a", "go", overrides={"model": "openai:big"})).failure.message
    )


async def test_a_request_with_four_unmet_needs_is_refused_with_all_four_before_any_call(serve, client):
    bare = BackendProfile(
        cancellation="none", overrides="inference_params", frontend_tools="none", output="text"
    )
    await serve(Agent("a", model=echo(), backend=bare, output=int))

    settings = {"deadline": 60, "overrides": {"model": "openai:big"}, "client_tools": [{"name": "pick"}]}
    failure = (await outcome(client, "a", "go", session="s", **settings)).failure

    assert failure.kind == "capability_mismatch"
    assert [(each.dimension, each.required, each.actual) for each in failure.mismatches] == [
        ("cancellation", "any", "none"),
        ("overrides", "model_and_params", "inference_params"),
        ("frontend_tools", "descriptors_only", "none"),
        ("output", "text_and_artifacts", "text"),
    ]
    assert await logged(client, "s", "reasoning_started") == []


async def test_a_resolver_is_picked_by_name_or_replaces_the_default(serve, client, url, namespace):
    by_plan = By(
        lambda ctx, request: Plan(GOLD, overrides={"temperature": 1}) if ctx.get("gold") else Plan("a")
    )
    async with Worker([PLAIN, GOLD], url, namespace=namespace, resolvers={"plans": by_plan}):
        assert (await outcome(client, "a", "go", context={"gold": True})).text == "plain"
        assert (await outcome(client, "a", "go", context={"gold": True}, resolver="plans")).text == "gold 1.0"

    await serve(PLAIN, resolvers={"default": By(lambda ctx, request: Plan("gold"))})
    await serve(GOLD)

    assert (await outcome(client, "a", "go", session="s")).text == "gold None"
    assert (await logged(client, "s", "run_resolved"))[0].plan.agent == "gold"


@pytest.mark.parametrize(
    ("resolver", "settings", "kind"),
    [
        (By(lambda ctx, request: 1 / 0), {}, "runtime"),
        (By(lambda ctx, request: PLAIN), {}, "runtime"),
        (By(lambda ctx, request: Plan("a", overrides={"top_p": 1})), {}, "runtime"),
        (By(lambda ctx, request: Plan("a")), {"resolver": "other"}, "runtime"),
        (By(lambda ctx, request: Plan("nobody")), {}, "unknown_agent"),
        (By(lambda ctx, request: Plan("a", target="delegate")), {}, "unsupported_target"),
        (By(lambda ctx, request: Plan("a"), pins=True), {"version": "nope"}, "unsupported_target"),
        (By(lambda ctx, request: Plan("a")), {"version": "any"}, "unsupported_persistence"),
        (By(built), {}, "unsupported_persistence"),
    ],
)
async def test_a_refusal_has_its_kind(serve, client, resolver, settings, kind):
    await serve(PLAIN, resolvers={"default": resolver})

    assert (await outcome(client, "a", "go", **settings)).failure.kind == kind


@pytest.mark.parametrize("outlives", [False, True])
async def test_the_embedded_policy_takes_a_live_only_plan_for_as_long_as_its_worker_lives(
    serve, client, url, namespace, outlives
):
    settings = {"resolvers": {"default": By(built)}, "policy": "embedded"}
    async with Worker(PLAIN, url, namespace=namespace, **settings):
        run = await client.send("a", "go", session="s")
        [wait] = (await run.result(30)).waiting_for
        if not outlives:
            await client.answer("s", wait.call, "yes")
            assert (await run.result(30)).text == "yes"
            return
    await serve(PLAIN, **settings)

    await client.answer("s", wait.call, "yes")

    assert (await run.result(30)).failure.kind == "unsupported_persistence"


@pytest.mark.parametrize(
    ("choose", "said"),
    [
        (only_children, "(nested_scope_mismatch)"),
        (lambda ctx, request: Plan(request.agent, target="root"), "(unsupported_target)"),
        (
            lambda ctx, request: (
                Plan(Agent("made", model=calling(call("a", task="x")), delegates=["a"]))
                if request.target == "root"
                else only_children(ctx, request)
            ),
            "x",
        ),
    ],
    ids=["a live-only child of a replayable parent", "a root target", "both live-only"],
)
async def test_the_nested_rules(serve, client, choose, said):
    parent = Agent("parent", model=calling(call("a", task="x")), delegates=["a"])
    await serve(parent, PLAIN, resolvers={"default": By(choose)}, policy="embedded")

    text = (await outcome(client, "parent", "go")).text

    assert text == said if said == "x" else said in text


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Worker(PLAIN, "memory://", policy="loose"), '"persistent" or "embedded"'),
        (lambda: Worker(PLAIN, "memory://", resolvers=[By(built)]), "dict by name"),
        (lambda: Worker(PLAIN, "memory://", resolvers={"x": Resolver()}), "defines `resolve`"),
        (lambda: BackendProfile(output="video"), "Use one of: text"),
        (lambda: Agent("a", model=echo(), backend=BackendProfile(cancellation="both")), "only restrict"),
        (lambda: Agent("a", model=echo(), backend="http://x"), "takes an A2ABackend"),
        (lambda: Agent("a"), "needs a `model`"),
    ],
)
def test_settings_that_cannot_work_are_refused(make, cause):
    with pytest.raises(SetupError, match=cause):
        make()
