"""The private server's archive goes with its project, and a stray variable leads no test to a real one."""

import shutil
import sys

import pytest

from tests.support.archive import archived, segments_in
from tests.support.models import echo
from tests.support.s3 import objects
from tests.support.servers import need_real_server
from tests.support.waiting import WAIT_SECONDS, outcome
from tests.wakeline.kept_results import PAGE, SMALL, kept_name, reader
from wakeline import Agent, StorageError, local
from wakeline.dev import private_archive

parrot = Agent("parrot", model=echo())


@pytest.fixture
async def project(tmp_path, monkeypatch):
    """It has the archived session "s"."""
    need_real_server()
    (folder := tmp_path / "my project %41").mkdir()
    monkeypatch.chdir(folder)
    async with local(parrot, archive=private_archive.default_url()) as client:
        await outcome(client, parrot, "hello", session="s")
        await archived(await client._store(), "s")
    return folder


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
async def test_a_moved_or_copied_project_uses_its_own_archive(project, carry, tmp_path, monkeypatch):
    monkeypatch.chdir(carry(project, tmp_path / "other"))

    async with local(parrot) as client:
        assert (await client.transcript("s"))[0].text == "hello"
        await client.delete("s")

    assert segments_in(private_archive.default_url()) == []
    assert len([*project.rglob("*.zst")]) == (carry is shutil.copytree)


async def test_a_removed_archive_costs_only_the_sessions_in_it(project, caplog):
    shutil.rmtree(private_archive.FOLDER)

    async with local(parrot) as client:
        with pytest.raises(StorageError, match="missing"):
            await client.transcript("s")
        await outcome(client, parrot, "new", session="t")
        await archived(await client._store(), "t")
    assert "was removed" in caplog.text


def test_without_the_extra_there_is_no_folder(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    assert private_archive.default_url() is None


async def test_a_store_in_memory_archives_if_it_is_asked_to(folder_url, namespace):
    async with local(reader, "memory://", namespace=namespace, archive=folder_url, limits=SMALL) as client:
        name = await kept_name(client)
        await archived(await client._store(), "s")
        assert await client.file("s", name) == PAGE.encode()
        assert (await outcome(client, reader, "again", session="s")).text == "Got again"
        await client.delete("s")
    assert len(objects(folder_url)) == 1


def test_the_fixture_archives_only_if_it_is_asked_to(wakeline, url, namespace, folder_url, monkeypatch):
    monkeypatch.setenv("WAKELINE_ARCHIVE", folder_url)
    wakeline(reader, url, namespace=namespace)
    assert objects(folder_url) == {}

    client = wakeline(reader, archive=folder_url, limits=SMALL)
    client.send(reader, "fetch", session="s").result(WAIT_SECONDS)
    [[kept]] = [each.kept for each in client.events("s") if each.type == "tool_executed"]
    assert client.file("s", kept.name) == PAGE.encode()
