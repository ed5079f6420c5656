"""A real nginx on loopback, with buffering and gzip on."""

import asyncio
import contextlib
import re
import socket
from pathlib import Path

from tests.support.servers import free_port, need_server
from tests.support.waiting import until

_DOCS = Path(__file__).parents[2] / "docs/guides/gateway.md"


def documented_location(gateway_port):
    [location] = re.findall(r"```nginx\n(.*?)```", _DOCS.read_text(), re.DOTALL)
    return location.replace("8700", str(gateway_port))


@contextlib.asynccontextmanager
async def nginx(folder, location):
    """Yields its address."""
    port = free_port()
    folders = "".join(
        f"{each}_temp_path {each};" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        # Under root, a build's default group may not exist.
        f"user {folder.owner()} {folder.group()};"
        f"daemon off; master_process off; pid pid; events {{}} http {{ {folders} access_log off;"
        f"gzip on; gzip_proxied any; gzip_types *; server {{ listen 127.0.0.1:{port}; {location} }} }}"
    )

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    options = ("-p", folder, "-c", "nginx.conf", "-e", "stderr")
    process = await asyncio.create_subprocess_exec(need_server("nginx"), *options)
    try:
        await until(is_listening)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        await process.wait()
