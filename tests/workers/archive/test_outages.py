"""A store that is away holds up only what needs it, and a damaged object fails only its session."""

import shutil

import pytest
import zstandard

from tests.support.archive import archive_now, archived, files_in, is_in_redis, picture, segments_in
from tests.support.models import calling
from tests.support.s3 import delete_object, overwrite_object, read_object
from tests.support.waiting import WAIT_SECONDS, entries, logged, metric, outcome, until
from wakeline import Agent, Limits, ResultTimeout, StorageError, ToolUse, Unavailable, tool
from wakeline.projections.rebuilding import rebuild
from wakeline.store.archive import segments
from wakeline.store.connection import bucket
from wakeline.store.connection.objects import Folder, Objects
from wakeline.store.shared import views


@pytest.fixture
async def one_archived(serve, client, store, parrot, s3_proxy, s3_url):
    """A worker with one slot, and the archived session "cold"."""
    worker = await serve(parrot, archive=s3_url, concurrency=1)
    await outcome(client, parrot, "hello", session="cold", key="k")
    await archived(store, "cold")
    return worker


async def why_it_waits(run):
    with pytest.raises(ResultTimeout) as waiting:
        await run.result(0.05)
    return "archive" in str(waiting.value) and str(waiting.value)


async def test_live_sessions_go_on_and_an_archived_one_waits(one_archived, client, store, s3_proxy, s3_url):
    s3_proxy.go_down()
    waiting = await client.send("parrot", "again", session="cold")
    assert f"The archive at {s3_url} cannot be used" in await until(lambda: why_it_waits(waiting))
    assert metric(one_archived, "archive_away") == 1
    assert (await outcome(client, "parrot", ["look", picture()], session="live")).text == "look"
    assert (await client.transcript("live"))[0].blocks[1] == picture()
    assert [each.status for each in await client.sessions()] == ["queued", "succeeded"]
    for needs_it in (client.transcript("cold"), archive_now(store)):
        with pytest.raises(Unavailable, match="The archive at"):
            await needs_it
    assert await is_in_redis(store, "live")

    s3_proxy.is_down = False
    assert (await waiting.result(WAIT_SECONDS)).text == "again"
    assert await logged(client, "cold", "run_taken_over", "run_failed") == []
    assert metric(one_archived, "archive_away") == 0


async def test_a_store_that_hangs_holds_up_one_call_only(one_archived, client, s3_proxy, monkeypatch):
    monkeypatch.setattr(bucket, "_TIMEOUT_SECONDS", 0.3)
    with s3_proxy.holding_replies():
        waiting = await client.send("parrot", "again", session="cold")
        assert "does not answer" in await until(lambda: why_it_waits(waiting))
        assert (await outcome(client, "parrot", ["look", picture()])).status == "succeeded"
    monkeypatch.setattr(bucket, "_TIMEOUT_SECONDS", 10)
    assert (await waiting.result(WAIT_SECONDS)).text == "again"


async def test_entries_for_an_archived_session_do_not_block_the_streams(
    one_archived, raw, namespace, s3_proxy
):
    s3_proxy.go_down()
    prompts, results = f"{namespace}:prompts", f"{namespace}:results"
    await raw.xadd(prompts, {"agent": "parrot", "session": "cold", "text": "hello", "key": "k"})
    await raw.xadd(prompts, {"op": "cancel", "session": "cold", "run": "run_0"})
    await raw.xadd(prompts, {"agent": "parrot", "session": "live", "text": "live"})
    assert sorted(each["status"] for each in await entries(raw, results, 2)) == ["failed", "succeeded"]

    s3_proxy.is_down = False
    assert (await entries(raw, results, 3))[-1]["text"] == "hello"


async def test_a_session_that_has_come_back_needs_the_store_no_more(
    serve, client, store, parrot, s3_proxy, s3_url
):
    await serve(parrot, archive=s3_url, limits=Limits(max_cache_bytes=1))
    await outcome(client, parrot, "hello", session="s")
    await archived(store, "s")
    await outcome(client, parrot, "back", session="s")
    await until(lambda: store.link.call("EXISTS", store.keys.of("s").checkpoint))
    s3_proxy.go_down()
    assert (await outcome(client, parrot, "on", session="s")).text == "on"


async def test_a_long_result_is_cut_as_ever_while_the_store_is_away(serve, client, s3_proxy, s3_url):
    @tool
    def pay() -> str:
        return "receipt " * 1000

    agent = Agent("payer", model=calling(ToolUse("pay")), tools=[pay])
    await serve(agent, archive=s3_url, limits=Limits(max_tool_result_bytes=1000))
    s3_proxy.go_down()
    assert "bytes are missing.]" in (await outcome(client, agent, "go")).text


async def test_a_folder_that_is_gone_is_an_outage_and_no_damage(
    serve, client, store, parrot, folder_url, tmp_path
):
    await serve(parrot, archive=folder_url)
    await outcome(client, parrot, "hello", session="cold")
    await archived(store, "cold")
    await outcome(client, parrot, "hello", session="live")
    (tmp_path / "archive").rename(tmp_path / "unmounted")

    waiting = await client.send(parrot, "again", session="cold")
    assert "any mount" in await until(lambda: why_it_waits(waiting))
    with pytest.raises(Unavailable):
        await archive_now(store)
    assert await is_in_redis(store, "live")
    shutil.rmtree(tmp_path / "archive", ignore_errors=True)
    (tmp_path / "unmounted").rename(tmp_path / "archive")
    assert (await waiting.result(WAIT_SECONDS)).text == "again"


def altered(content):
    if content.startswith(zstandard.FRAME_HEADER):
        return zstandard.compress(zstandard.decompress(content).replace(b"look", b"lock"))
    return content[::-1]


@pytest.mark.parametrize("find", [segments_in, files_in])
@pytest.mark.parametrize("fault", ["missing", "altered"])
async def test_a_damaged_object_fails_its_session_alone(
    serve, client, store, parrot, archive_url, find, fault
):
    await serve(parrot, archive=archive_url, limits=Limits(max_cache_bytes=1))
    await outcome(client, parrot, ["look", picture()], session="hit")
    await archived(store, "hit")
    [path] = find(archive_url)
    await outcome(client, parrot, ["look", picture()], session="other")
    await archived(store, "other")
    content = read_object(archive_url, path)
    if fault == "missing":
        delete_object(archive_url, path)
    else:
        overwrite_object(archive_url, path, altered(content))

    with pytest.raises(StorageError, match=fault):
        await client.transcript("hit")
    failure = (await outcome(client, parrot, "more", session="hit")).failure
    assert (failure.kind, fault in failure.message) == ("storage", True)
    assert (await outcome(client, parrot, "more", session="other")).text == "more"
    overwrite_object(archive_url, path, content)
    assert (await outcome(client, parrot, "mended", session="hit")).text == "mended"


async def test_a_damaged_log_stays_in_redis(serve, client, store, parrot, folder_url):
    await serve(parrot, archive=folder_url)
    for session in ("hit", "other"):
        await outcome(client, parrot, "hello", session=session)
    log = store.keys.of("hit").log
    await store.link.call("XDEL", log, (await store.link.call("XRANGE", log, "-", "+"))[0][0])
    tally = await archive_now(store)
    assert (tally.sessions, tally.damaged, await is_in_redis(store, "hit")) == (1, 1, True)


async def test_an_object_that_is_refused_is_no_outage(serve, client, store, parrot, folder_url, monkeypatch):
    await serve(parrot, archive=folder_url)
    await outcome(client, parrot, "hello", session="hit")
    await archived(store, "hit")
    for session in ("hit", "other"):
        await outcome(client, parrot, "more", session=session)
    [refused], real = segments_in(folder_url), Objects.get

    async def get(objects, path):
        if path == refused:
            raise OSError("status code: 403 Forbidden: <Code>InvalidObjectState</Code>")
        return await real(objects, path)

    monkeypatch.setattr(Objects, "get", get)
    monkeypatch.setattr(segments, "_chains", {})
    await archived(store, "other")
    with pytest.raises(StorageError, match="refused"):
        await client.transcript("hit")


@pytest.mark.parametrize("call", ["get", "delete"])
async def test_a_refused_object_never_stops_calls_beside_it(tmp_path, monkeypatch, call):
    folder, real, faults = bucket.Bucket(tmp_path.as_uri(), "n", is_patient=False), Folder.has, []
    await folder.create(b"{}")

    async def refuse(objects, path):
        raise OSError("status code: 403 Forbidden")

    async def has(objects, path):
        faults.append(folder.fault)
        return await real(objects, path)

    monkeypatch.setattr(Objects, call, refuse)
    monkeypatch.setattr(Folder, "has", has)
    if call == "get":
        assert await folder.get("held") is None
    else:
        with pytest.raises(bucket.ArchiveAway, match="403"):
            await folder.delete(["held"])
    await folder.put({"other": b"x"})
    assert set(faults) == {None}


@pytest.mark.parametrize("call", ["get", "put"])
async def test_a_disk_that_comes_back_during_a_call_loses_nothing(tmp_path, monkeypatch, call):
    folder, real = bucket.Bucket(tmp_path.as_uri(), "n"), getattr(Objects, call)
    await folder.create(b"{}")
    await folder.put({"kept": b"x"})
    aside = (tmp_path / "n").rename(tmp_path / "aside")

    async def then_mount(objects, what):
        result = await real(objects, what)
        if aside.exists():
            shutil.rmtree(tmp_path / "n", ignore_errors=True)
            aside.rename(tmp_path / "n")
        return result

    monkeypatch.setattr(Objects, call, then_mount)
    if call == "get":
        assert await folder.get("kept") == b"x"
    else:
        with pytest.raises(bucket.ArchiveAway, match="mount"):
            await folder.put({"new": b"y"})


async def test_a_rebuild_drops_nothing_while_the_store_is_away(one_archived, client, store, s3_proxy):
    listed = await client.sessions()
    s3_proxy.go_down()
    with pytest.raises(Unavailable, match=r"it cannot be reached\.$"):
        await anext(rebuild(store))
    assert await client.sessions() == listed


async def test_a_rebuild_that_loses_the_store_half_way_says_so(one_archived, store, s3_proxy, monkeypatch):
    real = views.drop_rows

    async def drop_rows(*arguments):
        s3_proxy.go_down()
        await real(*arguments)

    monkeypatch.setattr(views, "drop_rows", drop_rows)
    with pytest.raises(Unavailable, match="rebuild them again"):
        await anext(rebuild(store))


async def test_a_workers_session_does_not_wait_for_a_probe(s3_proxy, s3_url):
    impatient = bucket.Bucket(s3_url, "folder", is_patient=False)
    await impatient.create(b"{}")
    s3_proxy.go_down()
    with pytest.raises(Unavailable):
        await impatient.check()
    s3_proxy.is_down = False
    with pytest.raises(Unavailable):
        await impatient.ready()
    await until(lambda: impatient.fault is None)
