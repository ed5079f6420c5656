"""PostgreSQL as `initdb` sets it up, which is with an fsync before each commit returns."""

import os
import pwd
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg

from ops.benchmarks import BenchmarkError
from ops.benchmarks.servers.process import HOST, Running, confirmed, free_port, spawned, wait_until
from ops.provide_server import TOOLS, install

_DURABLE = {"fsync": "on", "synchronous_commit": "on"}
_DEBIAN = Path("/usr/lib/postgresql")
_PREFIX = TOOLS / "postgresql"
_USER = "bench"
_TABLE_BYTES = "SELECT coalesce(sum(pg_total_relation_size(relid)), 0) FROM pg_stat_user_tables"


def find() -> Path:
    on_path = shutil.which("postgres")
    debian = sorted(_DEBIAN.glob("*/bin/postgres"), key=lambda path: float(path.parts[-3]), reverse=True)
    for program in [Path(on_path).resolve(), *debian] if on_path else debian:
        if _is_whole(program):
            return program
    program = _PREFIX / "bin" / "postgres"
    if install("postgresql", _PREFIX, lambda: _is_whole(program)):
        return program
    line = "brew install postgresql" if shutil.which("brew") else "sudo apt-get install postgresql"
    raise BenchmarkError(
        f"There is no PostgreSQL server on PATH. Install one: {line} "
        "(or: conda install -c conda-forge postgresql)"
    )


@contextmanager
def start(program: Path, folder: Path) -> Iterator[Running]:
    # Without a password, any user of the machine could run programs through the server.
    password, password_file = secrets.token_hex(16), folder / "password"
    password_file.write_text(password)
    port, data, account = free_port(), folder / "data", _account_for(folder, password_file)
    setup = ["--username", _USER, "--pwfile", str(password_file), "--auth", "scram-sha-256", "-E", "UTF8"]
    settings = {"listen_addresses": HOST, "port": str(port), "unix_socket_directories": "", **_DURABLE}
    options = [f"--{name}={value}" for name, value in settings.items()]
    try:
        with spawned([program.with_name("initdb"), "-D", data, *setup], folder, **account) as initdb:
            wait_until(lambda _: initdb.returncode == 0, initdb, folder)
    except (PermissionError, BenchmarkError) as error:
        if not account:
            raise
        raise BenchmarkError(
            f"{error}\nPostgreSQL refuses to run as root, so it runs as `nobody`, who must be able to reach "
            f"{program} and {folder}. Allow that, or run the benchmark as another user."
        ) from error
    with spawned([program, "-D", data, *options], folder, **account) as process:
        wait_until(lambda log: "ready to accept connections" in log, process, folder)
        yield Running(f"postgresql://{_USER}:{password}@{HOST}:{port}/postgres", process.pid)


def describe(url: str) -> str:
    found = {name: _ask(url, f"SHOW {name}") for name in (*_DURABLE, "wal_sync_method")}
    return confirmed(f"PostgreSQL {_ask(url, 'SHOW server_version').split()[0]}", found, _DURABLE)


def stored_bytes(url: str) -> int:
    """The tables with their indexes, and without the write-ahead log."""
    return int(_ask(url, _TABLE_BYTES))


def expiring_bytes(url: str) -> int:
    return 0


def _is_whole(program: Path) -> bool:
    return program.exists() and program.with_name("initdb").exists()


def _account_for(*paths: Path) -> dict[str, Any]:
    """`Popen` options that give up root, which PostgreSQL refuses. The paths go to the new user."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    for path in paths:
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _ask(url: str, query: str) -> str:
    with psycopg.connect(url) as connection:
        [(value,)] = connection.execute(query).fetchall()
    return str(value)
