"""The first decision wins whichever way it comes, and everyone who shares a run hears that it waits."""

import asyncio
from datetime import UTC, datetime

import pytest

from tests.support.models import calling
from tests.support.waiting import entries, logged, until, until_logged
from wakeline import Agent, Limits, Refused, Worker, ask_user, tool
from wakeline.testing import FunctionModel, call

REFUND = call("refund", cents=1)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def team(ran):
    """`top` delegates to `middle`, and that to `leaf`, which makes the calls."""

    @tool(approval=True)
    async def refund(cents: int):
        ran.append(cents)
        return f"refunded {cents}"

    return lambda *calls: [
        Agent("top", model=calling(call("middle", task="go")), delegates=["middle"]),
        Agent("middle", model=calling(call("leaf", task="go")), delegates=["leaf"]),
        Agent("leaf", model=calling(*calls), tools=[refund, ask_user]),
    ]


@pytest.fixture
def park(client, url, namespace):
    """Parks a run in the session `s`, and leaves no worker."""

    async def park(agents, name, deadline=None, **settings):
        async with Worker(agents, url, namespace=namespace, **settings):
            run = await client.send(name, "go", session="s", deadline=deadline)
            return run, [each.call for each in (await run.result(30)).waiting_for]

    return park


async def line_of(client):
    """The sessions from the root down."""
    line = ["s"]
    while started := await logged(client, line[-1], "child_started"):
        line.append(started[0].child)
    return line


@pytest.mark.parametrize(("first", "second"), [(0, 2), (2, 0), (1, 2), (1, 0)])
async def test_a_childs_call_has_one_winner_among_all_its_sessions(
    serve, client, team, park, ran, first, second
):
    _, [waiting] = await park(team(REFUND), "top")
    line = await line_of(client)

    assert await client.deny(line[first], waiting, by="ann", reason="No.")
    assert not await client.approve(line[second], waiting, by="bob")

    await serve(*team(REFUND))
    [ended] = await until_logged(client, "s", "run_succeeded")
    assert (ended.text.endswith("denied by ann: No."), ran) == (True, [])
    for session in line:
        [decided] = await logged(client, session, "approval_decided")
        assert (decided.decision, decided.by, decided.reason) == ("deny", "ann", "No.")


@pytest.mark.parametrize("name", ["leaf", "top"])
async def test_a_decision_with_a_request_wins_at_once_behind_any_queue(serve, client, team, park, ran, name):
    run, [waiting] = await park(team(REFUND), name)
    for _ in range(20):
        await client.send(name, "more", session="s")

    await client.send(name, "more", session="s", decisions={waiting: "deny"})

    assert (await client.approvals(), await client.approve("s", waiting)) == ([], False)
    await serve(*team(REFUND))
    assert ((await run.result(30)).text.endswith("denied"), ran) == (True, [])


async def test_a_slip_uses_no_call_up_and_stores_nothing(client, team, park):
    _, (refund, question) = await park(team(REFUND, call("ask_user", question="?")), "leaf")

    for decisions, cause in (
        ({question: "deny", refund: {"decision": "approve", "arguments": {"cents": "many"}}}, "do not fit"),
        ({refund: "approve", question: "approve"}, "waits for an answer"),
        ({question: {"decision": "answer", "result": object()}}, "no JSON form"),
    ):
        with pytest.raises(Refused, match=cause):
            await client.send("leaf", "more", session="s", decisions=decisions)
    with pytest.raises(Refused, match="no JSON form"):
        await client.answer("s", question, object())

    assert (len(await client.approvals("s")), (await client.sessions())[0].queued) == (2, 0)


@pytest.mark.parametrize(("name", "level"), [("leaf", 0), ("top", 0), ("top", 1), ("top", 2)])
@pytest.mark.parametrize("end", ["cancel", "interrupt", "deadline"])
async def test_the_end_of_a_run_beats_a_later_approval_at_any_level_while_no_worker_is_up(
    serve, client, team, park, ran, monkeypatch, name, level, end
):
    run, [waiting] = await park(team(REFUND), name, deadline=3600)
    if end == "deadline":
        an_hour_on = run._store.clock.now_ms() + 3_601_000
        monkeypatch.setattr(type(run._store.clock), "now_ms", lambda _: an_hour_on)
    else:
        await (client.cancel("s") if end == "cancel" else client.send(name, "no", session="s", on_busy=end))

    assert not await client.approve((await line_of(client))[level], waiting)

    monkeypatch.undo()
    await client.cancel("s")
    await serve(*team(REFUND))
    assert ((await run.result(30)).status, ran) == ("cancelled", [])


async def test_a_cancel_stops_an_approved_call_of_a_child_whose_parents_have_no_worker(
    serve, client, team, park, ran
):
    _, [waiting] = await park(team(REFUND), "top")
    assert await client.approve("s", waiting)
    await client.cancel("s")

    await serve(team(REFUND)[-1])

    await until_logged(client, (await line_of(client))[-1], "run_cancelled")
    assert ran == []


async def test_a_child_does_not_start_for_a_parent_that_is_cancelled(serve, client, team, url, namespace):
    _, middle, leaf = team(REFUND)
    async with Worker(leaf, url, namespace=namespace):
        pass  # It is published, so its prompts wait for it.
    async with Worker(middle, url, namespace=namespace):
        await client.send("middle", "go", session="s")
        [started] = await until_logged(client, "s", "child_started")
        await until(lambda: client.sessions(prefix=started.child))
    await client.cancel("s")

    await serve(leaf)

    await until_logged(client, started.child, "run_cancelled")
    assert await logged(client, started.child, "reasoning_started") == []


async def test_a_call_expires_while_no_worker_is_up(serve, client, team, park, ran):
    await park(team(REFUND), "leaf", limits=Limits(approval_seconds=1))
    [asked] = await logged(client, "s", "approval_requested")

    async def is_overdue():
        return (datetime.now(UTC) - asked.until).total_seconds() > 0.01 and not await client.approvals()

    await until(is_overdue)
    assert not await client.approve("s", asked.call)

    await serve(*team(REFUND))
    [decided] = await until_logged(client, "s", "approval_decided")
    assert (decided.decision, ran) == ("expired", [])


async def test_a_resend_learns_that_it_was_first_after_a_worker_has_acted(serve, client, team, monkeypatch):
    await serve(*team(REFUND))
    run = await client.send("leaf", "go", session="s")
    [wait] = (await run.result(30)).waiting_for

    async def approve_with_one_nonce():
        with monkeypatch.context() as patch:
            patch.setattr(
                "wakeline.store.sessions.inbox.secrets", type("Same", (), {"token_hex": lambda _: "n"})
            )
            return await client.approve("s", wait.call)

    assert await approve_with_one_nonce()
    await run.result(30)

    assert (await approve_with_one_nonce(), await client.approve("s", wait.call)) == (True, False)


async def test_a_prompt_that_steered_and_a_resent_one_hear_of_each_wait(serve, client, raw, namespace):
    reached, release = asyncio.Event(), asyncio.Event()

    async def reply(request):
        reached.set()
        await release.wait()
        return "done" if len(request.messages) > 5 else call("ask_user", question="?")

    async def heard(count):
        results = await entries(raw, f"{namespace}:results", count)
        return [[each["status"] for each in results if each["prompt"] == prompt] for prompt in prompts]

    await serve(Agent("a", model=FunctionModel(reply), tools=[ask_user]))
    fields = {"agent": "a", "text": "go", "session": "s", "key": "k"}
    prompts = [await raw.xadd(f"{namespace}:prompts", fields)]
    await reached.wait()
    steering = await client.send("a", "also", session="s", on_busy="steer")
    release.set()
    await heard(1)
    prompts.append(await raw.xadd(f"{namespace}:prompts", fields))
    assert await heard(2) == [["waiting"]] * 2

    await client.answer("s", (await client.approvals("s"))[0].call, "yes")
    [wait] = (await steering.result(30)).waiting_for
    assert [item.type async for item in steering.stream()][-1] == "run_waiting"
    await client.answer("s", wait.call, "yes")

    assert (await steering.result(30)).text == "done"
    assert await heard(6) == [["waiting", "waiting", "succeeded"]] * 2
