"""Sessions go on after a move, and nothing is done twice after a restore."""

import json

import pytest

from tests.support.waiting import entries, logged, outcome, until, until_logged
from tests.wakeline.admin.backups.shop import SESSIONS, UNFINISHED, Shop, at_rest
from wakeline import Agent, NotFound, RateLimits, Worker
from wakeline.kernel.model_calls import rate_limit_waits
from wakeline.store.keys import Keys
from wakeline.testing import FunctionModel

CONTINUE, CANCEL = ("--unfinished", "continue"), ("--unfinished", "cancel")


async def approve_all(client):
    for each in await client.approvals():
        await client.approve(each.session, each.call)


def sessions_in(file):
    return [row for row in map(json.loads, file.read_bytes().splitlines()) if row["type"] == "session"]


async def test_a_move_goes_on_from_every_state(exported, bring_in, cli, real_url, target, raw):
    summary = await bring_in(exported, *CONTINUE, "--partitions", 3)
    assert (summary["status"], summary["imported"]) == ("ok", SESSIONS)
    assert (await cli("verify", "--namespace", target)).code == 0

    # The code has changed since, so the runs need the definitions that they are pinned to.
    shop = Shop(real_url, "Be kind.")
    shop.release.set()
    async with shop.serving(target) as client:
        assert {each.session for each in await client.approvals()} == {"parked", "via clerk", "via temp"}
        await approve_all(client)
        await client.commit_branch("variants", "b1")
        await (await client.resume("supplied", agent="shop")).result(30)
        again = await outcome(client, "shop", "pay", session="done", key="k", context=shop.context)
        statuses = await at_rest(client)
        [result] = await entries(raw, f"{target}:results:till", 1)

    assert {session for session, status in statuses.items() if status != "succeeded"} == {
        *("cancelled", "empty", "fork")
    }
    assert sorted(each[:2] if each.startswith("c_") else each for each in shop.ledger) == [
        *("c_", "c_", "decided", "parked", "parked", "queued", "running", "supplied")
    ]
    assert (again.text, result["session"], result["text"]) == ("paid", "running", "paid")
    assert "Be brief." in (await cli("request", "done", 3, "--namespace", target)).out
    assert (await cli("verify", "--namespace", target)).code == 0


async def test_a_run_in_a_providers_queue_asks_anew_after_a_move(
    shop, namespace, cli, file, bring_in, target, monkeypatch
):
    monkeypatch.setattr(rate_limit_waits, "_FIRST_CHECK_MS", 600_000)
    limits = RateLimits(requests_per_minute=1)
    shop.agents = [Agent("shop", model=FunctionModel(lambda request: "hello", limits=limits))]
    async with shop.serving(namespace) as client:
        await outcome(client, "shop", "first")
        run = await client.send("shop", "second", session="s")
        await until_logged(client, "s", "reasoning_deferred")
    await cli("export", file)
    await bring_in(file, *CONTINUE)

    async with shop.serving(target) as client:
        assert (await (await client.run("s", run.id)).result(30)).text == "hello"


async def test_unfinished_sessions_wait_for_a_choice(exported, bring_in, cli, shop, target):
    ran = await cli("import", exported, "--namespace", target)

    assert (ran.code, ran.out.count("--unfinished")) == (1, 2)
    async with shop.client(target) as client:
        assert [each.session[:4] for each in await client.sessions()][1:] == ["done", "empt", "fork"]
    summary = await bring_in(exported, *CONTINUE)
    assert (summary["imported"], summary["present"]) == (UNFINISHED, SESSIONS - UNFINISHED)


async def test_a_restore_runs_no_tool_and_calls_none_not_run(exported, bring_in, cli, shop, target, raw):
    assert (await bring_in(exported, *CANCEL))["cancelled"] == UNFINISHED
    async with shop.client(target) as client:
        assert await client.approvals() == []
        [asked] = await logged(client, "parked", "approval_requested")
        assert not await client.approve("parked", asked.call)

    async with shop.serving(target) as client:
        statuses = await at_rest(client)
        await outcome(client, "shop", "hello", session="supplied")
        [child] = await logged(client, "via clerk", "child_started")
        for session in ("parked", "decided", "cancelled", "supplied", "via clerk", child.child):
            [result] = await logged(client, session, "tool_executed")
            assert (result.outcome, "from a backup" in result.content[0].text) == ("unknown", True)
        assert "may have been done already" in (await client.transcript("queued"))[-1].text
        assert [each.reason for each in await logged(client, "parked", "run_cancelled")] == ["restored"] * 2
        assert (await entries(raw, f"{target}:results:till", 1))[0]["status"] == "cancelled"

    assert shop.ledger == []
    assert {session for session, status in statuses.items() if status != "cancelled"} == {
        *("done", "empty", "fork", "supplied")
    }
    assert (await cli("verify", "--namespace", target)).code == 0


async def test_what_was_exported_beside_a_worker_cannot_continue(shop, namespace, cli, file, bring_in):
    async with shop.serving(namespace) as client:
        await outcome(client, "shop", "refund", session="s")
        assert "stop the workers first" in (await cli("export", file)).err

    [problem] = (await bring_in(file, *CONTINUE))["told"]
    assert (problem["session"], "while a worker was up" in problem["message"]) == ("s", True)


async def test_an_older_export_leaves_newer_sessions_alone(exported, bring_in, shop, namespace):
    async with shop.serving(namespace) as client:
        await approve_all(client)
        await client.cancel("variants")
        await at_rest(client)
        paid, [child] = shop.ledger[:], await logged(client, "via temp", "child_started")
    # The ephemeral child has paid, and even its tombstone is gone.
    await shop.erase(namespace, child.child)

    summary = await bring_in(exported, *CONTINUE, to=namespace)
    async with shop.serving(namespace) as client:
        await until(lambda: shop.is_forgotten(namespace, child.child))

    assert (summary["status"], summary["present"], summary["cancelled"]) == ("ok", SESSIONS - 1, 1)
    assert shop.ledger == paid


async def test_a_move_is_not_made_twice(exported, bring_in, shop, target):
    await bring_in(exported, *CONTINUE)
    assert (await bring_in(exported, *CONTINUE))["present"] == SESSIONS
    await shop.erase(target, "queued")

    [problem] = (await bring_in(exported, *CONTINUE))["told"]

    assert (problem["session"], "may have gone on" in problem["message"]) == ("queued", True)
    assert (await bring_in(exported, *CANCEL))["cancelled"] == 1


async def test_another_session_of_the_same_id_is_kept(exported, bring_in, shop, target):
    async with shop.serving(target) as client:
        for session in ("done", "queued"):
            await outcome(client, "shop", "mine", session=session)

        told = (await bring_in(exported, *CANCEL))["told"]

        assert [each["session"][:2] for each in told] == ["do", "c_", "qu"]
        assert [each.text for each in await client.transcript("done")] == ["mine", "mine"]


@pytest.mark.parametrize("choice", ["continue", "cancel"])
async def test_what_is_owed_moves_too(shop, namespace, target, raw, cli, file, bring_in, choice):
    async with (
        Worker(shop.agents, shop.url, namespace=namespace, outbox=False),
        shop.client(namespace) as client,
    ):
        await client.send("shop", "clerk pay", session="parent")
        await until_logged(client, "parent", "child_started")
        await raw.xadd(f"{namespace}:prompts", {"agent": "shop", "text": "hello", "session": "s"})
        await until(lambda: client.sessions(prefix="s"))
        await until_logged(client, "s", "run_succeeded")
    await cli("export", file)

    await bring_in(file, "--unfinished", choice)
    async with shop.serving(target) as client:
        assert (await entries(raw, f"{target}:results", 1))[0]["text"] == "hello"
        statuses = await at_rest(client)

    assert (statuses["parent"], len(shop.ledger)) == (
        ("succeeded", 1) if choice == "continue" else ("cancelled", 0)
    )


async def test_a_message_that_has_arrived_starts_no_second_child(shop, namespace, raw, cli, file):
    async with (
        Worker(shop.agents, shop.url, namespace=namespace, outbox=False),
        shop.client(namespace) as client,
    ):
        await client.send("shop", "temp pay", session="parent")
        [child] = await until_logged(client, "parent", "child_started")
    outbox = Keys(namespace, 16).of("parent").partition.outbox
    [(_, letter)] = await raw.xrange(outbox)
    async with shop.serving(namespace):
        await until(lambda: shop.is_forgotten(namespace, child.child))
    # As when the deliverer dies before it can strike the letter off.
    await raw.xadd(outbox, letter)

    await cli("export", file)

    assert b'"letter":{' not in file.read_bytes()


async def test_a_selection_takes_whole_families(exported, cli, tmp_path, bring_in, shop, target):
    async def chosen(*flags):
        file = tmp_path / f"{len(list(tmp_path.iterdir()))}"
        ran = await cli("export", file, *flags)
        return [(each["session"][:8], each.get("ephemeral", False)) for each in sessions_in(file)], ran.err

    found, _ = await chosen("--prefix", "via")
    assert [(name[:2], is_ephemeral) for name, is_ephemeral in found] == [
        *(("vi", False), ("c_", False), ("vi", False), ("c_", True))
    ]
    found, said = await chosen("--agent", "clerk")
    assert (found, "2 children" in said) == ([], True)
    found, said = await chosen("--agent", "clerk", "--agent", "shop", "--older-than", "0s")
    assert (len(found), "children" in said) == (SESSIONS - len(["empty", "supplied"]), False)
    assert (await chosen("--older-than", "1h"))[0] == []

    assert (await bring_in(exported, "--prefix", "do"))["imported"] == 2
    async with shop.client(target) as client:
        with pytest.raises(NotFound):
            await client.events("fork")
