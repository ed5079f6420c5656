"""A branch that is not committed asks no person, hands nothing off, and starts no child that can write."""

import pytest

from tests.support.models import calling, echo
from tests.support.waiting import logged, outcome, until_logged
from wakeline import Agent, Hook, Reply, Skill, Speculation, Text, Usage, ask_user, tool
from wakeline.testing import FunctionModel, call

ACTS = ("tool_started", "approval_requested", "child_started", "handed_off")
CALLS = [
    (call("refund"), ["approval_requested"]),
    (call("ask_user", question="Which?"), ["approval_requested"]),
    (call("payer", task="Pay."), ["tool_started", "child_started"]),
    (call("transfer_to_sales"), ["handed_off"]),
]


@tool(effect="read", approval=True)
async def refund():
    return "refunded"


@tool
async def pay():
    return "paid"


PAYER, SALES = Agent("payer", model=calling(call("pay")), tools=[pay]), Agent("sales", model=echo())


def desk(model, **settings):
    return Agent(
        "desk", model=model, tools=[refund, ask_user], delegates=[PAYER], handoffs=[SALES], **settings
    )


async def acts(client):
    return [each.type for each in await logged(client, "s", *ACTS)]


@pytest.mark.parametrize("wins", [False, True])
@pytest.mark.parametrize(("use", "due"), CALLS)
async def test_a_draft_acts_only_if_it_wins_and_a_shadow_never(serve, client, use, due, wins):
    async def router(request):
        await until_logged(client, "s", "branch_completed")
        return "none" if wins else "greet"

    def reply(request):
        if request.instructions == "Greet." or request.messages[-1].role == "tool":
            return "Hello."
        return use

    settings = {
        "skills": [Skill("greet", description="Greets.", instructions="Greet.", routed=True)],
        "router": FunctionModel(router),
        "speculation": Speculation(),
        "shadow": FunctionModel(lambda request: use),
    }
    await serve(desk(FunctionModel(reply), **settings), PAYER, SALES)

    await outcome(client, "desk", "go", session="s")

    draft = (await client.branches("s"))[1]
    assert (draft.stopped_at, draft.status) == (use.tool, "committed" if wins else "discarded")
    assert await acts(client) == (due if wins else [])


@pytest.mark.parametrize(("use", "due"), CALLS)
async def test_only_the_variant_that_is_committed_acts(serve, client, use, due):
    await serve(desk(calling(use)), PAYER, SALES)
    run = await client.try_variants("desk", "go", variants=[{}, {}], session="s")
    await run.result(30)
    assert [each.stopped_at for each in await client.branches("s")] == [use.tool] * 2
    assert (await acts(client), await client.approvals()) == ([], [])

    await client.commit_branch("s", "b2")

    await run.result(30)
    assert await acts(client) == due


async def test_a_variants_child_asks_nobody_and_its_tokens_are_the_variants(serve, client):
    class Careful(Hook):
        def before_tool(self, ctx, call):
            return self.ask_approval("It is private.")

    @tool(effect="read")
    async def look():
        return "seen"

    def reply(request):
        last = request.messages[-1]
        return Reply((Text(last.text),), usage=Usage(5, 1)) if last.role == "tool" else call("look")

    reader = Agent("reader", model=FunctionModel(reply), tools=[look], hooks=[Careful()])
    await serve(Agent("a", model=calling(call("reader", task="Look.")), delegates=[reader]), reader)

    await (await client.try_variants("a", "go", variants=[{}], session="s")).result(30)

    [variant] = await client.branches("s")
    own = await logged(client, "s", "assistant_message", "child_ended")
    assert (variant.status, variant.usage) == ("completed", own[0].usage + own[1].usage + own[2].usage)
    assert "only a trial" in variant.result
