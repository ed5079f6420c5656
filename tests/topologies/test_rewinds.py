from tests.support.waiting import outcome
from tests.workers.rewinds.shop import Shop, boss, retried


async def test_a_delegates_payment_is_not_repeated(serve, client):
    await serve(*boss("top", ["pay"], (shop := Shop()).agent()))
    await outcome(client, "top", "go", session="s", tenant="t")
    assert ((await retried(client)).text, shop.paid) == ("receipt 1", [1])
    await client.rewind("s", at=0)
    assert await client.transcript("s") == []
