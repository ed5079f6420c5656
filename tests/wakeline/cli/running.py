"""Runs commands for tests: in this process, or as a real one where signals or a terminal matter."""

import asyncio
import contextlib
import io
import json
import os
import signal
import sys
from typing import NamedTuple

import psutil
import pytest

from tests.support.waiting import until
from wakeline.cli import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(url, namespace, monkeypatch, capsys):
    """`await cli("sessions", "--json")`, in a thread, so that the test's workers go on meanwhile."""
    monkeypatch.setenv("WAKELINE_URL", url)
    monkeypatch.setenv("WAKELINE_NAMESPACE", namespace)
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    async def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        code = await asyncio.to_thread(main, [str(argument) for argument in arguments])
        return Ran(code, *capsys.readouterr())

    return run


class Terminal:
    """A real command, whose three streams are one pseudo-terminal."""

    def __init__(self, process, keyboard):
        self.process, self._keyboard, self._seen = process, keyboard, b""

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    async def interrupt(self):
        """Ctrl-C, once the command waits. Python misses one between `input`'s prompt and its wait."""
        await until(lambda: psutil.Process(self.process.pid).status() == psutil.STATUS_SLEEPING)
        self.process.send_signal(signal.SIGINT)

    def screen(self):
        with contextlib.suppress(OSError):
            while more := os.read(self._keyboard, 65536):
                self._seen += more
        return self._seen.decode(errors="replace")

    async def shows(self, text, times=1):
        await until(lambda: self.screen().count(text) >= times)


@pytest.fixture
async def in_terminal(real_url, namespace):
    async with contextlib.AsyncExitStack() as stack:

        async def start(*arguments):
            keyboard, device = os.openpty()
            stack.callback(os.close, keyboard)
            os.set_blocking(keyboard, False)
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "wakeline", *arguments, "--url", real_url, "--namespace", namespace),
                **dict.fromkeys(("stdin", "stdout", "stderr"), device),
                env=os.environ | {"TERM": "xterm", "COLUMNS": "80", "PYTHONUTF8": "1"},
            )
            os.close(device)
            stack.push_async_callback(process.wait)
            stack.callback(lambda: process.returncode is None and process.kill())
            return Terminal(process, keyboard)

        yield start
