import json
import re
import signal
import socket

import pytest

from tests.support.servers import RedisServer, free_port
from tests.support.waiting import logged, outcome
from tests.wakeline.cli.launching import APP, launched, refusal
from wakeline import SetupError
from wakeline.cli.output.render import details
from wakeline.cli.serving.worker_settings import WorkerSettings


@pytest.fixture
def worker(tmp_path, real_url, namespace):
    def start(*flags, **variables):
        return launched(
            tmp_path, "worker", "app.py", "--url", real_url, *flags, WAKELINE_NAMESPACE=namespace, **variables
        )

    return start


async def test_it_serves_in_its_own_process_with_metrics_and_json_logs(worker, client):
    async with worker("--metrics-port", 0, WAKELINE_LOG_FORMAT="json") as command:
        result = await outcome(client, "shop", "hello", session="s\n1")
        value, page = await command.metrics()
        command.signal(signal.SIGINT)
        assert await command.end() == 0
    assert result.text == str(command.pid)
    assert value("tool_calls_total", tool="work", outcome="ok") == 1
    assert "_created" not in page
    assert "http://127.0.0.1:" in command.output
    (record,) = (each for each in map(json.loads, command.output.splitlines()) if each["logger"] == "shop")
    assert (record["session"], record["run"], record["message"]) == ("s\n1", result.run, "Working on hello")


async def test_text_from_outside_cannot_forge_a_line_or_show_a_password(worker, client):
    async with worker() as command:
        await outcome(client, "shop", "a\nforged\r\x1b[2J\u2028", session="] \n\x9bforged")
        await outcome(client, "shop", "raise")
        await command.says(r"\| forged")
    assert all(re.match(r"\d{4}-|  \| ", line) for line in command.output.splitlines())
    assert not re.search("[\x1b\x9b]|hunter2", command.output)
    assert "redis://user:***@db" in command.output


async def test_sigterm_lets_the_call_in_flight_finish(worker, client, tmp_path):
    async with worker() as command:
        await client.send("shop", "wait", session="s")
        await command.says("Working on wait")
        command.signal(signal.SIGTERM)
        await command.says("Draining")
        (tmp_path / "go").touch()
        assert await command.end() == 0
    assert [event.outcome for event in await logged(client, "s", "tool_executed")] == ["ok"]


async def test_a_hung_thread_does_not_keep_it_alive(worker, client):
    async with worker("--drain", 0, WAKELINE_DRAIN="600") as command:
        await client.send("shop", "wait")
        await command.says("Working on wait")
        command.signal(signal.SIGTERM)
        assert await command.end() == 0


async def test_a_blocked_loop_does_not_keep_it_alive(worker, client, tmp_path):
    shorter = "import wakeline.cli.serving.worker_process as process\nprocess._CLOSING_SECONDS = 0\n"
    (tmp_path / "app.py").write_text(shorter + APP)
    async with worker("--drain", 0) as command:
        await client.send("shop", "block")
        await command.says("Blocking the loop")
        command.signal(signal.SIGTERM)
        assert await command.end() == 0


async def test_a_second_signal_ends_it_at_once(worker, client):
    async with worker("--drain", 600) as command:
        await client.send("shop", "wait")
        await command.says("Working on wait")
        command.signal(signal.SIGTERM)
        await command.says("Draining")
        command.signal(signal.SIGINT)
        assert await command.end() == 130


async def test_a_signal_ends_a_start_that_hangs(worker, tmp_path):
    deps = "import asyncio\nasync def deps():\n    logging.info('Opening')\n    await asyncio.sleep(600)\n"
    (tmp_path / "app.py").write_text(APP + deps)
    async with worker("--drain", 600) as command:
        await command.says("Opening")
        command.signal(signal.SIGTERM)
        assert await command.end() == 0


async def test_it_never_starts_a_server(tmp_path):
    assert "wakeline dev" in await refusal(tmp_path, "worker", "app.py")
    assert not (tmp_path / ".wakeline").exists()


async def test_a_redis_that_is_away_is_named_without_its_password(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    line = await refusal(tmp_path, "worker", "app.py", WAKELINE_URL=f"redis://:hunter2@{address}")
    assert f"{address} is not available" in line
    assert "hunter2" not in line


async def test_a_redis_that_may_evict_is_refused(tmp_path):
    with RedisServer("--maxmemory-policy", "allkeys-lru") as server:
        assert "noeviction" in await refusal(tmp_path, "worker", "app.py", "--url", server.url)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("live = Agent('live', model='anthropic:x')", "ANTHROPIC_API_KEY"),
        ("def deps(): return {}['db']", f"app.py, line {APP.count(chr(10)) + 1}: KeyError: 'db'"),
    ],
)
async def test_a_start_that_fails_is_one_line(tmp_path, real_url, namespace, line, expected):
    (tmp_path / "app.py").write_text(APP + line)
    assert expected in await refusal(tmp_path, "worker", "app", "--url", real_url, "--namespace", namespace)


async def test_a_metrics_port_in_use_is_named(tmp_path, real_url):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = await refusal(tmp_path, "worker", "app.py", "--url", real_url, "--metrics-port", port)
    assert f"{port}: the port is in use" in line


@pytest.mark.parametrize("name", ["PROCESSES", "METRICS_PORT", "LOG_LEVEL", "LOG_FORMAT"])
def test_a_bad_variable_is_named_unless_a_flag_overrides_it(monkeypatch, name):
    monkeypatch.setenv(f"WAKELINE_{name}", "many")
    with pytest.raises(SetupError, match=f"WAKELINE_{name} is 'many'"):
        WorkerSettings(app="app").with_variables()
    flags = WorkerSettings(app="app", processes=2, metrics_port=0, log_level="error", log_format="json")
    assert flags.with_variables() == flags


def test_a_metrics_host_needs_a_port():
    with pytest.raises(SetupError, match="needs --metrics-port"):
        WorkerSettings(app="app", metrics_host="127.0.0.1").with_variables()


@pytest.mark.parametrize("form", ["text", "json"])
async def test_a_failed_calls_event_leads_to_its_traceback(worker, client, form):
    async with worker("--log-format", form) as command:
        await outcome(client, "shop", "raise", session="s")
        await command.says("ValueError")
    [event] = await logged(client, "s", "tool_executed")
    worker_id, _, host = event.worker.partition("@")
    assert host == socket.gethostname() and f"Worker {worker_id} serves" in command.output
    assert f"{event.call} on worker {event.worker}" in details(event)
    records = re.split(r"\n(?!  \| )", command.output)
    [record] = [each for each in records if event.call in each and "Traceback" in each]
    assert "ValueError: redis://user:***@db" in record
    assert json.loads(record)["call"] == event.call if form == "json" else f"call={event.call}]" in record
