"""A workflow on the command line."""

import asyncio

from tests.support.waiting import logged, until, until_logged
from tests.wakeline.cli import running
from tests.wakeline.orders import STEPS, Orders, parked
from wakeline import Flow, Worker, workflow
from wakeline.cli.act import runs

cli, in_terminal = running.cli, running.in_terminal


async def test_send_and_events_name_each_step(serve, client, cli):
    await serve(*Orders().agents)

    sent = await cli("send", "a", "go", "--session", "s")
    assert [line[2:].partition("(")[0] for line in sent.err.splitlines() if line[:1] == "→"] == STEPS
    assert "← map#1[1]/run:shouter#1 (ok): Y" in sent.err
    assert '? The workflow asks:\n│ Ship these?\n  Details: ["X", "Y"]\n    wakeline approve' in sent.err
    assert (await cli("approvals")).out.count("Ship these?") == 1

    rest = await cli("approve", "s", (await client.approvals("s"))[0].call, "--wait", "--by", "ann")
    assert "✓ approval#1 approved by ann\n→ sleep#1(seconds=0.001)" in rest.err
    await until_logged(client, "s", "run_succeeded")
    shown = (await cli("events", "s")).out
    assert "step_scheduled     call:charge#1(cents=5)" in shown
    assert "tool_executed      map#1[0]/run:shouter#1 (ok): X" in shown
    assert (await cli("verify")).code == 0


async def test_cancel_tells_of_a_workflow_that_cleans_up(serve, client, cli, monkeypatch):
    await serve(*Orders().agents)
    await parked(client, "slow")
    report, loop = runs._cancel_report, asyncio.get_running_loop()

    async def once_it_is_seen(*arguments):
        seen = asyncio.run_coroutine_threadsafe(until_logged(client, "s", "wait_started"), loop)
        await asyncio.wrap_future(seen)
        return await report(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(runs, "_CANCEL_SECONDS", 0.05)
        patch.setattr(runs, "_cancel_report", once_it_is_seen)
        assert "is cleaning up. A second cancel" in (await cli("cancel", "s")).out

    shown = (await cli("events", "s")).out
    assert "workflow_cancelled A cancel has come." in shown
    assert "step_cancelled     approval#1 is no longer awaited" in shown
    assert "approval#1 is cancelled" in shown
    assert "run ended" not in shown


async def test_cancel_tells_of_a_workflow_that_catches_it(serve, client, cli, monkeypatch):
    @workflow
    async def a(flow: Flow) -> str:
        try:
            return await flow.wait_for("never")
        except asyncio.CancelledError:
            return "partial"

    monkeypatch.setattr(runs, "_CANCEL_SECONDS", 30)
    await serve(a)
    await cli("send", "a", "go", "--session", "s")

    assert "got the cancel, and then succeeded." in (await cli("cancel", "s")).out


async def test_chat_takes_no_edit_of_a_workflows_approval(serve, client, cli):
    await serve(*Orders().agents)

    refused = await cli("chat", "a", "--session", "s", stdin=b"go\ne {}\n")
    denied = await cli("chat", "a", "--session", "s", stdin=b"n\n")

    assert "Give y or n [REASON]." in refused.err
    assert (denied.code, denied.out) == (0, '{"approved":false}\n')


async def test_chat_does_not_promise_to_wake_a_workflow(real_url, namespace, in_terminal):
    async with Worker(Orders().agents, real_url, namespace=namespace):
        chat = await in_terminal("chat", "a")
        await chat.shows("Ctrl-D leaves.")
        chat.type("nap\n")
        await chat.shows("Approve? [y]es, [n]o: ")
        chat.type("y\n")
        await chat.shows("A message is read after the workflow has ended.")

    assert "wakes it" not in chat.screen()


async def test_a_fork_and_a_delete_run_no_step_of_their_source(serve, client, cli):
    await serve(*(shop := Orders()).agents)
    await parked(client)

    fork = (await cli("fork", "s")).out.strip()
    assert "nothing to resume" in (await cli("resume", fork)).err
    await client.delete("s")

    async def is_alone():
        return [each.session for each in await client.sessions()] == [fork]

    await until(is_alone)
    assert (shop.done, await logged(client, fork, "step_scheduled")) == (["charge 5"], [])
