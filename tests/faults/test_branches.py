"""Workers die or freeze while routers, drafts and variants are in flight."""

import asyncio
import signal
from collections import Counter
from pathlib import Path

import pytest

from tests.faults.crew import Crew
from tests.support.waiting import WAIT_SECONDS, logged, outcome, until_logged
from wakeline import Client, Refused, Run

LEASE = ("--lease", 0.5)


@pytest.fixture
def crew(tmp_path, server, namespace):
    here = Path(__file__)
    variables = {"PYTHONPATH": str(here.parents[2])}
    with Crew(tmp_path, server.url, namespace, app=here.with_name("desk.py"), variables=variables) as crew:
        yield crew


async def watch(run):
    """The text that a viewer is sent, even if a reset takes it back, and all items."""
    async with asyncio.timeout(WAIT_SECONDS):
        items = [item async for item in run.stream()]
    return "".join(item.text for item in items if item.type == "delta"), items


async def statuses(client):
    return [(each.purpose, each.status) for each in await client.branches("s")]


async def test_a_kill_keeps_the_routers_that_had_answered_and_the_winning_draft_is_whole(crew, client):
    crew.hold("route-state", "answer-lobby")
    await crew.start(2, *LEASE)
    run = await client.send("desk", "hello", session="s")
    viewer = asyncio.create_task(watch(run))
    [victim] = {await crew.worker_inside(name) for name in ("route-state", "answer-lobby")}
    await until_logged(client, "s", "branch_completed", 2)

    victim.kill()

    assert (await viewer)[0] == (await run.result(30)).text == "lobby-1 lobby-2 lobby-3"
    calls = Counter(effect["tool"] for effect in crew.effects())
    assert calls == {"route-state": 2, "route-skill": 1, "route-reasoning": 1, "answer-lobby": 2}
    misses = [(purpose, "discarded") for purpose in ("transition", "skill", "reasoning")]
    assert await statuses(client) == [*misses, ("draft", "committed")]


async def test_a_draft_that_had_completed_before_a_kill_loses_unseen(crew, client):
    crew.hold("route-state")
    await crew.start(2, *LEASE)
    run = await client.send("desk", "to the till, and pay", session="s")
    viewer = asyncio.create_task(watch(run))
    victim = await crew.worker_inside("route-state")
    await until_logged(client, "s", "branch_completed", 3)

    victim.kill()

    text, items = await viewer
    assert text == "till-1 till-2 till-3till: pay done"
    assert "lobby-" not in repr([items, await client.transcript("s")])
    assert (len(crew.effects("answer-lobby")), len(crew.effects("pay"))) == (1, 1)
    draft = (await client.branches("s"))[3]
    assert (draft.status, draft.result, draft.stopped_at) == ("discarded", "lobby-1 lobby-2 lobby-3", "pay")


@pytest.mark.parametrize("payments", [0, 1], ids=["before the tool starts", "inside the tool"])
async def test_a_kill_just_after_a_drafts_commit_does_not_repeat_its_write_tool(
    crew, client, proxy, payments
):
    [victim] = await crew.start(1, *LEASE, url=proxy.url)
    await outcome(client, "desk", "The server now knows the scripts.")
    crew.hold("route-state", "pay")
    run = await client.send("desk", "pay", session="s")
    await until_logged(client, "s", "branch_completed", 3)
    assert crew.effects("pay") == []
    if not payments:
        proxy.before_passing(b'"branch_committed"', victim.kill)

    crew.release("route-state")
    await (crew.worker_inside("pay") if payments else until_logged(client, "s", "branch_committed"))
    victim.kill()
    victim.wait()
    crew.release("pay")
    await crew.start(1, *LEASE)

    assert "unknown" in (await run.result(30)).text
    assert len(crew.effects("pay")) == payments
    [started] = await logged(client, "s", "tool_started")
    assert (started.branch, (await statuses(client))[3]) == (None, ("draft", "committed"))
    assert len(crew.effects("answer-lobby")) == 2, "one draft for each prompt"


async def test_variants_outlive_every_worker_and_one_of_two_racing_commits_wins(
    crew, client, server, namespace, raw
):
    [first] = await crew.start(1, *LEASE)
    variants = [{"instructions": "warm"}, {"instructions": "curt"}]
    run = await client.try_variants("desk", "pay", variants=variants, session="s")
    offered = [each.id for each in (await run.result(30)).waiting_for]
    first.kill()
    first.wait()
    assert crew.effects("pay") == []

    async with Client(server.url, namespace=namespace) as rival:
        commits = [each.commit_branch("s", id) for each, id in zip((client, rival), offered, strict=True)]
        race = [asyncio.create_task(each) for each in commits]
        # The loser is told at once, with no worker.
        await asyncio.wait(race, return_when=asyncio.FIRST_COMPLETED)
        assert [await raw.xlen(key) for key in await raw.keys(f"{namespace}:*:signals:s")] == [1]
        await crew.start(2, *LEASE)
        told = await asyncio.gather(*race, return_exceptions=True)

    [won] = [place for place, each in enumerate(told) if isinstance(each, Run)]
    assert isinstance(told[1 - won], Refused) and told[1 - won].kind == "settled_branch"
    assert (await run.result(30)).text == f"{variants[won]['instructions']}: pay done"
    assert [event.branch for event in await logged(client, "s", "branch_committed")] == [offered[won]]
    assert variants[1 - won]["instructions"] not in repr(await client.transcript("s"))
    assert [len(crew.effects(name)) for name in ("answer-warm", "answer-curt", "pay")] == [1, 1, 1]


async def test_a_frozen_worker_that_holds_a_losing_draft_wakes_and_leaves_no_trace(crew, client):
    crew.hold("route-state", "answer-lobby")
    await crew.start(2, *LEASE)
    run = await client.send("desk", "to the till, and pay", session="s")
    viewer = asyncio.create_task(watch(run))
    [frozen] = {await crew.worker_inside(name) for name in ("route-state", "answer-lobby")}
    crew.hold("answer-till")
    frozen.send_signal(signal.SIGSTOP)
    successor = await crew.worker_inside("answer-till")
    await until_logged(client, "s", "branch_committed", 2)
    history = await client.events("s")
    crew.release("route-state")
    crew.release("answer-lobby")

    frozen.send_signal(signal.SIGCONT)

    await crew.until_said(frozen, "The lease was lost")
    assert await client.events("s") == history
    crew.release("answer-till")
    text, items = await viewer
    assert text == "till-1 till-2 till-3till: pay done"
    assert "lobby-" not in repr([items, await client.transcript("s")])
    assert [effect["pid"] for effect in crew.effects("pay")] == [successor.pid]
