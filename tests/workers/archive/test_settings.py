"""A wrong URL or right is named when a worker starts, and no secret is stored or shown."""

import asyncio
import shutil

import pytest

from tests.support.archive import archived
from tests.support.models import echo
from tests.support.s3 import objects
from tests.support.servers import need_real_server
from tests.support.waiting import outcome
from wakeline import Agent, SetupError, Worker
from wakeline.store.connection import bucket


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ("/var/archive", "must start with"),
        ("https://key:hunter2@host/bucket", "must start with"),
        (7, "must start with"),
        ("s3://key:hunter2@bucket/path", "AWS_ACCESS_KEY_ID"),
        ("az://container?sig=hunter2", "only a bucket and a path"),
        ("s3://", "needs a bucket"),
        ("file://archive", "whole path"),
        ("file:///", "whole path"),
    ],
)
def test_a_malformed_url_is_refused_and_not_quoted(parrot, given, named):
    with pytest.raises(SetupError, match=named) as refused:
        Worker(parrot, "memory://", archive=given)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("given", [-1, None, "1d", True, float("nan")])
def test_archive_after_must_be_a_duration(given):
    with pytest.raises(SetupError, match="`archive_after` is"):
        Agent("a", model=echo(), archive_after=given)


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "hunter2", "AWS_SESSION_TOKEN": "hunter2"}, "403 Forbidden"),
        (
            {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "made-up-secret-of-reader"},
            "AccessDenied",
        ),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:1"}, "AWS_ENDPOINT_URL must start with"),
        ({"AWS_ACCESS_KEY_ID": "hunter2\n"}, "AWS_ACCESS_KEY_ID starts or ends"),
        ({"AWS_ALLOW_HTTP": "false"}, "AWS_ALLOW_HTTP=true"),
    ],
)
@pytest.mark.parametrize("is_recorded", [False, True])
async def test_a_wrong_right_stops_a_start(
    serve, store, parrot, s3_url, monkeypatch, variables, named, is_recorded
):
    if is_recorded:
        await serve(parrot, archive=s3_url)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=named) as refused:
        await serve(parrot, archive=None if is_recorded else s3_url)
    assert "hunter2" not in str(refused.value)
    assert await store.link.call("EXISTS", store.keys.archive) == is_recorded


async def test_a_wrong_bucket_or_folder_stops_a_start(serve, parrot, s3_url, tmp_path):
    with pytest.raises(SetupError, match="s3://no-such-bucket/path cannot be used: it answers 40"):
        await serve(parrot, archive="s3://no-such-bucket/path")
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="Not a directory"):
        await serve(parrot, archive=(tmp_path / "file" / "archive").as_uri())


async def test_only_a_recorded_archive_may_be_away_at_the_start(
    serve, client, parrot, s3_proxy, s3_url, caplog
):
    s3_proxy.go_down()
    with pytest.raises(SetupError, match="cannot be used"):
        await serve(parrot, archive=s3_url)
    s3_proxy.is_down = False
    await serve(Agent("other", model=echo()), archive=s3_url)
    s3_proxy.go_down()

    await serve(parrot, archive=s3_url)
    assert "waits until it is back" in caplog.text
    assert (await outcome(client, parrot, "hello")).text == "hello"


async def test_a_missing_extra_is_named(serve, parrot, folder_url, monkeypatch):
    monkeypatch.setattr(bucket, "has_extra", lambda: False)
    with pytest.raises(SetupError, match=r"wakeline\[archive\]"):
        await serve(parrot, archive=folder_url)


async def test_workers_that_start_together_agree_on_one_folder(serve, parrot, tmp_path, monkeypatch):
    need_real_server()  # A store in memory ignores the variable.
    url = (tmp_path / "new folder" / "äö%41").as_uri()
    monkeypatch.setenv("WAKELINE_ARCHIVE", f" {url}/ ")
    await asyncio.gather(*(serve(parrot) for _ in range(3)))
    assert [each.name for each in (tmp_path / "new folder" / "äö%41").rglob("*.*")] == ["namespace.json"]


async def test_an_archive_may_be_moved_but_not_copied(url, namespace, client, store, parrot, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    async with Worker(parrot, url, namespace=namespace, archive=first.as_uri()):
        await outcome(client, parrot, "hello", session="s")
        await archived(store, "s")
    moved = Worker(parrot, url, namespace=namespace, archive=second.as_uri())
    for step in (lambda: None, lambda: shutil.copytree(first, second)):
        step()
        with pytest.raises(SetupError, match=f"is at {first.as_uri()}, not"):
            await moved.__aenter__()

    shutil.rmtree(first)
    async with moved:
        await outcome(client, parrot, "again", session="s")
    assert len(await client.transcript("s")) == 4
    assert len(objects(second.as_uri())) == 2
