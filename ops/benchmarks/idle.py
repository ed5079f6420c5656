"""Meters an idle worker, which is all that this process may hold meanwhile, and its Redis."""

import asyncio
import sys
import time
from typing import NamedTuple

from redis import Redis

from ops.benchmarks.servers import redis

ROWS = ("Worker, % of a core", "Redis, % of a core", "Stored, MB")
_SETTLING_SECONDS = 3


class Cost(NamedTuple):
    worker_percent: float
    server_percent: float
    stored_mb: float


async def cost(url: str, seconds: float) -> Cost:
    print(f"Watching the idle worker for {seconds:g} s", file=sys.stderr)
    await asyncio.sleep(min(seconds, _SETTLING_SECONDS))
    began = time.monotonic(), time.process_time(), _server_cpu_seconds(url)
    await asyncio.sleep(seconds)
    ended = time.monotonic(), time.process_time(), _server_cpu_seconds(url)
    wall, own, server = (last - first for first, last in zip(began, ended, strict=True))
    return Cost(100 * own / wall, 100 * server / wall, redis.stored_bytes(url) / 1e6)


def _server_cpu_seconds(url: str) -> float:
    with Redis.from_url(url) as server:
        used = server.info("cpu")
    return float(used["used_cpu_user"] + used["used_cpu_sys"])
