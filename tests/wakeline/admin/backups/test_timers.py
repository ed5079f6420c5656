"""Delayed prompts, waits and signals go through an export."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.models import calling
from tests.support.waiting import entries, logged, outcome, until, until_logged
from tests.wakeline.admin.backups.shop import AWKWARD, HOUR, at_rest
from wakeline import Agent, Client, Limits, Refused, ToolContext, tool
from wakeline.store.backups import snapshots
from wakeline.store.keys import Keys
from wakeline.store.sessions import delays
from wakeline.testing import call

CONTINUE, CANCEL = ("--unfinished", "continue"), ("--unfinished", "cancel")


@pytest.fixture
async def runs(shop, namespace, cli, file):
    """The ids of the delayed prompts in `file`."""
    found = await shop.fill_with_timers(namespace)
    assert (await cli("export", file)).code == 0
    return found


def rows_of(file, *types):
    return [row for row in map(json.loads, file.read_bytes().splitlines()) if row["type"] in types]


async def answer(client, session):
    return (await until_logged(client, session, "run_succeeded"))[0].text


async def test_a_move_keeps_delayed_prompts_waits_and_signals(runs, shop, file, bring_in, cli, target, raw):
    async with shop.serving(target) as client:
        assert (await bring_in(file, *CONTINUE))["status"] == "ok"

        assert (await answer(client, "due"), await answer(client, "signalled")) == ("paid", "just now")
        for session in ("waits", "below"):
            await client.signal(session, "paid", "at last")
            assert await answer(client, session) == "at last"
        await outcome(client, "shop", "Wake up", session="asleep", on_busy="steer")
        assert [each.text for each in await client.delayed()] == ["c", "b", "a"]
        for text in ("dropped", "b"):
            assert (await client.send("shop", text, session="delayed", at=HOUR, key=text)).id == runs[text]
        assert (await (await client.run("delayed", runs["dropped"])).result(30)).status == "cancelled"
        notices = {
            each["prompt"]: each["status"] for each in await entries(raw, f"{target}:results:later", 2)
        }
        ended = {each["session"] for each in await entries(raw, f"{target}:results:crm", 3)}

    assert notices == {runs["dropped"]: "cancelled", runs["pay"]: "succeeded"}
    assert (ended, shop.ledger) == ({"asleep", "waits", "below"}, ["due"])
    assert (await cli("verify", "--namespace", target)).code == 0
    assert (await bring_in(file, *CONTINUE))["problems"] == 0


@pytest.mark.parametrize("choice", [CONTINUE, CANCEL, ()])
async def test_unused_signals_count_and_are_used_once_in_order(runs, shop, file, bring_in, target, choice):
    await bring_in(file, *choice)
    async with Client(shop.url, namespace=target, limits=Limits(max_queued_prompts=2)) as client:
        assert not await client.signal("early", "paid", AWKWARD, key="first")
        assert not await client.signal("early", "paid", "second", key="second")
        with pytest.raises(Refused, match="no room"):
            await client.signal("early", "paid")

    async with shop.serving(target) as client:
        await client.signal("early", "paid", "third")
        texts = [(await outcome(client, "shop", "charge", session="early")).text for _ in range(3)]
        last = await outcome(client, "shop", "charge", session="early")

    assert (json.loads(texts[0]), texts[1:], last.status) == (AWKWARD, ["second", "third"], "waiting")


async def test_a_restore_fires_no_delayed_prompt_and_ends_each_wait(
    runs, shop, file, bring_in, cli, target, raw
):
    assert (await bring_in(file))["imported"] == len(["early"])
    await bring_in(file, *CANCEL)

    async with shop.serving(target) as client:
        await at_rest(client)
        notices = await entries(raw, f"{target}:results:later", len(runs))
        [ended] = [each.event async for each in (await client.run("due", runs["pay"])).stream()]
        assert (await client.delayed(), await client.events("due"), ended.reason) == ([], [], "restored")
        for session in ("asleep", "waits", "below", "signalled"):
            assert [each.reason for each in await logged(client, session, "run_cancelled")] == ["restored"]
        assert shop.ledger == []
        assert (await outcome(client, "shop", "charge", session="signalled")).text == "just now"

    assert sorted((each["run"], each["status"]) for each in notices) == sorted(
        (run, "cancelled") for run in runs.values()
    )
    assert (await cli("verify", "--namespace", target)).code == 0
    assert (await bring_in(file, *CANCEL))["problems"] == 0


async def test_timers_fire_at_their_time_after_a_move(shop, namespace, cli, file, bring_in, target):
    shop.nap_seconds, at = 1.5, datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=2)
    async with shop.serving(namespace) as client:
        await outcome(client, "shop", "nap", session="asleep")
    async with shop.client(namespace) as client:
        for text in "cba":
            await client.send("shop", text, session="s", at=at)
    await cli("export", file)
    await bring_in(file, *CONTINUE)

    async with shop.serving(target) as client:
        answers = await until_logged(client, "s", "run_succeeded", 3)
        await answer(client, "asleep")
        started, ended = await logged(client, "asleep", "wait_started", "wait_ended")

    assert ([each.text for each in answers], shop.ledger) == (list("cba"), ["asleep"])
    assert answers[0].at >= at - timedelta(milliseconds=5) and ended.at >= started.until


async def test_a_delayed_prompt_is_chosen_by_its_agent_counted_and_never_put_away(
    client, cli, file, bring_in, raw, namespace, target
):
    await client.send("a", "x" * 300_000, session="s", at=HOUR, tenant="acme")
    await client.send("a", "y", session="s", at=HOUR, tenant="acme")
    await client.send("b", "z", session="other", at=HOUR)

    await cli("export", file, "--agent", "a", "--delete")

    assert ((await bring_in(file, *CONTINUE))["imported"], len(await client.delayed())) == (1, 3)
    source, copy = [
        await raw.hgetall(Keys(each, 16).of("s").partition.tenant_bytes) for each in (namespace, target)
    ]
    assert copy == source and int(copy["acme"]) > 300_000


@pytest.mark.parametrize("before", ["prompts", "signals", "notes"])
@pytest.mark.parametrize("move", ["queue", "run", "drop"])
async def test_a_prompt_that_moves_during_the_export_is_there_once(
    shop, client, store, namespace, cli, file, monkeypatch, before, move
):
    run = await client.send("shop", "x", session="s", at=0.001, key="k")
    real, loop = getattr(snapshots, before), asyncio.get_running_loop()

    async def meanwhile():
        if move == "queue":
            await until(lambda: delays.queue_due(store, "s", ""))
        elif move == "drop":
            await client.cancel("s", run=run)
        else:
            async with shop.serving(namespace):
                await run.result(30)

    async def late(*arguments):
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(meanwhile(), loop))
        async for each in real(*arguments):
            yield each

    monkeypatch.setattr(snapshots, before, late)
    assert (await cli("export", file)).code == 0

    events = [event for row in rows_of(file, "commit") for event in row["body"]["events"]]
    places = rows_of(file, "delayed", "prompt", "dropped") + [e for e in events if e["type"] == "run_started"]
    assert (len(places), len(rows_of(file, "key"))) == (1, 1)


async def test_a_signal_that_misses_the_export_can_be_sent_again(
    shop, client, cli, file, bring_in, target, monkeypatch
):
    await client.create("s")
    real, loop = snapshots.commits, asyncio.get_running_loop()

    async def late(*arguments):
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(client.signal("s", "paid", key="k"), loop))
        async for each in real(*arguments):
            yield each

    monkeypatch.setattr(snapshots, "commits", late)
    await cli("export", file)
    await bring_in(file)

    async with shop.client(target) as restored:
        assert [await each.signal("s", "paid", key="k") for each in (client, restored)] == [False, True]


async def test_a_signal_that_is_used_but_still_in_the_inbox_is_not_kept_again(
    shop, namespace, raw, cli, file, bring_in, target
):
    signals = Keys(namespace, 16).of("s").signals
    async with shop.serving(namespace) as client:
        await outcome(client, "shop", "charge", session="s")
    async with shop.client(namespace) as client:
        await client.signal("s", "paid")
    [(number, fields)] = await raw.xrange(signals)
    async with shop.serving(namespace) as client:
        await answer(client, "s")
    await raw.xadd(signals, fields, number)
    await cli("export", file)

    await bring_in(file)

    assert await raw.hmget(Keys(target, 16).of("s").head, "agent", "kept") == ["shop", None]
    async with shop.serving(target) as client:
        assert (await outcome(client, "shop", "charge", session="s")).status == "waiting"


@pytest.mark.parametrize(("choice", "resumed"), [(CONTINUE, [AWKWARD]), (CANCEL, [])])
async def test_a_long_tool_goes_on_from_its_checkpoint_only_after_a_move(
    shop, namespace, raw, cli, file, bring_in, target, choice, resumed
):
    @tool(effect="idempotent")
    async def job(ctx: ToolContext):
        if ctx.last_checkpoint is None:
            ctx.checkpoint(AWKWARD)
            await asyncio.Event().wait()
        shop.ledger.append(ctx.last_checkpoint)

    shop.agents = [Agent("shop", model=calling(call("job")), tools=[job])]
    async with shop.serving(namespace) as client:
        await client.send("shop", "x", session="s")
        await until(lambda: raw.exists(Keys(namespace, 16).of("s").call_checkpoints))
    await cli("export", file)
    await bring_in(file, *choice)

    async with shop.serving(target) as client:
        await at_rest(client)

    assert (shop.ledger, await raw.keys(f"{target}:*call-checkpoints*")) == (resumed, [])


async def test_a_format_1_namespace_refuses_them(client, cli, file, raw, target):
    await client.send("a", "x", at=HOUR)
    await cli("export", file)
    await raw.set(Keys(target, 16).format, "1 16")

    ran = await cli("import", file, "--namespace", target, *CONTINUE)

    assert (ran.code, "needs storage format 2" in " ".join(ran.err.split())) == (1, True)
    assert await raw.keys(f"{target}:{{[0-9]*") == []
