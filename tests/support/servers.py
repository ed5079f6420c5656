"""Real Redis servers for tests."""

import contextlib
import functools
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from ops import provide_server
from wakeline.dev.private_server import usable_server
from wakeline.kernel.types.errors import SetupError


def need_real_server():
    """The server's binary. Without one the test is skipped, or fails if CI is set."""
    try:
        return usable_server()
    except SetupError as error:
        reason = f"This test needs a real server. {error}"
    return _go_without(reason)


@functools.cache
def need_server(kind):
    """The same for a kind of server or a program that `ops/provide_server.py` installs."""
    return provide_server.find(kind) or _go_without(f"This test needs {kind}. `make server` installs it.")


def need_program(name):
    """The same for one that comes from the system's packages."""
    return shutil.which(name) or _go_without(f"This test needs {name} on PATH. Debian has a package of it.")


def need_installed(path):
    """The same for a package from npm."""
    return (
        path if path.exists() else _go_without(f"This test needs {path}. With npm, `make test` installs it.")
    )


def _go_without(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def free_port():
    """One below the range that the system hands out, so no connection takes it while its server is down."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(10_000, 32_000)))
            return probe.getsockname()[1]


class RedisServer:
    """A server on a free loopback port: `with RedisServer("--appendonly", "yes") as server: ...`

    It keeps nothing across restarts unless its arguments say so. `close` also removes its folder.
    `config` is the text of a configuration file, which the arguments override.
    """

    def __init__(self, *arguments, binary=None, config=None):
        self._binary = binary or need_real_server()
        self._arguments = [str(argument) for argument in arguments]
        self.folder = Path(tempfile.mkdtemp(prefix="wakeline-test-"))
        self.port = free_port()
        self.process = None
        self._config = []
        if config is not None:
            self._config = [self.folder / "server.conf"]
            self._config[0].write_text(config)

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def start(self, *arguments):
        """Returns once it serves. A later start has the same port and data. `arguments` are for this one."""
        assert self.process is None or self.process.poll() is not None, "the server is running already"
        is_first = self.process is None
        log = self.folder / "server.log"
        for _ in range(5):
            if self._launch(log, arguments):
                return self
            if not is_first or "already in use" not in log.read_text():
                break
            self.port = free_port()  # A test in another process took it meanwhile.
        raise RuntimeError(f"The server did not start:\n{log.read_text()}")

    def stop(self):
        if self.process is not None:
            self.process.terminate()
            self.process.wait(30)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait(30)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def call(self, *command, password=None):
        """One command, on a connection of its own. The answer is as Redis gives it, with text decoded."""
        connection = redis.Connection(
            host="127.0.0.1",
            port=self.port,
            password=password,
            protocol=2,
            decode_responses=True,
            encoding_errors="surrogateescape",
            socket_timeout=10,
            retry=Retry(NoBackoff(), 0),
        )
        try:
            connection.send_command(*command)
            return connection.read_response()
        finally:
            connection.disconnect()

    def close(self):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _launch(self, log, arguments):
        place = ("--bind", "127.0.0.1", "--port", str(self.port), "--dir", self.folder)
        saving = () if self._config else ("--save", "")
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [self._binary, *self._config, *place, *saving, *self._arguments, *map(str, arguments)],
                cwd=self.folder,
                env=os.environ | {"LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        # The log tells, whatever password or TLS the arguments ask for, that it is this server that is up.
        deadline = time.monotonic() + 30
        while self.process.poll() is None and time.monotonic() < deadline:
            if re.search(r"(?i)ready to accept connections|\+monitor master", log.read_text()):
                return True
            time.sleep(0.01)
        self.kill()
        return False
