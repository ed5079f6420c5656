"""The servers that contenders store their steps on. Each trial gets a new one."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from ops.benchmarks.servers.process import Running


class Server(Protocol):
    """What the module for a kind of server has."""

    def find(self) -> Path:
        """The server's program, installed first if need be."""

    def start(self, program: Path, folder: Path) -> AbstractContextManager[Running]:
        """Serve on loopback TCP, with the data in this empty folder."""

    def describe(self, url: str) -> str:
        """Its version and durability settings, as it reports them. Raises unless it fsyncs each write."""

    def stored_bytes(self, url: str) -> int:
        """The size of all lasting data."""

    def expiring_bytes(self, url: str) -> int:
        """The size of the data that the server will drop by itself."""


def server_of(kind: str) -> Server:
    return cast(Server, import_module(f"{__name__}.{kind}"))


@contextmanager
def temporary(server: Server, parent: Path) -> Iterator[tuple[Running, Path]]:
    """A new server, and its folder under `parent`. Both are gone afterwards."""
    with (
        tempfile.TemporaryDirectory(prefix="wakeline-bench-", dir=parent) as folder,
        server.start(server.find(), Path(folder)) as running,
    ):
        yield running, Path(folder)
