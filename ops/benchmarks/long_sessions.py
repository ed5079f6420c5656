"""Measure what one more turn costs a worker, early and late in a long session, with and without its cache.

A turn is a prompt and an answer of 200 characters each, and turns go one at a time. The model runs in
process and builds no request, which a provider's adapter must do over the whole history. CPU is that of
the worker's thread, with the projector off. The bytes are all that Redis sends.

Each figure is a mean over 20 turns. One trial alternates between turn 5 and turn 200, and another between
turn 20 and turn 2,000. At turn 5 the log is too short to be cached, and is read whole. With no cache,
each turn loads the checkpoint.
"""

import argparse
import asyncio
import secrets
import time
from typing import NamedTuple

import redis
import uvloop

from ops.benchmarks import BenchmarkError, part, servers, tables
from ops.benchmarks.disk import folder_on_disk
from wakeline import Agent, Limits, SyncClient, Worker
from wakeline.testing import FunctionModel

_WINDOW = 20
"""Turns that are averaged. They span more than one checkpoint, so that its cost counts."""
_CPU_TURNS, _READ_TURNS = (5, 200), (20, 2000)
_ROWS = {"cpu_ms": "Worker's CPU ms a turn", "read_kb": "kB that Redis sends a turn"}


def _text() -> str:
    """200 characters, which compress about as well as prose."""
    return secrets.token_hex(100)


# It builds no request, which a provider's adapter must do over the whole history.
_AGENT = Agent("talk", model=FunctionModel(lambda request: _text()))


class Cost(NamedTuple):
    cpu_ms: float
    read_kb: float


class Talker:
    """Its client has threads of its own, so the CPU of the loop's thread is the worker's."""

    def __init__(self, url: str) -> None:
        self._client, self._redis = SyncClient(url), redis.from_url(url)

    async def cost(self, sessions: list[str]) -> Cost:
        """Of one more turn in each of these, one at a time."""
        sent, began = self._bytes_sent(), time.thread_time()
        await asyncio.to_thread(self._talk, sessions)
        seconds = time.thread_time() - began
        return Cost(seconds * 1000 / len(sessions), (self._bytes_sent() - sent) / 1000 / len(sessions))

    def _talk(self, sessions: list[str]) -> None:
        for session in sessions:
            if self._client.send(_AGENT, _text(), session=session).result(60).status != "succeeded":
                raise BenchmarkError(f"A turn of session {session} failed.")

    def _bytes_sent(self) -> int:
        return int(self._redis.info("stats")["total_net_output_bytes"])

    def close(self) -> None:
        self._client.close()
        self._redis.close()


async def measure(url: str, early: int, late: int, repeats: int) -> dict[str, tuple[Cost, Cost]]:
    """For a warm worker and one with no cache. Early and late turns alternate, so that noise hits both."""
    talker, costs = Talker(url), {}
    young = [f"early-{early}-{number}" for number in range(repeats * _WINDOW * 2)]
    old = [f"late-{late}-{number}" for number in range(repeats)]
    for title, limits in (("warm", Limits()), ("no cache", Limits(max_cache_bytes=1))):
        own, young = young[: repeats * _WINDOW], young[repeats * _WINDOW :]
        async with Worker(_AGENT, url, limits=limits, projectors=False):
            await talker.cost(own * (early - 1) + (old * (late - _WINDOW // 2) if title == "warm" else []))
            rounds = [
                (await talker.cost(own[number::_WINDOW]), await talker.cost(old)) for number in range(_WINDOW)
            ]
        first, last = (
            Cost(*(sum(each) / _WINDOW for each in zip(*side, strict=True)))
            for side in zip(*rounds, strict=True)
        )
        costs[title] = first, last
    talker.close()
    return costs


def main() -> None:
    options, server = _options(), servers.server_of("redis")
    rows = [["", "Turns", "Warm", "No cache", "Warm, late to early"]]
    with servers.temporary(server, folder_on_disk(options.folder)) as (running, _):
        described = server.describe(running.url)
        for (early, late), repeats in ((_CPU_TURNS, 10), (_READ_TURNS, 3)):
            late = min(late, options.turns)
            costs = uvloop.run(measure(running.url, early, late, repeats))
            for field, title in _ROWS.items():
                values = [[getattr(each, field) for each in pair] for pair in costs.values()]
                ratio = values[0][1] / values[0][0]
                cells = (f"{first:,.2f} and {last:,.2f}" for first, last in values)
                rows.append([title, f"{early} and {late:,}", *cells, f"{ratio:.2f} times"])
    print("\nLong sessions, one turn at a time", described, "", tables.markdown(rows), sep="\n")


def _options() -> argparse.Namespace:
    parser = part.parser("long_sessions", __doc__)
    parser.add_argument("--turns", type=part.count, default=_READ_TURNS[1], help="at most (%(default)s)")
    return parser.parse_args()


if __name__ == "__main__":
    part.run(main)
