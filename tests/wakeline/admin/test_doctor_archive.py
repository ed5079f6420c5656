import shutil

import pytest

from tests.support.archive import archive_now, archived
from tests.support.s3 import objects
from tests.support.servers import free_port
from tests.wakeline.cli import running
from wakeline.admin.doctor import archive_checks, forecast
from wakeline.store.archive import location
from wakeline.store.connection.bucket import ArchiveAway, Bucket

cli = running.cli


@pytest.fixture
def doctor(cli, monkeypatch):
    async def run(url="", check="archive"):
        monkeypatch.setenv("WAKELINE_ARCHIVE", url)
        rows = (await cli("doctor", "--json")).rows
        return "\n".join(f"{row['status']}: {row['message']}" for row in rows if row["check"] == check)

    return run


async def test_no_archive_is_no_failure_and_a_wrong_url_is(doctor, folder_url, monkeypatch):
    assert (await doctor()).startswith("ok: None is set")
    assert (await doctor("ftp://host")).startswith("broken: The archive's URL must")
    assert "cannot be made" in await doctor("file:///dev/null/archive")
    assert (await doctor(folder_url + "/new")).startswith("ok")
    monkeypatch.setattr(archive_checks, "has_extra", lambda: False)
    assert "wakeline[archive]" in await doctor(folder_url)


async def test_a_new_url_is_tried_and_nothing_is_left(doctor, raw, namespace, archive_url, tmp_path):
    assert (await doctor(archive_url)).startswith(f"ok: {archive_url} can be used")

    assert (objects(archive_url), await raw.keys(f"{namespace}:*"), list(tmp_path.glob("archive/*"))) == (
        {},
        [],
        [],
    )


async def test_the_recorded_archive_is_tried(doctor, store, s3_url, s3_server, monkeypatch):
    assert "broken" in await doctor("s3://no-such-bucket")
    await location.attach(store, s3_url)
    before = objects(s3_url)

    assert (await doctor()).startswith(f"ok: {s3_url}/{store.bucket.folder} ")
    assert f"broken: WAKELINE_ARCHIVE is {s3_url}/other, but" in await doctor(s3_url + "/other")
    for name, value in s3_server.keys("reader").items():
        monkeypatch.setenv(name, value)
    assert (await doctor()).endswith("their rights. It was asked to write.")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr("wakeline.store.connection.objects._RETRIES", {"max_retries": 0})
    away = await doctor()
    assert away.startswith(f"broken: The archive at {s3_url} cannot be used") and "asked" not in away
    assert objects(s3_url) == before


@pytest.mark.parametrize(("right", "method"), [("read", "check"), ("list", "paths"), ("delete", "delete")])
async def test_a_refused_right_is_named(doctor, store, folder_url, monkeypatch, right, method):
    await location.attach(store, folder_url)

    def refuse(*_):
        raise ArchiveAway("It answers 403.", is_refused=True)

    monkeypatch.setattr(Bucket, method, refuse)
    assert await doctor() == f"broken: It answers 403. It was asked to {right}."
    assert len(objects(folder_url)) == 1 + (right == "delete")


async def test_backlogs_are_warned_of(doctor, store, raw, folder_url):
    await location.attach(store, folder_url)
    await archive_now(store)
    assert "warning" not in await doctor()
    partition, now_ms = store.keys.partitions[0], store.clock.now_ms()
    await raw.zadd(partition.sweeping, {"life all deleted": 0, "life file uploading": now_ms + 600_000})
    await raw.zadd(partition.resting, {"old": now_ms - 2 * 86_400_000, "new": now_ms})

    assert (await doctor()).splitlines()[1:] == [
        "warning: 1 delete still to reach the archive.",
        "warning: 1 idle session overdue for archiving.",
    ]


async def test_the_forecast_counts_on_the_archive_and_does_not_read_it(
    doctor, client, store, raw, namespace, folder_url
):
    await client.create("s", history=[{"role": "user", "content": "x" * 50_000}] * 20)
    assert "runs out" in forecast.judge(await forecast._sampled(store, False), 100 << 20).message
    await location.attach(store, folder_url)
    assert (
        "lasts for over 10 years" in forecast.judge(await forecast._sampled(store, False), 100 << 20).message
    )
    assert "WAKELINE_ARCHIVE" in forecast.judge(await forecast._sampled(store, False), 1 << 20).advice

    await archived(store, "s")
    shutil.rmtree(folder_url.removeprefix("file://"))
    await raw.delete(store.keys.of("s").partition.view("sessions"))
    assert (await doctor(check="forecast")).startswith(("ok: Sessions take 0 KiB", "ok: Sessions take 1 KiB"))
