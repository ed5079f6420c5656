"""The demo's worker processes."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from wakeline.kernel.types.errors import SetupError

LEASE_SECONDS = 2
_POLL_SECONDS = 0.02
_STOP_SECONDS = 5


class WorkerPool:
    """Worker processes that end with the `with` block, or with this process."""

    def __init__(self, folder: Path, url: str, namespace: str, model: str | None) -> None:
        self._folder = folder
        self._command = [sys.executable, "-P", "-m", "wakeline.cli.demo.worker", str(folder)]
        self._command += [model] if model else []
        # The user's own settings, such as a metrics port, are not meant for these workers.
        self._variables = {
            name: text for name, text in os.environ.items() if not name.startswith("WAKELINE_")
        }
        self._variables |= {"WAKELINE_URL": url, "WAKELINE_NAMESPACE": namespace}
        self._variables |= {"WAKELINE_LEASE": str(LEASE_SECONDS), "WAKELINE_DRAIN": "0"}
        self._logs: dict[subprocess.Popen[bytes], Path] = {}
        self._killed: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> "WorkerPool":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._logs:
            process.terminate()
        for process in self._logs:
            with process:
                try:
                    process.wait(_STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self._logs if process not in self._killed]

    async def fill_to(self, count: int) -> None:
        """Start workers until there are that many, and wait until they are ready."""
        for _ in range(count - len(self.pids)):
            path = self._folder / f"worker-{len(self._logs)}.log"
            with path.open("wb") as log:
                process = subprocess.Popen(
                    self._command,
                    cwd=self._folder,
                    env=self._variables,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            self._logs[process] = path
        while not all(b'"message":"Ready' in path.read_bytes() for path in self._logs.values()):
            self.check()
            await asyncio.sleep(_POLL_SECONDS)

    def kill(self, pid: int) -> int:
        """SIGKILL one of them, and return its exit status."""
        (process,) = (each for each in self._logs if each.pid == pid)
        self._killed.append(process)
        process.kill()
        return process.wait()

    def check(self) -> None:
        """Raises SetupError if a worker has ended that was not meant to."""
        for process, path in self._logs.items():
            if process not in self._killed and process.poll() is not None:
                last_lines = path.read_text(errors="replace").strip().splitlines()[-10:]
                said = "\n".join(last_lines).removeprefix("Error: ")
                raise SetupError(f"A worker of the demo ended with code {process.returncode}. {said}")
