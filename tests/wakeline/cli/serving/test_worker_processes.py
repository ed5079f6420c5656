import os
import signal

import pytest

from tests.support.waiting import logged, outcome, until
from tests.wakeline.cli.launching import launched, refusal

SERVING = r'"pid":(\d+),"message":"Worker \w+ serves'


@pytest.fixture
def workers(tmp_path, real_url, namespace):
    def start(*flags):
        where = ["--url", real_url, "--namespace", namespace]
        return launched(tmp_path, "worker", "app", "--processes", 2, "--log-format", "json", *where, *flags)

    return start


async def test_metrics_stay_right_while_children_come_and_go(workers, client, tmp_path):
    async with workers("--metrics-port", 0, "--lease", 600) as command:

        async def reads(name, expected):
            value, _ = await command.metrics()
            return value(name) == expected

        for _ in range(4):
            await outcome(client, "shop", "hello")
        await client.send("shop", "wait")
        await client.send("nobody", "hello")
        await command.says("Working on wait")
        await until(lambda: reads("backlog_sessions", 1))
        await until(lambda: reads("sessions_held", 1))
        assert await reads("runs_total", 4)

        for pid in await command.says(SERVING, 2):
            os.kill(int(pid), signal.SIGKILL)
        assert await reads("runs_total", 4)
        await command.says(SERVING, 4)
        await outcome(client, "shop", "hello")
        await until(lambda: reads("sessions_held", 0))
        value, page = await command.metrics()
    assert value("runs_total") == value("tool_seconds_count") == value("tool_seconds_bucket", le="+Inf") == 5
    assert value("backlog_sessions") <= 1
    assert "_created" not in page
    assert {path.name for path in tmp_path.iterdir()} <= {"app.py", "__pycache__"}


async def test_children_die_with_a_killed_parent(workers, client):
    async with workers("--drain", 600) as command:
        await client.send("shop", "block")
        await command.says("Blocking the loop")
        command.signal(signal.SIGKILL)
        assert await command.end() == -signal.SIGKILL


async def test_all_drain_when_every_process_is_signalled(workers, client, tmp_path):
    async with workers() as command:
        await command.says("Ready: 2 processes")
        await client.send("shop", "wait", session="s")
        (busy,) = await command.says(r'"pid":(\d+),"message":"Working on wait')
        command.signal(signal.SIGTERM)
        await command.says("Draining")
        os.kill(int(busy), signal.SIGTERM)
        (tmp_path / "go").touch()
        assert await command.end() == 0
    assert [event.outcome for event in await logged(client, "s", "tool_executed")] == ["ok"]


async def test_a_replacement_that_does_not_start_is_tried_again_more_slowly(workers, tmp_path):
    async with workers() as command:
        await command.says("Ready: 2 processes")
        (tmp_path / "broken").touch()
        os.kill(int((await command.says(SERVING))[0]), signal.SIGKILL)
        waits = await command.says(r"Another starts in ([\d.]+) s", 3)
        (tmp_path / "broken").unlink()
        await command.says(SERVING, 3)
    assert waits[:3] == ["0.1", "0.2", "0.4"]
    assert command.output.count("a bad deploy") == 1


async def test_a_start_that_fails_is_told_once(tmp_path):
    (tmp_path / "broken").touch()
    assert "RuntimeError: a bad deploy" in await refusal(tmp_path, "worker", "app.py", "--processes", 3)


async def test_a_wrong_archive_stops_all_processes_with_one_line(tmp_path, real_url, namespace):
    flags = ("--url", real_url, "--namespace", namespace, "--processes", 2)
    not_a_folder = (tmp_path / "app.py").as_uri()

    line = await refusal(tmp_path, "worker", "app.py", *flags, "--archive", not_a_folder)

    assert f"The archive at {not_a_folder} cannot be used" in line
