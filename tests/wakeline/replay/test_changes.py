"""What a change of the code does to recorded runs."""

from dataclasses import dataclass

import pytest

from tests.support.models import calling
from tests.support.waiting import outcome, until_logged
from tests.wakeline.replay.desk import Cap, desk, differences, look_up, ran, refund
from wakeline import (
    Agent,
    Budget,
    Flow,
    Hook,
    Plan,
    Price,
    Resolver,
    Skill,
    Speculation,
    State,
    StepFailed,
    Transition,
    tool,
    workflow,
)
from wakeline.replay.batch import Tally
from wakeline.testing import FunctionModel, ScriptedModel, call


@tool(name="refund")
def refund_with_reason(order: int, cents: int, reason: str): ...


@tool(name="refund", approval=True)
def refund_if_approved(order: int, cents: int): ...


@dataclass
class Receipt:
    cents: int


class Redact(Hook):
    def after_tool(self, ctx, call, result):
        return result.text.replace("ada@example.com", "***")


class Sign(Hook):
    def after_tool(self, ctx, call, result):
        return f"{result.text} Signed."

    def after_model(self, ctx, reply):
        return f"{reply.text} Bye."


class Wary(Hook):
    """It sees values before `Sign` does, and so never a signed one."""

    def after_tool(self, ctx, call, result):
        assert "Signed" not in result.text

    def after_model(self, ctx, reply):
        assert "Bye" not in reply.text


class Broken(Hook):
    def after_model(self, ctx, reply):
        raise KeyError


class Picks(Resolver):
    def __init__(self, agent):
        self.agent = agent

    def resolve(self, ctx, request):
        return Plan(self.agent)


def no_instructions(ctx):
    raise KeyError


GUARDED = [State("open", transitions=[Transition("shut", guard=lambda ctx: True)]), State("shut")]


@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        ({}, "same"),
        ({"instructions": "Be brief.", "model": "openai:gpt-5", "budget": Budget(usd=5)}, "same"),
        ({"model": "anthropic:claude-sonnet-4-5"}, "same"),
        ({"hooks": [Cap()]}, "`refund` is blocked"),
        ({"hooks": [Redact()]}, "the hook `Redact` edits the result of `look_up`"),
        ({"hooks": [Broken()]}, "the hook `Broken` raises"),
        ({"instructions": no_instructions}, "the hook `instructions` raises"),
        ({"tools": [look_up, refund_with_reason]}, "the arguments of `refund` are refused"),
        ({"tools": [look_up, refund_if_approved]}, "`refund` needs approval"),
        ({"tools": [look_up]}, "there is no tool `refund`"),
        ({"output": Receipt}, "the answer does not fit its type"),
        ({"budget": Budget(total_tokens=150)}, "the run fails as `budget`"),
        ({"max_steps": 2}, "the run fails as `max_steps`"),
        ({"states": GUARDED}, "the state becomes `shut`"),
        ({"strategy": "cot"}, "a model call has no record"),
    ],
)
async def test_a_change_is_named_and_no_tool_runs(client, serve, replay, settings, difference):
    await serve(desk())
    await outcome(client, "desk", "500")
    ran.clear()

    assert (differences(await replay(desk(**settings))), ran) == ([difference], [])


@pytest.mark.parametrize(
    ("before", "difference"),
    [
        ({"hooks": [Cap()]}, "`refund` is no longer blocked"),
        ({"tools": [look_up, refund_with_reason]}, "the arguments of `refund` are now accepted"),
        ({"hooks": [Redact()]}, "the hook `Redact` no longer edits the result of `look_up`"),
        ({"max_steps": 2}, "the run no longer fails as `max_steps`"),
    ],
)
async def test_a_rule_that_is_gone_is_named(client, serve, replay, before, difference):
    await serve(desk(**before))
    await outcome(client, "desk", "500")
    ran.clear()

    assert differences(await replay(desk(**before))) == ["same"]
    assert (differences(await replay(desk())), ran) == ([difference], [])


async def test_a_diff_shows_what_is_gone_and_what_is_new(client, serve, replay):
    await serve(desk())
    await outcome(client, "desk", "500")

    [row] = await replay(desk(hooks=[Cap()]))

    assert row.diff == (
        '  `refund` is called: {"cents":500,"order":7}',
        "- `refund` returns: Refunded 500.",
        "+ `refund` is blocked: by Cap: Too much.",
        "  the answer: Done.",
    )


@pytest.mark.parametrize("hooks", [[Sign(), Wary()], [Broken(), Sign()], [Redact(), Sign()]])
async def test_hooks_do_not_see_a_value_that_they_have_been_through(client, serve, replay, hooks):
    await serve(desk(hooks=hooks))
    await outcome(client, "desk", "500")

    assert differences(await replay(desk(hooks=hooks))) == ["same"]


async def test_the_hooks_that_could_not_be_tried_are_named(client, serve, replay):
    class Unseen(Wary): ...

    hooks = [Wary(), Redact(), Cap(), Unseen()]
    await serve(desk(hooks=hooks))
    for prompt in ("5", "Hello"):
        await outcome(client, "desk", prompt)
    tally = Tally()

    for row in await replay(desk(hooks=hooks)):
        tally.count(row)

    assert list(tally.groups()) == [
        f"1 of 2 runs leaves a hook untried: the log lacks what the hook `{name}` was given"
        for name in ("Redact", "Unseen")
    ]


async def test_a_new_hook_sees_an_edited_value_wherever_it_is_put(client, serve, replay):
    await serve(desk(hooks=[Sign()]))
    await outcome(client, "desk", "500")

    for hooks in ([Sign(), Redact()], [Redact(), Sign()]):
        assert differences(await replay(desk(hooks=hooks))) == [
            "the hook `Redact` edits the result of `look_up`"
        ]


async def test_a_hook_can_tell_a_replay_and_listeners_are_not_told(client, serve, replay):
    seen = []

    class Audit(Hook):
        def before_tool(self, ctx, call):
            seen.append((ctx.is_replay, ctx.call, ctx.session, ctx.tenant, ctx["user"], ctx.deps))

        def on_run_start(self, ctx):
            seen.append("start")

    await serve(desk(hooks=[Audit()]), deps="db")
    await outcome(client, "desk", "5", context={"user": "ada"}, tenant="acme")
    (_, *real), seen[:] = seen, []
    await replay(desk(hooks=[Audit()]), deps="db")

    assert [each[0] for each in real] == [False, False]
    assert seen == [(True, *each[1:]) for each in real]


async def test_a_budget_in_dollars_uses_the_models_price(client, serve, replay):
    def agent(**settings):
        return desk(
            model=FunctionModel(lambda request: "Hi.", price=Price(input=1000, output=1000)), **settings
        )

    await serve(agent())
    await outcome(client, "desk", "Hello")

    assert differences(await replay(agent(budget=Budget(usd=10)))) == ["same"]
    assert differences(await replay(agent(budget=Budget(usd=0.01)))) == ["the run fails as `budget`"]


@pytest.mark.parametrize("speculates", [False, True])
async def test_speculation_changes_no_run(client, serve, replay, speculates):
    def agent(speculates):
        skill = Skill("money", description="Money.", instructions="Pay.", routed=True)
        router = FunctionModel(lambda request: "money" if "500" in request.messages[-1].text else "none")
        return desk(skills=[skill], router=router, speculation=Speculation() if speculates else None)

    await serve(agent(speculates))
    for prompt in ("500", "5"):
        await outcome(client, "desk", prompt)

    assert differences(await replay(agent(not speculates))) == ["same", "same"]


async def test_each_run_of_a_team_is_replayed_on_its_own(client, serve, replay):
    def team(**settings):
        front = Agent("front", model=calling(call("desk", task="500")), delegates=["desk"])
        door = Agent("door", model=ScriptedModel([call("transfer_to_clerk")]), handoffs=["clerk"])
        return front, door, desk(**settings), Agent("clerk", model=calling(), hooks=settings.get("hooks", ()))

    await serve(*team())
    await outcome(client, "front", "Go")
    await outcome(client, "door", "Go")

    assert differences(await replay(*team())) == ["same"] * 3
    assert differences(await replay(*team(hooks=[Broken()]))) == ["same", *["the hook `Broken` raises"] * 2]
    assert differences(await replay(*team()[:2])) == [
        "same",
        "the app has no agent `clerk`",
        "the app has no agent `desk`",
    ]


async def test_a_resolver_runs_and_an_agent_that_it_builds_needs_no_key(client, serve, replay):
    built = Agent("built", model=ScriptedModel(["Hi."]))
    await serve(desk(), resolvers={"default": Picks(built)}, policy="embedded")
    await outcome(client, "desk", "Hello")

    keyless = Picks(Agent("built", model="openai:gpt-5"))
    assert differences(await replay(desk(), resolvers={"default": keyless})) == ["same"]
    assert differences(await replay(desk(), resolvers={"default": Picks("desk")})) == [
        "the run no longer goes on as `built`"
    ]


async def test_a_resolver_may_pick_an_agent_of_another_pool(client, serve, replay):
    await serve(Agent("clerk", model=ScriptedModel(["Hi."])))
    await serve(desk(), resolvers={"default": Picks("clerk")})
    await outcome(client, "desk", "Hello")

    for name, words in (
        ("clerk", "the app has no agent `clerk`"),
        ("clark", "the run fails as `unknown_agent`"),
    ):
        assert differences(await replay(desk(), resolvers={"default": Picks(name)})) == [words]


def returns(cents=500, days=3, word="Sent", checks=False):
    @workflow(name="returns")
    async def function(flow: Flow, text: str) -> str:
        if checks:
            await flow.call(look_up, 7)
        if await flow.approval("Refund?"):
            await flow.call(refund, 7, cents)
        await flow.sleep(days / 1000)
        return f"{word} {await flow.wait_for('parcel')} at {flow.now()}"

    return function


@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        ({}, "same"),
        ({"cents": 400}, "`refund` gets other arguments"),
        ({"days": 4}, "`flow.sleep` gets other arguments"),
        ({"word": "Posted"}, "the answer differs"),
        ({"checks": True}, "a call of `look_up` is new"),
    ],
)
async def test_a_workflows_new_code_gets_the_old_results(client, serve, replay, settings, difference):
    await serve(returns())
    [wait] = (await outcome(client, "returns", "Go", session="s")).waiting_for
    await client.signal("s", "parcel", "Monday")
    await client.approve("s", wait.id)
    await until_logged(client, "s", "run_succeeded")
    ran.clear()

    assert (differences(await replay(returns(**settings))), ran) == ([difference], [])


@pytest.mark.parametrize("insists", [False, True])
async def test_a_long_replay_of_blocked_steps_ends_with_a_short_diff(client, serve, replay, insists):
    def pays(*hooks):
        @workflow(name="pays", hooks=hooks)
        async def function(flow: Flow, text: str) -> None:
            for order in range(50):
                while True:
                    try:
                        await flow.call(refund, order, 500)
                    except StepFailed:
                        tries.append(order)
                        if insists:
                            continue
                    break

        return function

    tries = []
    await serve(pays())
    await outcome(client, "pays", "Go")

    [row] = await replay(pays(Cap()))

    assert row.difference == "`refund` is blocked"
    assert len(tries) < 300
    assert len(row.diff) <= 101
    assert any(line[2:] == "…" for line in row.diff)
