"""Waits of delegates and variants."""

import pytest

from tests.support.waiting import logged, outcome, until_logged
from tests.workers.time.waiters import park, results, team
from wakeline import NotFound, Worker


@pytest.mark.parametrize("way", ["early", "to the root", "to the leaf"])
async def test_a_delegates_wait_parks_its_root_and_a_signal_to_either_ends_it(
    serve, client, waiter, ran, way
):
    await serve(*team(waiter("leaf")))
    if way == "early":
        await client.create("s")
        await client.signal("s", "paid", "Paid.")
        run = await client.send("a", "x", session="s")
    else:
        run, wait = await park(client)
        assert (wait.kind, wait.name) == ("signal", "paid")
        await client.signal("s" if way == "to the root" else ran[0], "paid", "Paid.")
    if way == "to the leaf":
        await until_logged(client, "s", "wait_ended")

    assert (await run.result(30)).text == "Paid."
    await park(client)


async def test_a_signal_that_a_delegate_had_no_use_for_stays_with_the_root(
    serve, client, url, namespace, waiter, ran
):
    async with Worker(team(waiter("leaf")), url, namespace=namespace):
        run, _ = await park(client)
    await client.signal(ran[0], "paid", "the leaf's")
    await client.signal("s", "paid", "the root's")
    *above, leaf = team(waiter("leaf"))
    await serve(*above)
    await until_logged(client, "s", "wait_forwarded")
    await serve(leaf)

    texts = [(await run.result(30)).text, (await outcome(client, "a", "x", session="s")).text]

    assert texts == ["the leaf's", "the root's"]


async def test_a_cancel_and_a_delete_reach_a_delegate_that_waits(serve, client, waiter, ran):
    await serve(*team(waiter("leaf")))
    await park(client)
    await client.cancel("s")
    await until_logged(client, ran[0], "run_cancelled")
    assert (await results(client, ran[0]))[0][0] == "unknown"
    run, _ = await park(client)

    await client.delete("s")

    assert ((await run.result(30)).status, await client.sessions()) == ("cancelled", [])
    with pytest.raises(NotFound, match="no session"):
        await client.signal("s", "paid")


@pytest.mark.parametrize("is_committed", [True, False])
async def test_a_variant_stops_at_a_wait_and_uses_no_signal(serve, client, waiter, ran, is_committed):
    await serve(waiter(effect="read"))
    await client.create("s")
    await client.signal("s", "paid", "Paid.")
    run = await client.try_variants("a", "x", variants=[{}], session="s")
    [wait] = (await run.result(30)).waiting_for

    if is_committed:
        run = await client.commit_branch("s", wait.id)
    else:
        await client.discard_branch("s", wait.id)
        run = await client.send("a", "x", session="s")

    assert ((await run.result(30)).text, len(ran)) == ("Paid.", 1 if is_committed else 2)
    assert len(await logged(client, "s", "wait_ended")) == 1
