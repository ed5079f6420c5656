"""Redis, with an fsync before each reply to a write."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from redis import Redis

from ops.benchmarks import servers
from ops.benchmarks.servers.process import HOST, Running, confirmed, free_port, spawned, wait_until
from ops.provide_server import provide_redis

_DURABLE = {"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no"}
RUN_INDEX = "wakeline:{*}:runs:*"
"""The keys of the list of runs, and of sessions by activity."""
_NO_EXPIRY = -1


def find() -> Path:
    return provide_redis()


@contextmanager
def start(program: Path, folder: Path) -> Iterator[Running]:
    port = free_port()
    settings = {"bind": HOST, "port": str(port), "save": "", **_DURABLE}
    options = [word for name, value in settings.items() for word in (f"--{name}", value)]
    with spawned([program, *options], folder) as process:
        wait_until(lambda log: "Ready to accept connections" in log, process, folder)
        yield Running(f"redis://{HOST}:{port}", process.pid)


def temporary(parent: Path) -> AbstractContextManager[tuple[Running, Path]]:
    return servers.temporary(servers.server_of("redis"), parent)


def describe(url: str) -> str:
    with Redis.from_url(url, decode_responses=True) as redis:
        info = redis.info("server")
        found = {name: str(redis.config_get(name)[name]) for name in _DURABLE}
    valkey = info.get("valkey_version")
    return confirmed(f"Valkey {valkey}" if valkey else f"Redis {info['redis_version']}", found, _DURABLE)


def stored_bytes(url: str, pattern: str = "*") -> int:
    """The memory of all such keys that do not expire."""
    return sum(size for ttl, size in _sizes(url, pattern) if ttl == _NO_EXPIRY)


def expiring_bytes(url: str) -> int:
    return sum(size for ttl, size in _sizes(url, "*") if ttl != _NO_EXPIRY)


def _sizes(url: str, pattern: str) -> list[tuple[int, int]]:
    """Each key's time to live and its memory."""
    with Redis.from_url(url) as redis, redis.pipeline(transaction=False) as batch:
        for key in set(redis.scan_iter(pattern, count=1000)):
            batch.ttl(key)
            batch.memory_usage(key, samples=0)
        answers = batch.execute()
    return [(ttl, size or 0) for ttl, size in zip(answers[::2], answers[1::2], strict=True)]
