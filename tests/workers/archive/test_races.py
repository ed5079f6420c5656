"""Redis lets go only of what the store has, whatever comes between the upload and the swap."""

import asyncio

import pytest

from tests.support.archive import archive_now, archived, files_in, is_in_redis, picture, segments_in
from tests.support.models import HeldEcho
from tests.support.proxy import Proxy
from tests.support.waiting import logged, outcome, until
from wakeline import Agent, Client, NotFound
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Text
from wakeline.store.archive import location, uploads
from wakeline.store.connection.bucket import Bucket
from wakeline.store.sessions import inbox
from wakeline.store.store import Store


@pytest.fixture
def around_put(monkeypatch):
    """`around_put(before=, after=)` runs these around the next upload."""
    real = Bucket.put

    def arrange(before=None, after=None):
        async def put(bucket, objects):
            monkeypatch.setattr(Bucket, "put", real)
            before and await before()
            await real(bucket, objects)
            after and await after()

        monkeypatch.setattr(Bucket, "put", put)

    return arrange


@pytest.fixture
async def idle(serve, client, store, parrot, folder_url):
    """Session "s", after one run."""
    await serve(parrot, archive=folder_url)
    result = await outcome(client, parrot, "hello", session="s")
    await until(lambda: is_let_go(store))
    return result


async def is_let_go(store):
    return not await store.link.call("HEXISTS", store.keys.of("s").head, "due")


async def sweep(store):
    await uploads.sweep(store, await location.required(store), store.keys.partitions)


async def test_a_run_in_the_middle_keeps_its_commits(idle, client, store, folder_url, around_put):
    around_put(after=lambda: outcome(client, "parrot", "between", session="s"))
    await archived(store, "s")
    assert [each.text for each in await client.transcript("s")] == ["hello", "hello", "between", "between"]


async def test_an_open_run_stops_the_swap_and_the_upload_is_swept(
    idle, serve, client, store, folder_url, around_put
):
    await serve(Agent("slow", model=(model := HeldEcho())))

    async def start_a_run():
        await client.send("slow", "hold", session="s")
        await model.reached.wait()

    around_put(after=start_a_run)
    assert (await archive_now(store)).sessions == 0
    await sweep(store)
    await until(lambda: segments_in(folder_url) == [])
    assert len(await logged(client, "s", "run_started")) == 2


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_delete_in_the_middle_leaves_nothing(idle, client, store, folder_url, around_put, when):
    around_put(**{when: lambda: client.delete("s")})
    assert (await archive_now(store)).sessions == 0
    await sweep(store)
    await until(lambda: segments_in(folder_url) == [])
    with pytest.raises(NotFound):
        await client.events("s")


async def test_a_new_session_of_the_same_id_gets_nothing_of_the_old(
    idle, client, store, folder_url, around_put
):
    async def start_anew():
        await client.delete("s")
        await outcome(client, "parrot", "fresh", session="s")

    around_put(before=start_anew)
    await archived(store, "s")
    await sweep(store)
    await until(lambda: len(segments_in(folder_url)) == 1)
    assert [each.text for each in await client.transcript("s")] == ["fresh", "fresh"]


async def test_of_two_archivers_one_segment_stays(idle, client, store, folder_url, around_put):
    before = await client.events("s")
    around_put(after=lambda: archive_now(store))
    assert (await archive_now(store)).sessions == 0
    await sweep(store)
    await until(lambda: len(segments_in(folder_url)) == 1)
    assert await client.events("s") == before


async def test_an_archiver_that_froze_past_the_sweep_lets_go_of_nothing(
    idle, client, store, folder_url, around_put, monkeypatch
):
    async def be_swept():
        await sweep(store)
        await until(lambda: segments_in(folder_url) == [])

    monkeypatch.setattr(uploads, "UPLOAD_MS", 0)
    around_put(after=be_swept)
    assert (await archive_now(store)).sessions == 0
    assert await is_in_redis(store, "s")


async def test_a_swap_whose_reply_is_lost_is_sent_again(idle, client, real_url, namespace, folder_url):
    async with Proxy(real_url) as proxy:
        store = await Store.open(proxy.url, namespace, patience=5)
        proxy.lose_reply_to(b":tenant-bytes")
        tally = await archive_now(store)
        await sweep(store)
        await store.close()
    assert (tally.sessions, proxy.lost_replies, len(segments_in(folder_url))) == (1, 1, 1)
    assert (await (await client.run("s", idle.run)).result(5)) == idle


async def test_a_stale_record_does_not_sweep_a_segment_that_is_in_use(idle, client, store, folder_url):
    await archived(store, "s")
    keys, [path] = store.keys.of("s"), segments_in(folder_url)
    *_, first, second, name = path.split("/")
    await store.link.call("ZADD", keys.partition.sweeping, 0, f"{first}{second} {name} s")
    await sweep(store)
    await until(lambda: is_swept(store, keys))
    assert segments_in(folder_url) == [path]


async def is_swept(store, keys):
    return not await store.link.call("EXISTS", keys.partition.sweeping)


async def test_a_prompt_that_is_resent_after_the_archiving_does_not_run_again(idle, client, store):
    await outcome(client, "parrot", "second", session="s")
    await archived(store, "s")
    await inbox.accept(store, "s", Prompt(run=idle.run, agent="parrot", blocks=(Text("hello"),)), Limits())
    assert [each.queued for each in await client.sessions()] == [0]
    assert len(await logged(client, "s", "run_started")) == 2


async def test_a_file_that_lands_after_its_sessions_delete_is_removed(
    serve, client, store, parrot, folder_url, around_put
):
    await serve(parrot, archive=folder_url)
    landed = asyncio.Event()

    async def note():
        landed.set()

    around_put(before=lambda: client.delete("s"), after=note)
    await client.send(parrot, ["look", picture()], session="s")
    await landed.wait()
    await until(lambda: sweep_and_look(store, folder_url))


async def sweep_and_look(store, url):
    await sweep(store)
    return files_in(url) == []


async def test_a_reader_goes_on_when_the_log_leaves_under_it(idle, real_url, namespace, client, store):
    for _ in range(2):
        await outcome(client, "parrot", "x" * 300_000, session="s")
    before = await client.events("s")
    async with Client(real_url, namespace=namespace) as reader:
        commits = (await reader._connection.session("s")).commits(0, follow=False)
        events = await anext(commits)
        await archived(store, "s")
        assert events + [each async for commit in commits for each in commit] == before
