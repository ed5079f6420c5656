"""Exports and imports beside deletes."""

import asyncio

from tests.support.waiting import logged, outcome, until
from tests.wakeline.admin.backups.shop import UNFINISHED, contents
from wakeline.cli.operate.backups import export_command
from wakeline.store.keys import Keys


async def listed(client):
    return [each.session for each in await client.sessions()]


async def test_what_is_put_away_can_be_had_back(shop, namespace, raw, cli, file, bring_in, client):
    await shop.fill(namespace, raw)
    before = await client.events("done")

    ran = await cli("export", file, "--older-than", "0s", "--delete")

    assert f"Deleted 3 sessions. Kept, as unfinished or changed since: {UNFINISHED}." in ran.err
    assert not {"done", "fork"} & {*await listed(client)}
    assert (await bring_in(file, to=namespace))["imported"] == 3
    async with shop.serving(namespace):
        assert await client.events("done") == before
        again = await outcome(client, "shop", "pay", session="done", key="k", context=shop.context)
    assert (again.run, "done" in shop.ledger) == (before[0].run, False)
    assert await raw.ttl(Keys(namespace, 16).of("done").head) == -1


async def test_what_has_changed_since_is_kept(shop, namespace, cli, file, monkeypatch):
    loop, read = asyncio.get_running_loop(), export_command.read

    async def meanwhile():
        await outcome(client, "shop", "more", session="s-changed")
        await outcome(client, "clerk", "more", session=child.child)

    def read_late(source):
        asyncio.run_coroutine_threadsafe(meanwhile(), loop).result()
        return read(source)

    monkeypatch.setattr(export_command, "read", read_late)
    async with shop.serving(namespace) as client:
        for session in ("s-changed", "s-same"):
            await outcome(client, "shop", "hello", session=session)
        await outcome(client, "shop", "clerk hello", session="s-parent")
        [child] = await logged(client, "s-parent", "child_started")

        await cli("export", file, "--prefix", "s-", "--delete")

        assert await listed(client) == [child.child, "s-changed", "s-parent"]


async def test_nothing_is_deleted_without_a_whole_file(exported, cli, raw, namespace, tmp_path, client):
    await raw.xdel(Keys(namespace, 16).of("parked").log, "6-0")
    before = await listed(client)

    for flags, cause in (
        (["-", "--prefix", "do"], "needs a file"),
        (["/dev/null", "--prefix", "do"], "needs a file"),
        ([tmp_path / "all"], "needs --older-than"),
        ([tmp_path / "damaged", "--agent", "shop"], "Nothing is deleted"),
    ):
        ran = await cli("export", *flags, "--delete")
        assert (ran.code, cause in ran.err) == (1, True)
    assert await listed(client) == before


async def test_a_delete_is_not_undone_by_halves(exported, bring_in, shop, namespace, raw, client):
    for session in ("fork", "empty", "queued"):
        await client.delete(session)
    await client.create("fork", history=[{"role": "user", "content": "new"}])
    await raw.zadd(Keys(namespace, 16).of("empty").partition.deleting, {"empty": 2**50})

    told = (await bring_in(exported, "--unfinished", "continue", to=namespace))["told"]

    assert [each["session"] for each in told] == ["empty", "fork", "queued"]
    assert [each.text for each in await client.transcript("fork")] == ["new"]


async def test_a_grandchild_stays_tied_through_a_removed_child(
    shop, namespace, target, cli, file, bring_in, raw
):
    async with shop.serving(namespace) as client:
        await outcome(client, "shop", "temp clerk hello", session="s")
        [child] = await logged(client, "s", "child_started")
        await until(lambda: shop.is_forgotten(namespace, child.child))
    await cli("export", file, "--agent", "shop")

    assert (await bring_in(file))["imported"] == (await bring_in(file))["present"] == 3
    assert (await contents(raw, target))["head", child.child].keys() > {"deleted", "creator"}
    async with shop.client(target) as client:
        assert len(await listed(client)) == 2
        await client.delete("s")
        assert await listed(client) == []
