import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import redis

from tests.support.servers import RedisServer, need_real_server
from wakeline.dev.private_server import find_server, install_line, private_server, running_url
from wakeline.kernel.types.errors import SetupError

USER = """
import sys, pathlib, redis
from wakeline.dev.private_server import private_server
with private_server(pathlib.Path(sys.argv[1])) as url:
    try:
        print(url, flush=True)
        sys.stdin.read()
    except KeyboardInterrupt:
        redis.from_url(url).set("drained", "yes")
"""


@pytest.fixture
def folder(tmp_path):
    need_real_server()
    return tmp_path / ".wakeline"


def ask(url, *command):
    with redis.from_url(url, decode_responses=True) as client:
        return client.execute_command(*command)


def server_pid(url):
    return ask(url, "INFO")["process_id"]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@contextmanager
def other_user(folder):
    command = [sys.executable, "-c", USER, folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, start_new_session=True) as process:
        yield process, process.stdout.readline().strip()


def only_server(tmp_path, monkeypatch, script, name="redis-server"):
    binary = tmp_path / name
    binary.write_text(f"#!/bin/sh\n{script}\n")
    binary.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    return binary


def test_it_is_durable_and_private(folder):
    with private_server(folder) as url, redis.from_url(url, decode_responses=True) as client:
        wanted = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction", "port": "0"}
        assert client.config_get(*wanted) == wanted
        assert stat.S_IMODE(Path(url.removeprefix("unix://")).stat().st_mode) == 0o600
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert (folder / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize("name", ["plain", "with space 100% #?'\"é", "long" * 50])
def test_data_outlasts_the_server(folder, name):
    folder = folder / name
    assert running_url(folder) is None
    with private_server(folder) as url:
        assert running_url(folder) == url
        ask(url, "SET", "kept", "yes")
    assert running_url(folder) is None
    with private_server(folder) as url:
        assert ask(url, "GET", "kept") == "yes"


def test_it_runs_until_the_last_user_leaves(folder):
    with other_user(folder) as (first, first_url), private_server(folder) as url:
        assert url == first_url
        pid = server_pid(url)
        first.stdin.close()
        assert first.wait() == 0
        assert server_pid(url) == pid
    assert running_url(folder) is None


def test_users_who_come_and_go_at_once_never_lose_their_server(folder):
    def count(_):
        with private_server(folder) as url:
            return ask(url, "INCR", "visits")

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(count, range(24))) == list(range(1, 25))
    assert running_url(folder) is None


@pytest.mark.parametrize("delete_folder", [False, True])
def test_it_stops_after_its_user_is_killed(folder, delete_folder):
    with other_user(folder) as (user, url):
        pid = server_pid(url)
        if delete_folder:
            shutil.rmtree(folder)
        user.kill()
    wait_until(lambda: is_gone(pid))
    assert running_url(folder) is None


def test_ctrl_c_leaves_time_to_drain(folder):
    with other_user(folder) as (user, _):
        os.killpg(user.pid, signal.SIGINT)
        assert user.wait() == 0
    with private_server(folder) as url:
        assert ask(url, "GET", "drained") == "yes"


def test_a_crashed_server_comes_back_at_the_same_url(folder):
    with private_server(folder) as url:
        ask(url, "SET", "kept", "yes")
        os.kill(server_pid(url), signal.SIGKILL)
        wait_until(lambda: running_url(folder) is None)
        with private_server(folder) as again:
            assert again == url
        assert ask(url, "GET", "kept") == "yes"
    assert running_url(folder) is None


def test_damaged_data_is_reported_with_the_log(folder):
    with private_server(folder) as url:
        ask(url, "SET", "kept", "yes")
    next(folder.glob("appendonlydir/*.incr.aof")).write_text("not a command\r\n")
    with pytest.raises(SetupError, match=r"(?s)did not start.*Bad file format"), private_server(folder):
        pass


def test_a_file_in_the_folders_place(folder):
    folder.write_text("")
    with pytest.raises(SetupError, match="cannot use"), private_server(folder):
        pass


def test_no_binary(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_server() is None
    with pytest.raises(SetupError, match=install_line()), private_server(tmp_path / "data"):
        pass
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("script", "message"),
    [("echo Redis server v=6.2.14 sha=0", r"6\.2\.14.*7\.0 or newer"), ("echo no libssl >&2", "no libssl")],
)
def test_a_binary_that_will_not_do(tmp_path, monkeypatch, script, message):
    only_server(tmp_path, monkeypatch, script)
    with pytest.raises(SetupError, match=message), private_server(tmp_path / "data"):
        pass


def test_valkey_is_found(tmp_path, monkeypatch):
    binary = only_server(tmp_path, monkeypatch, "", name="valkey-server")
    assert find_server() == binary


def test_the_tests_own_server_restarts_with_its_port_and_data():
    with RedisServer("--appendonly", "yes", "--appendfsync", "always") as server:
        url = server.url
        ask(url, "SET", "kept", "yes")
        server.kill()
        server.start()
        assert ask(url, "GET", "kept") == "yes"
        server.stop()
        assert server.process.returncode == 0
    assert not server.folder.exists()
