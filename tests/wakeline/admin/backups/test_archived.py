"""Exports and imports of namespaces that have an archive."""

import asyncio
import base64
import hashlib
import shutil
from pathlib import Path

import msgspec
import pytest

from tests.support.archive import archive_now, archived, files_in, is_in_redis, picture, segments_in
from tests.support.s3 import delete_object, objects, overwrite_object, read_object
from tests.support.servers import RedisServer
from tests.support.waiting import outcome
from tests.wakeline.admin.backups import attic
from tests.wakeline.admin.backups.attic import LONG, boss, everything, lines_of
from wakeline import Client
from wakeline.admin.backups.line_checks import with_check
from wakeline.kernel.log.commands import ToolReport
from wakeline.kernel.log.stored_files import name_of
from wakeline.kernel.types.messages import StoredFile
from wakeline.store.archive import location, segments
from wakeline.store.backups import snapshots
from wakeline.store.keys import Keys


async def export(cli, *flags):
    ran = await cli("export", "-", *flags)
    assert ran.code == 0, ran.err
    return lines_of(ran.out)


async def test_an_export_is_the_same_after_archiving_and_opens_with_no_archive(
    cli, store, url, namespace, folder_url, file, bring_in, target, monkeypatch
):
    monkeypatch.setattr(segments, "BYTES", 1)
    sessions = await attic.fill(url, namespace, folder_url)
    before = await export(cli)
    await archived(store, *sessions)

    assert await export(cli) == before
    assert [each.get("parent") for each in before if each["type"] == "session"] == [
        None,
        "family",
        *[None] * 3,
    ]
    assert sum(each["type"] == "key" for each in before) == 2
    assert [
        (each["session"], base64.b64decode(each["data"])) for each in before if each["type"] == "file"
    ] == [
        ("fork", LONG.encode()),
        ("long", LONG.encode()),
        ("seen", picture().data),
    ]

    async with attic.working(url, namespace), Client(url, namespace=namespace) as client:
        await outcome(client, boss, "partly archived", session="family")
    partly, source = await export(cli), await everything(url, namespace)
    await archived(store, "family")
    assert await export(cli) == partly

    await cli("export", file)
    shutil.rmtree(folder_url.removeprefix("file://"))
    assert (await bring_in(file, "--partitions", 3))["imported"] == 5
    assert await everything(url, target) == source
    assert await export(cli, "--namespace", target) == partly
    assert (await cli("verify", "--namespace", target)).code == 0


async def test_archiving_in_the_middle_of_an_export_changes_nothing(
    cli, store, url, namespace, folder_url, monkeypatch
):
    await attic.fill(url, namespace, folder_url)
    before, real, loop = (
        await export(cli, "--prefix", "family"),
        snapshots.commits,
        asyncio.get_running_loop(),
    )

    async def overtaken(*arguments):
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(archived(store, "family"), loop))
        async for each in real(*arguments):
            yield each

    monkeypatch.setattr(snapshots, "commits", overtaken)
    assert await export(cli, "--prefix", "family") == before


async def test_the_key_of_a_run_that_was_open_is_found_in_the_archive(store, url, folder_url):
    await attic.put_away(store, folder_url, url)

    notes = [each async for each in snapshots.notes(store, store.keys.of("family"), 3, (), 0)]

    assert [type(each).__name__ for each in notes] == ["Keyed"]


async def test_a_damaged_object_costs_one_session_and_an_absent_archive_all(
    cli, store, url, folder_url, file
):
    await attic.put_away(store, folder_url, url)
    folder = (
        store.bucket.folder
        + "/"
        + segments.folder_of(
            (await store.link.call("HGET", store.keys.of("long").head, "archive")).split()[0].decode()
        )
    )
    delete_object(folder_url, folder + name_of(LONG.encode()))
    [image] = [each for each in files_in(folder_url) if each.endswith(name_of(picture().data))]
    overwrite_object(folder_url, image, b"other")

    ran, checked = await cli("export", "-"), await cli("verify", "--json")
    assert (ran.code, checked.code) == (1, 1)
    assert [each["session"] for each in ran.rows if each["type"] == "left_out"] == ["long", "seen"]
    assert ran.rows[-1]["sessions"] == 3
    assert [(each["session"], "missing" in each["message"]) for each in checked.rows[:-1]] == [
        ("long", True),
        ("seen", False),
    ]

    [segment] = [each for each in segments_in(folder_url) if each.startswith(folder)]
    overwrite_object(folder_url, segment, read_object(folder_url, segment) + b" ")
    assert "has been altered" in (await cli("export", "-", "--prefix", "long")).err
    assert "has been altered" in (await cli("verify", "long", "--json")).rows[0]["message"]

    root = Path(folder_url.removeprefix("file://"))
    root.rename(root.with_name("unmounted"))
    for ran in (await cli("export", file), await cli("verify")):
        assert ran.code and "any mount" in ran.err
        assert "is damaged" not in ran.out + ran.err
    assert not file.exists()


async def test_the_file_of_a_pending_report_is_exported_and_verified(cli, client, store, raw):
    await client.create("s")
    keys, kept = store.keys.of("s"), StoredFile(name_of(b"whole"), 5, "text/plain")
    report = ToolReport(run="r", call="c", tool="t", outcome="ok", content=(), kept=(kept,))
    await raw.xadd(keys.signals, {"signal": msgspec.json.encode(report)})
    assert kept.name[:12] in (await cli("verify", "--json")).rows[0]["message"]

    await raw.hset(keys.files, kept.name, "whole")
    assert (await cli("verify")).code == 0
    assert [each["name"] for each in await export(cli) if each["type"] == "file"] == [kept.name]


@pytest.mark.parametrize(
    ("is_left_out", "words"), [(True, "lacks its file"), (False, "does not match its name")]
)
async def test_the_reader_checks_files(cli, url, namespace, folder_url, bring_in, is_left_out, words):
    await attic.fill(url, namespace, folder_url)
    lines = (await cli("export", "-", "--prefix", "seen")).rows
    for each in lines:
        del each["check"]
    at = [each["type"] for each in lines].index("session")
    lines[-2:-1] = [] if is_left_out else [lines[-2] | {"data": "b3RoZXI="}]
    parts = [msgspec.json.encode(each) for each in lines[at + 1 : -1]]
    lines[at] |= {"lines": len(parts), "digest": hashlib.sha256(b"".join(parts)).hexdigest()[:16]}

    done = await bring_in("-", stdin=b"".join(with_check(msgspec.json.encode(each)) for each in lines))

    assert (done["imported"], done["refused"]) == (0, 1)
    assert words in done["told"][0]["message"]


async def test_export_deletes_archived_sessions_with_their_objects(cli, client, store, url, folder_url, file):
    await attic.put_away(store, folder_url, url)

    assert (await cli("export", file, "--older-than", "0s", "--delete")).code == 0

    assert await client.sessions() == []
    assert list(objects(folder_url)) == [f"{store.bucket.folder}/namespace.json"]


async def test_imported_sessions_rest_from_their_last_change(
    cli, store, url, raw, namespace, folder_url, file, bring_in, target
):
    await attic.fill(url, target, folder_url)
    await cli("export", file, "--namespace", target)
    await location.attach(store, folder_url)
    await archive_now(store)

    await bring_in(file, to=namespace)

    keys = store.keys.of("seen")
    updated = (await snapshots.summary(store, keys)).updated
    assert await raw.zscore(keys.partition.resting, "seen") == round(updated.timestamp() * 1000)
    assert await is_in_redis(store, "seen")
    assert await raw.keys(f"{namespace}:*files:*") == []
    assert (await archive_now(store)).sessions == 5


async def test_a_delete_removes_imported_and_staged_files(client, raw, namespace):
    await client.create("s")
    keys = Keys(namespace, 16).of("s")
    for kind in (b"files", b"staged-files", b"staged-outbox"):
        await raw.hset(keys.partition.key(kind, "s"), "name", "data")

    await client.delete("s")

    assert await raw.keys(f"{namespace}:*:s") == [keys.head.decode()]


async def test_an_export_larger_than_redis_comes_in_with_no_worker(
    cli, client, file, bring_in, folder_url, target
):
    history = [{"role": "user", "content": "x" * 50_000}] * 4
    await asyncio.gather(*(client.create(f"s{number}", history=history) for number in range(50)))
    await cli("export", file)
    await asyncio.sleep(1)  # No session is archived in its first second.

    with RedisServer("--maxmemory", "6mb") as small:
        done = await bring_in(file, "--url", small.url, "--archive", folder_url)

        assert (done["imported"], done["problems"]) == (50, 0)
        assert len(segments_in(folder_url)) > 25
        assert (await cli("verify", "--url", small.url, "--namespace", target)).code == 0
