"""A parked workflow, and one that is undoing its steps, go through an export."""

import pytest

from tests.support.waiting import WAIT_SECONDS, until_logged
from tests.wakeline.orders import Orders, parked
from wakeline import Client, Worker
from wakeline.store.keys import Keys


@pytest.fixture
async def approval(real_url, namespace, cli, file):
    async with (
        Worker(Orders().agents, real_url, namespace=namespace),
        Client(real_url, namespace=namespace) as client,
    ):
        call = await parked(client, session="parked")
        await parked(client, "slow", "unwinding")
        await client.cancel("unwinding")
        await until_logged(client, "unwinding", "wait_started")
    assert (await cli("export", file)).code == 0
    return call


async def test_a_move_goes_on_and_repeats_no_step(approval, real_url, file, bring_in, target, cli, raw):
    await bring_in(file, "--unfinished", "continue")
    assert any(
        each.startswith("unwinding:") for each in await raw.hkeys(Keys(target, 16).of("unwinding").head)
    )
    shop = Orders()
    async with Worker(shop.agents, real_url, namespace=target), Client(real_url, namespace=target) as client:
        await client.approve("parked", approval)
        await client.signal("unwinding", "refunded")
        [ended] = await until_logged(client, "parked", "run_succeeded")
        await until_logged(client, "unwinding", "run_cancelled")

    assert (ended.output, shop.done) == ({"approved": True}, ["refund 5"])
    assert (await cli("verify", "--namespace", target)).code == 0


async def test_a_backup_runs_no_compensation_and_no_resume(approval, real_url, file, bring_in, target):
    await bring_in(file, "--unfinished", "cancel")
    shop = Orders()
    async with Worker(shop.agents, real_url, namespace=target), Client(real_url, namespace=target) as client:
        for session in ("parked", "unwinding"):
            assert (await until_logged(client, session, "run_cancelled"))[0].reason == "restored"
            resumed = await (await client.resume(session)).result(WAIT_SECONDS)
            assert "cannot be resumed" in resumed.failure.message

    assert shop.done == []
