"""Deletes and retention reach the archive, and nothing else removes an object."""

from tests.support.archive import archive_now, archived, files_in, picture, segments_in
from tests.support.models import calling, echo
from tests.support.s3 import objects
from tests.support.servers import RedisServer
from tests.support.waiting import entries, outcome, until
from wakeline import Agent, Client, Limits, ToolUse
from wakeline.store.store import Store


async def test_a_delete_removes_the_session_its_children_and_their_files(serve, client, store, archive_url):
    helper = Agent("helper", model=echo())
    boss = Agent("boss", model=calling(ToolUse("helper", {"task": "x" * 70_000})), delegates=[helper])
    await serve(boss, helper, archive=archive_url)
    await outcome(client, helper, ["stays", picture()], session="other")
    await archived(store, "other")
    before = objects(archive_url)
    await outcome(client, boss, ["go", picture()], session="s")
    await archived(store, *(each.session for each in await client.sessions()))
    assert (len(segments_in(archive_url)), len(files_in(archive_url))) == (3, 4)

    await client.delete("s")
    await until(lambda: objects(archive_url) == before)
    assert [each.session for each in await client.sessions()] == ["other"]


async def test_a_worker_finishes_a_delete_that_could_not_reach_the_store(
    serve, client, store, parrot, s3_url, monkeypatch
):
    await serve(parrot, archive=s3_url)
    await outcome(client, parrot, ["look", picture()], session="s")
    await archived(store, "s")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    monkeypatch.setattr("wakeline.store.archive.uploads._CLAIM_MS", 50)
    await client.delete("s")
    await until(lambda: segments_in(s3_url) + files_in(s3_url) == [])


async def test_retention_counts_from_an_archived_sessions_last_event(serve, client, store, folder_url):
    brief = Agent("brief", model=echo(), retention=1, archive_after=0)
    kept = Agent("kept", model=echo(), retention=3600, archive_after=0)
    await serve(brief, kept, archive=folder_url)
    await outcome(client, kept, "hello", session="kept")
    await archived(store, "kept")
    # As if its prompt had come long before its run ended.
    await store.link.call("HSET", store.keys.of("kept").head, "posted", 1)
    await outcome(client, brief, "hello", session="brief")
    await archived(store, "brief")

    await until(lambda: len(segments_in(folder_url)) == 1)
    assert [each.session for each in await client.sessions()] == ["kept"]


async def test_a_delete_still_finds_results_that_outlive_their_time(
    serve, client, store, raw, namespace, parrot, folder_url
):
    await serve(parrot, archive=folder_url)
    results = f"{namespace}:results"
    for text in ("first", "second"):
        await raw.xadd(f"{namespace}:prompts", {"agent": "parrot", "session": "s", "text": text})
    await entries(raw, results, 2)
    brief = Limits(key_seconds=0.001, results_seconds=0.001)
    await until(lambda: is_looked_at_again(store, brief))

    await client.delete("s")
    assert await raw.xrange(results) == []


async def is_looked_at_again(store, limits):
    """Whether it has been archived, and shrunk at a time when its marks were old enough to go."""
    await archive_now(store, limits)
    stub = await store.link.call("HGET", store.keys.of("s").head, "archive") or b""
    is_old = stub.count(b" ") and int(stub.split()[-1]) * 1000 + 100 < store.clock.now_ms()
    return is_old and await archive_now(store, limits)


async def test_after_redis_comes_back_empty_nothing_is_swept(
    serve, parrot, namespace, folder_url, monkeypatch
):
    with RedisServer() as server:
        await serve(parrot, url=server.url, archive=folder_url)
        store = await Store.open(server.url, namespace, patience=5)
        async with Client(server.url, namespace=namespace) as client:
            await outcome(client, parrot, ["look", picture()], session="s")
            await archived(store, "s")
            before = segments_in(folder_url) + files_in(folder_url)
            server.call("FLUSHALL")
            await until(lambda: server.call("EXISTS", store.keys.archive))

            await outcome(client, parrot, "anew", session="s")
            await archived(store, "s")
            await client.delete("s")
            await until(lambda: segments_in(folder_url) + files_in(folder_url) == before)
        await store.close()


async def test_a_delete_removes_what_a_killed_put_has_left(serve, client, parrot, folder_url, tmp_path):
    await serve(parrot, archive=folder_url)
    await outcome(client, parrot, ["look", picture()], session="s")
    [path] = files_in(folder_url)
    (part := tmp_path / "archive" / f"{path}#1").write_bytes(b"half a picture")
    await client.delete("s")
    await until(lambda: not part.exists())
