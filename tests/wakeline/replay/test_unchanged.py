"""Runs of each kind replay as they were, or are skipped with the reason."""

import asyncio
from datetime import timedelta

import pytest

from tests.support import a2a_server
from tests.support.archive import archived, picture
from tests.support.models import calling
from tests.support.waiting import WAIT_SECONDS, outcome, until_logged
from tests.wakeline.replay.desk import desk, differences, look_up, replayed_log
from tests.workers.rewinds.shop import Shop, retried
from tests.workers.rewinds.test_teams import boss
from wakeline import (
    A2ABackend,
    Agent,
    Fallback,
    Flow,
    Hook,
    Image,
    Limits,
    Message,
    Text,
    ToolContext,
    ask_user,
    tool,
    workflow,
)
from wakeline.kernel.history.history import History
from wakeline.kernel.history.repairs import Refusal
from wakeline.replay.app import open_app
from wakeline.testing import FunctionModel, ScriptedModel, assert_replays, call
from wakeline.workers.models.base import ModelFailure


@tool(approval=True)
def wire(cents: int):
    return f"Wired {cents}."


async def test_decisions_and_answers_are_given_again(client, serve, replay):
    calls = call("wire", cents=1), call("wire", cents=2), call("ask_user", question="Why?")
    agent = Agent("a", model=calling(*calls), tools=[wire, ask_user])
    await serve(agent)
    edited, denied, question = (await outcome(client, agent, "Go", session="s")).waiting_for
    assert differences(await replay(agent)) == ["it has not ended"]

    await client.answer("s", question.id, "Because.")
    await client.deny("s", denied.id, reason="No.")
    await client.approve("s", edited.id, arguments={"cents": 9})
    await until_logged(client, "s", "run_succeeded")

    assert differences(await replay(agent)) == ["same"]


async def test_days_of_waiting_take_no_time(wakeline):
    @tool(effect="read")
    def nap(ctx: ToolContext):
        return ctx.sleep(timedelta(days=3))

    agent = Agent("a", model=ScriptedModel([call("nap"), call("wire", cents=1), "Late."]), tools=[nap, wire])

    def record():
        client = wakeline([agent])
        run = client.send("a", "Go", session="s")
        wakeline.skip(timedelta(days=11))
        assert run.result().text == "Late."
        return run.id, client.events("s")

    run, log = await asyncio.to_thread(record)

    async with open_app(agent, limits=Limits(approval_seconds=1)) as app:
        assert differences(await replayed_log(app, log, [run])) == ["same"]


async def test_a_cancelled_run_is_skipped_and_the_next_starts_from_what_it_left(client, serve, replay):
    agent = Agent("a", model=calling(call("wire", cents=1)), tools=[wire])
    await serve(agent)
    await outcome(client, agent, "Go", session="s")
    await (await client.cancel("s")).result(WAIT_SECONDS)
    await (await client.resume("s")).result(WAIT_SECONDS)

    assert differences(await replay(agent)) == ["it was cancelled", "same"]


async def test_a_supplied_history_with_an_open_call(client, serve, replay):
    await serve(desk())
    use = call("refund", order=7, cents=5).replace(call="c1")
    await client.create(
        "s", history=[Message("user", (Text("5"),)), Message("assistant", (use,))], open_calls="run"
    )
    assert (await (await client.resume("s", agent="desk")).result(WAIT_SECONDS)).text == "Done."

    assert differences(await replay(desk())) == ["same"]


async def test_failures_repairs_and_fallbacks_of_a_model(client, serve, replay):
    def first(request):
        last = request.messages[-1]
        if any(type(each) is Image for each in last.blocks):
            raise ModelFailure("provider_permanent", "No images.", refusal=Refusal(("new_images",)))
        if last.text == "down":
            raise ConnectionError
        if last.text == "refuse":
            raise ModelFailure("provider_permanent", "Refused.")
        return "" if last.text == "empty" else "Hi."

    agent = Agent("a", model=Fallback(FunctionModel(first), FunctionModel(lambda _: "Me.", name="backup")))
    await serve(agent)
    for prompt in (["Look", picture(size=10)], "refuse", "empty", *["down"] * 4, "refuse"):
        await outcome(client, agent, prompt)

    assert differences(await replay(agent)) == ["same"] * 8


async def test_a_delegate_that_was_one_too_many(client, serve, replay):
    agents = Agent("a", model=calling(*[call("desk", task="Hi")] * 2), delegates=["desk"]), desk()
    await serve(*agents, limits=Limits(max_descendants=1))
    await outcome(client, "a", "Go")

    assert differences(await replay(*agents)) == ["same", "same"]


async def test_a_remote_agent_is_not_asked(client, serve, replay):
    async with a2a_server.A2AServer(a2a_server.echo) as remote:
        await serve(agent := Agent("far", backend=A2ABackend(remote.url)))
        assert (await outcome(client, agent, "Hi")).status == "succeeded"

    assert differences(await replay(agent)) == ["same"]


async def test_an_archived_session_with_files(client, serve, store, replay, folder_url, cli, tmp_path):
    seen = []

    class Looks(Hook):
        def before_model(self, ctx, request):
            seen.append(request.messages[0].blocks[1])

    @tool(effect="read")
    def dump():
        return "word " * 1000

    limits = Limits(max_tool_result_bytes=600)
    agent = Agent("a", model=calling(call("dump")), tools=[dump], hooks=[Looks()])
    await serve(agent, archive=folder_url, limits=limits)
    await outcome(client, agent, ["Look", picture()], session="s")
    await archived(store, "s")
    await cli("export", tmp_path / "runs")

    assert differences(await replay(agent)) == ["same"]
    assert_replays(agent, tmp_path / "runs")
    assert seen == [picture()] * 6


async def test_a_long_result_that_a_hook_supplies_and_the_archive_keeps(client, serve, replay, folder_url):
    class Cache(Hook):
        def before_tool(self, ctx, call):
            return self.supply("word " * 1000)

    @workflow(hooks=[Cache()])
    async def count(flow: Flow, text: str) -> int:
        return len(await flow.call(look_up, 7))

    agents, limits = (desk(hooks=[Cache()]), count), Limits(max_tool_result_bytes=600)
    await serve(*agents, archive=folder_url, limits=limits)
    for agent in agents:
        await outcome(client, agent, "5")

    assert differences(await replay(*agents, limits=limits)) == ["same", "same"]


@pytest.mark.parametrize("is_delegated", [False, True])
async def test_a_retried_run_gets_its_records_again(client, serve, replay, is_delegated):
    shop, tasks = Shop(), ["a"]
    agents = boss("top", tasks, shop.agent()) if is_delegated else [shop.agent("top")]
    await serve(*agents)
    await outcome(client, "top", "go", session="s")
    await retried(client)
    shop.plan = [call("pay", order=1), call("pay", order=1)]
    waiting = await retried(client)
    await client.approve("s", waiting.waiting_for[0].id)
    await (await client.run("s", waiting.run)).result(WAIT_SECONDS)

    assert (differences(await replay(*agents)), shop.paid) == (["same"] * 3 * len(agents), [1, 1])


async def test_a_long_session_is_folded_once_and_its_history_never_copied(client, serve, replay, monkeypatch):
    await serve(desk())
    runs = [await client.send("desk", "5", session="s") for _ in range(20)]
    await asyncio.gather(*(each.result(WAIT_SECONDS) for each in runs))
    plus, lists = History.plus, []

    def counted(self, *messages):
        lists.append((grown := plus(self, *messages))._shared)
        return grown

    monkeypatch.setattr(History, "plus", counted)

    assert differences(await replay(desk())) == ["same"] * 20
    assert len(lists) <= 2 * 20 * 6
    assert len(set(map(id, lists))) == 2  # The first run's replay has a list of its own.
