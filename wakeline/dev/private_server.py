"""A durable Redis for one project folder, shared by all who use it and stopped when the last one leaves."""

import os
import re
import shutil
import socket
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from wakeline.dev import server_keeper
from wakeline.dev.server_keeper import GATE, PATIENCE_SECONDS, SERVER, USERS, holding, is_held, lock
from wakeline.kernel.types.errors import SetupError

DEFAULT_FOLDER = Path(".wakeline")

_LOG = "server.log"
_POLL_SECONDS = 0.01
_SETTINGS = {
    "port": "0",
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
}
# Short enough for any system's socket address, and needs no quoting in a URL or a shell.
_PLAIN_SOCKET_PATH = re.compile(r"[A-Za-z0-9_./-]{1,100}")
_INSTALL_LINES = {
    "apt-get": "sudo apt-get install redis-server",
    "dnf": "sudo dnf install valkey",
    "pacman": "sudo pacman -S valkey",
    "apk": "sudo apk add redis",
    "zypper": "sudo zypper install redis",
    "brew": "brew install redis",
}
_CONDA_LINE = "conda install -c conda-forge redis-server"


def find_server() -> Path | None:
    """`redis-server` or `valkey-server` on PATH."""
    found = shutil.which("redis-server") or shutil.which("valkey-server")
    # Links are not followed: on Debian the server is a link to a program that goes by its name.
    return Path(found).absolute() if found else None


def install_line() -> str:
    """The command that installs a server on this machine."""
    if sys.platform == "win32":
        return "wsl sudo apt-get install redis-server"
    if sys.platform == "darwin":
        return _INSTALL_LINES["brew"]
    return next((line for program, line in _INSTALL_LINES.items() if shutil.which(program)), _CONDA_LINE)


def usable_server() -> Path:
    """The server on PATH. Raises SetupError if there is none, or if it is older than 7.0."""
    binary = find_server()
    if binary is None:
        raise SetupError(f"There is no redis-server or valkey-server on PATH. Install one: {install_line()}")
    try:
        said = subprocess.run(
            [binary, "--version"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=PATIENCE_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"{binary} does not run: {error}. Install it again: {install_line()}") from error
    version = re.search(r"\bv=((\d+)\S*)", said)
    if version is None:
        raise SetupError(
            f"{binary} gave no version, but {said.strip()!r}. Install it again: {install_line()}"
        )
    if int(version[2]) < 7:
        raise SetupError(
            f"{binary} is version {version[1]}, and Wakeline needs 7.0 or newer. "
            f"Install one: {install_line()} (if that one is as old: {_CONDA_LINE})"
        )
    return binary


def running_url(folder: Path = DEFAULT_FOLDER) -> str | None:
    """The URL of the folder's server, if it is up. The caller does not become one of its users."""
    if sys.platform == "win32" or not folder.is_dir():
        return None
    address = _socket_path(folder.resolve())
    return f"unix://{address}" if _is_ours(address.parent) and _ask(address, b"PING") else None


@contextmanager
def private_server(folder: Path = DEFAULT_FOLDER) -> Iterator[str]:
    """Start the folder's server, or join it if it runs, and yield its URL. Its data stays in the folder."""
    if sys.platform == "win32":
        raise SetupError("Redis does not run on Windows. Use WSL, or set WAKELINE_URL to a server elsewhere.")
    folder = folder.resolve()
    binary = None if running_url(folder) else usable_server()
    with ExitStack() as stack:
        try:
            address = _prepare(folder)
            gate, users, server, own_use = (
                stack.enter_context((folder / name).open("ab")) for name in (GATE, USERS, SERVER, USERS)
            )
        except OSError as error:
            raise SetupError(
                f"The private server cannot use {error.filename}: {error.strerror}. "
                "Work in a folder that you can write to, or set WAKELINE_URL."
            ) from error
        try:
            with holding(gate):
                lock(own_use, shared=True)
                _bring_up(folder, address, server, binary)
            yield f"unix://{address}"
        finally:
            with holding(gate):
                own_use.close()
                if not is_held(users):
                    _stop(address, server)


def _socket_path(folder: Path) -> Path:
    """The path is stable while the folder exists, so that users find a restarted server again."""
    inside = folder / "redis.sock"
    if _PLAIN_SOCKET_PATH.fullmatch(str(inside)):
        return inside
    identity = folder.stat()
    # Not TMPDIR, which can be long, and can differ between two users of one folder.
    return Path("/tmp", f"wakeline-{os.geteuid()}", f"{identity.st_dev:x}-{identity.st_ino:x}.sock")


def _is_ours(folder: Path) -> bool:
    """Whoever owns the socket's folder can put a server of their own in its place."""
    try:
        found = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid()


def _prepare(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (ignore := folder / ".gitignore").exists():
        ignore.write_text("*\n")
    address = _socket_path(folder)
    address.parent.mkdir(mode=0o700, exist_ok=True)
    if not _is_ours(address.parent):
        raise SetupError(f"{address.parent} belongs to another user. Have it removed, or set WAKELINE_URL.")
    return address


def _bring_up(folder: Path, address: Path, server: IO[bytes], binary: Path | None) -> None:
    launched = False
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        if not is_held(server):
            if launched:
                raise SetupError(f"The private server did not start. {_end_of_log(folder)}")
            _launch(binary or usable_server(), folder, address)
            launched = True
        answer = _ask(address, b"PING")
        if answer.startswith(b"-LOADING"):
            deadline = time.monotonic() + PATIENCE_SECONDS
        elif answer:
            return
        elif time.monotonic() > deadline:
            raise SetupError(f"The private server does not answer at {address}. {_end_of_log(folder)}")
        time.sleep(_POLL_SECONDS)


def _launch(binary: Path, folder: Path, address: Path) -> None:
    address.unlink(missing_ok=True)
    settings = _SETTINGS | {"unixsocket": str(address)}
    command = [str(binary), *(word for name, value in settings.items() for word in (f"--{name}", value))]
    with (folder / SERVER).open("ab") as server_lock, (folder / _LOG).open("wb") as log:
        lock(server_lock)
        subprocess.run(
            [sys.executable, "-I", "-S", server_keeper.__file__, str(server_lock.fileno()), *command],
            cwd=folder,
            # Redis exits on a locale that is named but not installed.
            env=os.environ | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[server_lock.fileno()],
            umask=0o077,
            # Out of reach of the terminal's Ctrl-C, so that a worker can still drain.
            start_new_session=True,
        )


def _stop(address: Path, server: IO[bytes]) -> None:
    """A server that cannot be reached is left to `server_keeper`."""
    if not is_held(server) or not _ask(address, b"PING"):
        return
    _ask(address, b"SHUTDOWN")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while is_held(server) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _ask(address: Path, command: bytes) -> bytes:
    """Sends a command. Returns the start of the reply, or b"" if there is none."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(5)
            connection.connect(str(address))
            connection.sendall(command + b"\r\n")
            return connection.recv(256)
    except OSError:
        return b""


def _end_of_log(folder: Path) -> str:
    lines = (folder / _LOG).read_text(encoding="utf-8", errors="replace").strip().splitlines()
    return "\n".join([f"The end of {folder / _LOG}:", *lines[-10:]])
