"""The private server's watchdog: its parent process, which stops it if all its users have died.

It runs as a script, on the standard library alone. Three files in the server's folder are locked with
`flock`, which the system releases however a process ends:

- `gate.lock` by whoever is starting, joining or stopping the server, one at a time;
- `users.lock`, shared, by every user;
- `server.lock` by the server itself.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

if sys.platform != "win32":
    import fcntl

GATE, USERS, SERVER = "gate.lock", "users.lock", "server.lock"
PATIENCE_SECONDS = 30.0

_CHECK_SECONDS = 1.0


def lock(file: IO[bytes], *, shared: bool = False) -> None:
    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


@contextmanager
def holding(file: IO[bytes]) -> Iterator[None]:
    lock(file)
    try:
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)


def is_held(file: IO[bytes]) -> bool:
    """Whether anyone else has locked it. Ask only while holding the gate, since asking takes the lock."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(file, fcntl.LOCK_UN)
    return False


def keep(server_lock: int, command: list[str]) -> None:
    # The files stay open, so that this works even if the folder is deleted.
    with Path(GATE).open("ab") as gate, Path(USERS).open("ab") as users:
        server = subprocess.Popen(command, pass_fds=[server_lock])
        os.close(server_lock)
        while server.poll() is None:
            time.sleep(_CHECK_SECONDS)
            with holding(gate):
                if not is_held(users):
                    server.terminate()
                    # Behind the gate, so that nobody joins a server on its way out.
                    with suppress(subprocess.TimeoutExpired):
                        server.wait(PATIENCE_SECONDS)


if __name__ == "__main__" and os.fork() == 0:  # Detached, as it may outlive whoever started it.
    keep(int(sys.argv[1]), sys.argv[2:])
