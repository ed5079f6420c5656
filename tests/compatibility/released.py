"""The real released code and today's, each in processes of its own, with this environment's dependencies."""

import compileall
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.compatibility.ledger_app import Ledger
from tests.support.waiting import WAIT_SECONDS, until

COMMIT = "cac1353dd5725b89a013be6a68190b8f5a5dbc04"
_CHECKOUT = Path(__file__).parents[2]
# The first links to the others.
_FOLDERS = ("wakeline", "kernel", "workers", "projections")
_SCRIPT_SECONDS = 90


@dataclass(frozen=True)
class Code:
    """One `wakeline` package. Its processes can import no part of another; see launch.py."""

    folder: Path

    def run(self, module, *arguments, env=None):
        """What `python -m MODULE` prints. It must succeed. The module `wakeline` is the command."""
        done = self.attempt(module, *arguments, env=env)
        assert done.returncode == 0, f"{module} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout

    def attempt(self, module, *arguments, env=None):
        """The same as a `CompletedProcess`, whatever its exit code."""
        launch = self._launch(module, arguments, env)
        return subprocess.run(**launch, capture_output=True, text=True, timeout=_SCRIPT_SECONDS)

    def start(self, module, *arguments, log, env=None):
        """The same in the background, with its output in the file `log`."""
        with log.open("wb") as output:
            launch = self._launch(module, arguments, env)
            return Process(subprocess.Popen(**launch, stdout=output, stderr=output), log)

    def _launch(self, module, arguments, env):
        launcher = Path(__file__).with_name("launch.py")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not (name.startswith("WAKELINE_") or name.upper().endswith("_PROXY"))
        }
        return {
            "args": [sys.executable, launcher, self.folder, module, *map(str, arguments)],
            "env": inherited | (env or {}),
            "stdin": subprocess.DEVNULL,
        }


CURRENT = Code(_CHECKOUT)


@functools.cache
def released():
    """The release's code, from git. With no such history the test is skipped, or fails if CI is set."""
    folder = _CHECKOUT / ".tools" / f"wakeline-{COMMIT[:7]}"
    if not folder.exists():
        _unpack(folder)
    return Code(folder)


def _unpack(folder):
    """The package is pure Python, so its files are all that an install would make. This needs no network."""
    try:
        command = ["git", "archive", COMMIT, *_FOLDERS]
        archive = subprocess.run(command, cwd=_CHECKOUT, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        reason = f"This test needs git, and commit {COMMIT[:7]} in the history. Try `git fetch --unshallow`."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        whole = Path(scratch, "whole")
        whole.mkdir()
        subprocess.run(["tar", "-xf", "-"], input=archive, cwd=whole, check=True)
        compileall.compile_dir(whole, quiet=1)  # Or with PYTHONDONTWRITEBYTECODE each process would.
        try:
            whole.rename(folder)
        except OSError:
            if not folder.exists():  # Or else another process was first.
                raise


class Process:
    """As a context manager, it is killed at the end."""

    def __init__(self, popen, log):
        self._popen, self._log, self.pid = popen, log, popen.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def exit_code(self):
        """None while it lives."""
        return self._popen.poll()

    async def until_says(self, words):
        def has_said():
            is_gone, log = self.exit_code is not None, self.log
            assert words in log or not is_gone, f"It exited with {self.exit_code}:\n{log}"
            return words in log

        try:
            await until(has_said)
        except TimeoutError:
            pytest.fail(f"It has not said {words!r}:\n{self.log}")

    async def stop(self):
        """SIGTERM. It must drain and exit with 0."""
        self._popen.terminate()
        await until(lambda: self.exit_code is not None)
        assert self.exit_code == 0, self.log

    def kill(self):
        self._popen.kill()
        self._popen.wait(WAIT_SECONDS)

    def freeze(self):
        """SIGSTOP. It has stopped when this returns."""
        os.kill(self.pid, signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)

    def thaw(self):
        os.kill(self.pid, signal.SIGCONT)


class Pool:
    """`wakeline worker` processes of ledger_app.py on one namespace. Those left at the end are killed.

    with Pool(url, namespace, tmp_path) as pool:
        old = await pool.start(released(), "--lease", 1)
    """

    def __init__(self, url, namespace, folder):
        self.ledger = Ledger(folder)
        self._target, self._folder, self._workers = ("--url", url, "--namespace", namespace), folder, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._workers:
            worker.kill()
            print(f"Worker {worker.pid}:\n{worker.log}")  # pytest shows it if the test fails.

    async def start(self, code, *flags, env=None):
        """A worker, once it has logged `Ready`."""
        worker = self.spawn(code, *flags, env=env)
        await worker.until_says("Ready")
        return worker

    def spawn(self, code, *flags, env=None):
        """A worker, at once."""
        command = ("worker", "tests.compatibility.ledger_app:agents", *self._target, *flags)
        log = self._folder / f"worker-{len(self._workers)}.log"
        self._workers.append(code.start("wakeline", *command, log=log, env=self.ledger.env | (env or {})))
        return self._workers[-1]

    def command(self, code, *arguments):
        """The rows that a command prints with `--json`. It must succeed."""
        return [*map(json.loads, code.run("wakeline", *arguments, *self._target, "--json").splitlines())]
