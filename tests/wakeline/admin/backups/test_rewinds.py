from tests.support.waiting import outcome
from tests.workers.rewinds.shop import Shop, boss
from wakeline import local


async def test_a_rewound_session_keeps_its_records_through_an_import(
    cli, bring_in, file, url, namespace, target
):
    agents = boss("top", ["pay"], (shop := Shop()).agent())
    async with local(agents, url, namespace=namespace) as client:
        await outcome(client, "top", "go", session="s")
        await client.rewind("s", at=1)
    await cli("export", file)
    assert (await bring_in(file))["status"] == "ok"
    async with local(agents, url, namespace=target) as client:
        assert ((await (await client.resume("s")).result()).text, shop.paid) == ("receipt 1", [1])
