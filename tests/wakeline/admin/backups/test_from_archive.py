"""After Redis has come back empty, `import` reads the archive."""

from tests.support.archive import archived, files_in, segments_in
from tests.support.s3 import delete_object, objects, overwrite_object, read_object
from tests.support.servers import RedisServer
from tests.support.waiting import logged, outcome, until
from tests.wakeline.admin.backups import attic
from tests.wakeline.admin.backups.attic import boss, everything
from wakeline import Agent, Client
from wakeline.store.archive import location, segments
from wakeline.store.archive.segments import Stub
from wakeline.store.store import Store
from wakeline.testing import FunctionModel


async def segments_of(store, session, url):
    life = Stub.read(await store.link.call("HGET", store.keys.of(session).head, "archive")).life
    return [each for each in segments_in(url) if f"/{segments.folder_of(life)}" in each]


async def test_all_comes_back_after_a_flush(cli, bring_in, namespace, archive_url):
    with RedisServer() as server:
        store = await Store.open(server.url, namespace, patience=5)
        await attic.put_away(store, archive_url, server.url)
        await store.close()
        before, stored = await everything(server.url, namespace), objects(archive_url)
        server.call("FLUSHALL")

        # A worker that starts first makes a new folder, which is empty.
        async with attic.working(server.url, namespace, archive_url):
            done = await bring_in(archive_url, "--url", server.url, to=namespace)

            assert (done["imported"], done["status"]) == (5, "ok")
            assert await everything(server.url, namespace) == before
            assert (await cli("verify", "--url", server.url)).code == 0
            async with Client(server.url, namespace=namespace) as client:
                assert (await outcome(client, boss, "more", session="seen")).text == "5"
                await archived(await client._store(), "long")
                again = await cli("import", archive_url, "--url", server.url)
                assert again.code and again.err.count(f"{archive_url}/{namespace}/") == 2
                done = await bring_in(
                    f"{archive_url}/{store.bucket.folder}", "--url", server.url, to=namespace
                )
                assert done["present"] == 5
                await client.delete("family")
                assert len(await client.sessions()) == 3
        assert stored.items() < objects(archive_url).items()


async def test_damage_costs_only_its_own_life(store, url, folder_url, bring_in, target, cli, monkeypatch):
    monkeypatch.setattr(segments, "BYTES", 1)
    _, child, *_ = await attic.put_away(store, folder_url, url)
    delete_object(folder_url, (await segments_of(store, "family", folder_url))[0])
    seen = await segments_of(store, "seen", folder_url)
    overwrite_object(folder_url, seen[2], b"other")
    long = (await segments_of(store, "long", folder_url))[0].rpartition("/")[0]
    delete_object(folder_url, next(each for each in files_in(folder_url) if each.startswith(long)))

    done = await bring_in(folder_url)

    told = {each["session"]: each["message"] for each in done["told"]}
    assert told.keys() == {"family", "long", "seen"}
    assert "is missing" in told["family"] and "its file" in told["long"] and "Only its first" in told["seen"]
    async with Client(url, namespace=target) as client:
        assert {each.session: each.runs for each in await client.sessions()} == {
            child: 1,
            "fork": 0,
            "seen": 1,
        }
    assert "✗ Session family\n" in (await cli("import", folder_url, "--namespace", target)).out


async def test_the_newer_life_wins_and_an_orphan_is_passed_over(
    serve, client, store, url, folder_url, bring_in, target
):
    await serve(boss, attic.helper, archive=folder_url)
    for text in ("old", "and longer"):
        await outcome(client, boss, text, session="s")
    await archived(store, "s")
    old = {path: read_object(folder_url, path) for path in segments_in(folder_url)}
    await client.delete("s")
    await outcome(client, boss, "new", session="s")
    await archived(store, "s")
    [path] = await segments_of(store, "s", folder_url)
    life = Stub.read(await store.link.call("HGET", store.keys.of("s").head, "archive"))
    first = (await segments.fetch(store.bucket, "s", life.life, life.last)).commits[:1]
    name, orphan = segments.packed("s", "boss", [], {}, first)
    for each, data in (old | {f"{path.rpartition('/')[0]}/{name}": orphan}).items():
        overwrite_object(folder_url, each, data)

    assert (await bring_in(folder_url))["status"] == "ok"
    assert await everything(url, target) == await everything(url, store.keys.namespace)


async def test_a_chain_that_stops_in_a_run_is_unfinished(
    store, url, folder_url, bring_in, target, monkeypatch
):
    monkeypatch.setattr(segments, "BYTES", 1)
    await attic.put_away(store, folder_url, url)
    for path in (await segments_of(store, "long", folder_url))[2:]:
        delete_object(folder_url, path)

    assert (await bring_in(folder_url, "--prefix", "long"))["held_back"] == 1
    assert (await bring_in(folder_url, "--prefix", "long", "--unfinished", "continue"))["refused"] == 1
    assert (await bring_in(folder_url, "--prefix", "long", "--unfinished", "cancel"))["cancelled"] == 1

    # The archive has no definitions, so the version of that run is unknown here.
    monkeypatch.setattr(attic, "boss", Agent("boss", model=FunctionModel(lambda _: "changed")))
    async with attic.working(url, target), Client(url, namespace=target) as client:
        [ended] = await until(lambda: logged(client, "long", "run_cancelled"))
        assert ended.reason == "restored"
        assert (await outcome(client, "boss", "more", session="long")).text == "changed"


async def test_a_url_with_no_sessions_creates_nothing(cli, store, raw, target, archive_url):
    await location.attach(store, archive_url)

    for tail in ("", f"/{store.bucket.folder}"):
        ran = await cli("import", archive_url + tail, "--namespace", target)
        assert ran.code and "no archived sessions" in ran.err
    assert await raw.keys(f"{target}:*") == []
