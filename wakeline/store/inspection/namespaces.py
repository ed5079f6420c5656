"""Removes a whole namespace. Nothing may be using it."""

import asyncio

from wakeline.store.connection.link import Link
from wakeline.store.store import check_namespace


async def remove(link: Link, namespace: str) -> None:
    check_namespace(namespace)  # A valid name has no glob characters.
    for master in (await link.layout()).masters:
        cursor = None
        while cursor != b"0":
            scan = ("SCAN", cursor or 0, "MATCH", f"{namespace}:*", "COUNT", 1000)
            cursor, keys = await link.call_master(master, *scan)
            await asyncio.gather(*(link.call("UNLINK", key) for key in keys))
