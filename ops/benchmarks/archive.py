"""Archive sessions to a folder, and print what stays in Redis, the pace, and what a return costs.

There are three trials, each on a new server. With the default sizes they need 6 GB of disk.

- Many sessions of workload W are run. Then one worker process archives them, and syncs each object. Bytes
  of Redis are MEMORY USAGE over all keys that do not expire, with the list of runs given apart. Ids here
  have 18 characters, and a session's id is stored three times. The trial fails unless every step reads
  back.
- Sessions of many turns get one more. Each archived session has a twin in Redis, whose first new turn
  must read its state and whose second finds it cached. The three kinds are timed in turn, and the time
  includes reading the folder. A remote store adds its latency once for the last segment, and once for
  each further MiB of log or 32 segments.
- Sessions get a tool result of 5 MB each, and Redis's `used_memory` is read afterwards. The trial fails
  unless every result is kept whole.
"""

import argparse
import asyncio
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import uvloop
from redis import Redis

from ops.benchmarks import BenchmarkError, part, tables
from ops.benchmarks.contenders import CONTENDERS
from ops.benchmarks.contenders.on_wakeline import agent_of
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers import redis
from ops.benchmarks.servers.process import spawned
from ops.benchmarks.workload import Script, Workload, check_answer, run_all
from wakeline import Agent, Client, Limits, ModelRequest, ToolUse, Worker, tool
from wakeline.store.archive import location
from wakeline.testing import FunctionModel, call
from wakeline.workers.background.archiving import Archiver

ARCHIVING = Agent("bench", model=FunctionModel(lambda request: "never asked"), archive_after=0)
"""A deploy of the workload's agent, under which all its sessions are due."""
_RESULT_BYTES = 5_000_000
_STALL_SECONDS = 60


def main() -> None:
    options = _options()
    disk, rows = folder_on_disk(options.folder), [["", "Result"]]
    with _fresh(disk) as (url, folder):
        server = redis.describe(url)
        rows += _many(url, folder, options.sessions)
    with _fresh(disk) as (url, folder):
        rows += uvloop.run(_returns(url, folder, options.turns, options.returns))
    with _fresh(disk) as (url, folder):
        rows += uvloop.run(_long_results(url, folder, options.results))
    print("\nThe archive, in a folder", server, "", tables.markdown(rows), sep="\n")


def _options() -> argparse.Namespace:
    parser = part.parser("archive", __doc__)
    parser.add_argument("--sessions", type=part.count, default=100_000, help="to archive (%(default)s)")
    parser.add_argument("--turns", type=part.count, default=50, help="before a return (%(default)s)")
    parser.add_argument("--returns", type=part.count, default=30, help="to time (%(default)s)")
    parser.add_argument("--results", type=part.count, default=1000, help="of 5 MB each (%(default)s)")
    return parser.parse_args()


@contextmanager
def _fresh(disk: Path) -> Iterator[tuple[str, Path]]:
    with (
        redis.temporary(disk) as (server, _),
        tempfile.TemporaryDirectory("", "wakeline-bench-", disk) as folder,
    ):
        yield server.url, Path(folder)


def _many(url: str, folder: Path, count: int) -> list[list[str]]:
    print(f"Storing {count:,} sessions", file=sys.stderr)
    workload = Workload()
    uvloop.run(_fill(url, workload, count))
    before, archive = redis.stored_bytes(url) / count, folder / "archive"
    seconds, early_mb, peak_mb = _archive_by_a_worker(url, archive, count)
    listed = redis.stored_bytes(url, redis.RUN_INDEX) / count
    after = redis.stored_bytes(url) / count - listed
    print("Reading them back", file=sys.stderr)
    workload.check_steps(uvloop.run(_steps(url)))
    in_store = sum(each.stat().st_size for each in archive.rglob("*.zst")) / count
    return [
        [f"Bytes of Redis for each of {count:,} sessions, before", f"{before:,.0f}"],
        ["The same, archived", f"{after:,.0f}"],
        ["Bytes more while its run is listed", f"{listed:,.0f}"],
        ["Bytes in the archive", f"{in_store:,.0f}"],
        ["Archived a second", f"{count / seconds:,.0f}"],
        ["The worker's peak MB: in the first tenth, and in all", f"{early_mb:.0f}, {peak_mb:.0f}"],
    ]


async def _fill(url: str, workload: Workload, count: int) -> None:
    async with CONTENDERS["wakeline"].open(url, workload) as runner:
        await run_all(runner.run, workload.scripts(count))
        await runner.settle()


async def _steps(url: str) -> list[list[str]]:
    async with CONTENDERS["wakeline"].open(url, Workload()) as runner:
        return await runner.stored_steps()


def _archive_by_a_worker(url: str, archive: Path, count: int) -> tuple[float, float, float]:
    """The seconds from the archive's record to the last swap, and the worker's peak MB early and in all."""
    print("Archiving", file=sys.stderr)
    settings = f"PYTHONPATH={Path.cwd()}", f"WAKELINE_URL={url}", f"WAKELINE_ARCHIVE={archive.as_uri()}"
    command = ["env", *settings, sys.executable, "-m", "wakeline", "worker", f"{__spec__.name}:ARCHIVING"]
    with Redis.from_url(url) as server, spawned(command, archive.parent) as process:
        began, sizes, left, moved_at = None, list[tuple[int, int]](), count, time.monotonic()
        keys_at_the_end = server.dbsize() - count
        while left:
            time.sleep(0.05)
            began = began or (time.monotonic() if server.exists("wakeline:{meta}:archive") else None)
            # A few other keys come and go, so the last logs are looked for by name.
            now_left = server.dbsize() - keys_at_the_end
            now_left = now_left if now_left > 100 else len(server.keys("wakeline:{*}:log:*"))
            left, moved_at = now_left, time.monotonic() if now_left != left else moved_at
            if process.poll() is not None or time.monotonic() - moved_at > _STALL_SECONDS:
                raise BenchmarkError(f"The worker has stopped archiving, with {left:,} sessions left.")
            sizes.append((left, psutil.Process(process.pid).memory_info().rss))
        seconds = time.monotonic() - (began or moved_at)
        # The last stubs are made just after their logs have left.
        while any(server.zcard(each) > 1 for each in server.keys("wakeline:{*}:resting")):
            time.sleep(0.05)
    first_tenth = next(at for at, (left, _) in enumerate(sizes) if left <= 0.9 * count)
    early, peak = (max(size for _, size in each) / 1e6 for each in (sizes[: first_tenth + 1], sizes))
    return seconds, early, peak


async def _returns(url: str, folder: Path, turns: int, count: int) -> list[list[str]]:
    """Each archived session has a twin that stays in Redis. The worker that answers has neither cached."""
    print(f"Storing {2 * count:,} sessions of {turns:,} turns", file=sys.stderr)
    workload = Workload()
    agent = agent_of(workload)
    cold, live = ([f"{kind}{number}" for number in range(count)] for kind in ("cold", "live"))
    async with Client(url) as client:

        async def turn(session: str, script: Script) -> float:
            began = time.perf_counter()
            check_answer(
                script, (await (await client.send(agent, script.prompt, session=session)).result()).text
            )
            return 1000 * (time.perf_counter() - began)

        async def converse(session: str) -> None:
            for script in workload.scripts(turns):
                await turn(session, script)

        async with Worker(agent, url, archive=folder.as_uri()):
            await asyncio.gather(*map(converse, cold + live))
        store = await client._store()
        archiver = Archiver(store, await location.required(store), Limits())
        await archiver.archive(cold)
        if archiver.tally.sessions != count:
            raise BenchmarkError(f"Of {count:,} sessions, {archiver.tally.sessions:,} were archived.")
        async with Worker(agent, url):
            # Turn about, so that all meet the same noise. A twin's second turn finds its state cached.
            times = [
                [await turn(session, *workload.scripts(1)) for session in (twin, twin, archived)]
                for twin, archived in zip(live, cold, strict=True)
            ]
    in_redis, cached, archived = map(statistics.median, zip(*times, strict=True))
    return [
        [f"Median ms for a run after {turns:,} turns: state cached", f"{cached:.1f}"],
        ["The same, in Redis", f"{in_redis:.1f}"],
        ["The same, archived", f"{archived:.1f}"],
    ]


async def _long_results(url: str, folder: Path, count: int) -> list[list[str]]:
    print(f"Storing {count:,} long results", file=sys.stderr)
    words = random.Random(1).randbytes(_RESULT_BYTES // 2).hex()

    @tool(effect="read")
    async def download(name: str) -> str:
        return name + words[len(name) :]

    def model(request: ModelRequest) -> ToolUse | str:
        last = request.messages[-1]
        return "done" if last.role == "tool" else call("download", name=last.text)

    agent, names = (
        Agent("bench", model=FunctionModel(model), tools=[download]),
        (f"s{n}" for n in range(count)),
    )
    async with Worker(agent, url, archive=folder.as_uri()), Client(url) as client:

        async def lane() -> None:
            for name in names:
                await (await client.send(agent, name, session=name)).result()
                [kept] = [file for each in await client.events(name) for file in getattr(each, "kept", ())]
                if await client.file(name, kept.name) != (await download(name)).encode():
                    raise BenchmarkError(f"The result of {name} is not kept whole.")

        await asyncio.gather(*(lane() for _ in range(4)))
    with Redis.from_url(url) as server:
        used_mb = server.info("memory")["used_memory"] / 1e6
    title = f"MB of Redis in all, after {count:,} sessions with a 5 MB result"
    return [[title, f"{used_mb:.1f}"]]


if __name__ == "__main__":
    part.run(main)
