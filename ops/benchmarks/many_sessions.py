"""Time a send, a claim and a page of a listing, on a server with few sessions and on one with many.

Each session has had one real run. With the workers stopped, the benchmark sends a prompt to a random
session, claims that session as a worker would, and lists the 100 that follow it. It does so up to 500
times on each server, turn about, and gives the median times. It fails unless the listing has every
session, and each claim and page is the right one.
"""

import argparse
import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable
from typing import TypeVar

import uvloop

from ops.benchmarks import BenchmarkError, part, tables
from ops.benchmarks.contenders import CONTENDERS
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers import redis
from ops.benchmarks.workload import PROMPT_BYTES, Workload, run_all
from wakeline import Client
from wakeline.store.scheduling import leases
from wakeline.store.scheduling.tenant_queues import ClaimRequest

Answer = TypeVar("Answer")

_AGENT = "bench"
_PAGE = 100
_MOST_SAMPLES = 500
_LEASE_SECONDS = 3600


def main() -> None:
    options = _options()
    disk = folder_on_disk(options.folder)
    with redis.temporary(disk) as (small, _), redis.temporary(disk) as (large, _):
        server = redis.describe(large.url)
        few, many = uvloop.run(_measure(small.url, large.url, options.few, options.many))
    rows = [["Median ms, by sessions stored", f"{options.few:,}", f"{options.many:,}", "Ratio"]]
    for title in few:
        rows.append([title, f"{few[title]:.2f}", f"{many[title]:.2f}", f"{many[title] / few[title]:.2f}"])
    print("\nOne call at a time", server, "", tables.markdown(rows), sep="\n")


def _options() -> argparse.Namespace:
    parser = part.parser("many_sessions", __doc__)
    parser.add_argument("--few", type=part.count, default=1000, help="sessions (%(default)s)")
    parser.add_argument("--many", type=part.count, default=100_000, help="sessions (%(default)s)")
    options = parser.parse_args()
    if not _PAGE < options.few < options.many:
        parser.error(f"--few must be more than {_PAGE}, and --many more than that")
    return options


async def _measure(small: str, large: str, few: int, many: int) -> list[dict[str, float]]:
    await _fill(small, few)
    await _fill(large, many)
    samples = min(few - _PAGE, _MOST_SAMPLES)
    async with Client(small) as one, Client(large) as other:
        probes = [_Probe(one, await _ids(one, few), samples), _Probe(other, await _ids(other, many), samples)]
        # Turn about, so that both meet the same noise.
        for _ in range(samples):
            for probe in probes:
                await probe.sample()
    return [
        {title: 1000 * statistics.median(each) for title, each in probe.seconds.items()} for probe in probes
    ]


async def _fill(url: str, sessions: int) -> None:
    print(f"Storing {sessions:,} sessions", file=sys.stderr)
    workload = Workload(rounds=0)
    async with CONTENDERS["wakeline"].open(url, workload) as runner:
        await run_all(runner.run, workload.scripts(sessions))
        await runner.settle()


async def _ids(client: Client, sessions: int) -> list[str]:
    ids: list[str] = []
    while page := await client.sessions(after=ids[-1] if ids else None):
        ids += [each.session for each in page]
    if len(set(ids)) != sessions:
        raise BenchmarkError(f"The listing has {len(set(ids)):,} sessions, not {sessions:,}.")
    return ids


class _Probe:
    """No worker runs, so it makes a worker's claim itself."""

    def __init__(self, client: Client, ids: list[str], samples: int) -> None:
        self.seconds: defaultdict[str, list[float]] = defaultdict(list)
        self._client, self._ids = client, ids
        self._places = random.Random(1).sample(range(len(ids) - _PAGE), samples)

    async def sample(self) -> None:
        client, place = self._client, self._places.pop()
        session, *following = self._ids[place : place + _PAGE + 1]
        await self._timed("Send", client.send(_AGENT, "p" * PROMPT_BYTES, session=session))
        store = await client._store()
        partition = store.keys.of(session).partition
        claim = leases.claim(
            store, partition, [_AGENT], worker="probe", order=ClaimRequest(1), seconds=_LEASE_SECONDS
        )
        claimed, _ = await self._timed("Claim", claim)
        if [lease.keys.session for lease in claimed] != [session]:
            raise BenchmarkError("A claim did not get the session that was due.")
        page = await self._timed(f"A page of {_PAGE}", client.sessions(after=session, limit=_PAGE))
        if [each.session for each in page] != following:
            raise BenchmarkError("A page does not have the sessions that come next.")

    async def _timed(self, title: str, call: Awaitable[Answer]) -> Answer:
        began = time.perf_counter()
        answer = await call
        self.seconds[title].append(time.perf_counter() - began)
        return answer


if __name__ == "__main__":
    part.run(main)
