"""A namespace of format 1 may have workers that know nothing of delays, signals or a client's address."""

import pytest

from tests.compatibility.released import Pool, released
from tests.support.waiting import WAIT_SECONDS
from tests.wakeline.admin.backups.shop import contents
from wakeline import Client, File, Message, NotFound, Refused
from wakeline.store.keys import Keys

PDF = File(b"%PDF", "application/pdf")


@pytest.fixture
async def old(raw, url, namespace):
    await raw.set(Keys(namespace, 16).format, "1 16")
    async with Client(url, namespace=namespace) as client:
        yield client


@pytest.mark.parametrize("session", ["s", "new"])
@pytest.mark.parametrize(
    ("feature", "use"),
    [
        ("`at`", lambda client, session: client.send("a", "x", session=session, at=60, key="k")),
        ("`reply_to`", lambda client, session: client.send("a", "x", session=session, reply_to="crm")),
        ("signal", lambda client, session: client.signal(session, "paid", key="k")),
        ("retry", lambda client, session: client.retry(session)),
        ("retry", lambda client, session: client.rewind(session, at=0)),
        ("File", lambda client, session: client.send("a", [PDF], session=session)),
        ("File", lambda client, session: client.create(session, history=[Message("user", (PDF,))])),
        ("File", lambda client, session: client.answer("s", "call_1", PDF)),
    ],
)
async def test_it_is_refused_with_the_reason_and_stores_nothing(old, raw, namespace, feature, use, session):
    await old.send("a", "x", session="s")
    before = await contents(raw, namespace)

    with pytest.raises(Refused, match=f"{feature} needs storage format 2.*Replace its workers"):
        await use(old, session)

    assert await contents(raw, namespace) == before


async def test_a_released_worker_obeys_the_cancel_of_one_run(real_url, raw, namespace, tmp_path):
    with Pool(real_url, namespace, tmp_path) as pool:
        await pool.start(released())
        async with Client(real_url, namespace=namespace) as client:
            parked, second, third = [
                await client.send("shop", text, session="s") for text in ("refund", "pay", "pay")
            ]
            await parked.result(WAIT_SECONDS)
            with pytest.raises(NotFound):
                await client.cancel("s", run="none")

            await client.cancel("s", run=second)
            await client.cancel("s", run=parked)

            statuses = [(await each.result(WAIT_SECONDS)).status for each in (third, second, parked)]
    assert statuses == ["succeeded", "cancelled", "cancelled"]
    assert await raw.get(Keys(namespace, 16).format) == "1 16"
