"""The Redis that the demo runs on: the user's, a private one, or else fakeredis."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Literal, NamedTuple

from wakeline.client.connection import is_in_memory, redacted_url
from wakeline.dev.private_server import DEFAULT_FOLDER, private_server, running_url, usable_server
from wakeline.kernel.types.errors import SetupError


class Server(NamedTuple):
    url: str
    kind: Literal["given", "private", "fake"]
    description: str


@contextlib.contextmanager
def demo_server(url: str | None) -> Iterator[Server]:
    if url and not is_in_memory(url):
        yield Server(url, "given", redacted_url(url))
    elif reason := ("memory:// keeps nothing." if url else _why_no_real_one()):
        with _fakeredis() as fake_url:
            yield Server(fake_url, "fake", f"fakeredis, an imitation in memory, at {fake_url}\n{reason}")
    else:
        with private_server() as private_url:
            yield Server(private_url, "private", f"a private server, with its data in ./{DEFAULT_FOLDER}/")


def _why_no_real_one() -> str:
    try:
        if not running_url():
            usable_server()
    except SetupError as error:
        # On a line of its own, the command can be copied.
        return str(error).replace(" Install one: ", " Install one:\n")
    return ""


@contextlib.contextmanager
def _fakeredis() -> Iterator[str]:
    from fakeredis import TcpFakeServer

    with TcpFakeServer(("127.0.0.1", 0)) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"redis://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
