"""Move sessions from a server with 16 partitions to one with 5, and check that they go on.

A run is a 200 B prompt with a key, one tool call with a 1 KiB result, and a 500 B answer. The last run of
every tenth session is parked on an approval. Each time and peak is that of one whole `wakeline export` or
`wakeline import`, with its start-up.

The benchmark fails unless `wakeline verify` passes on the new server, each parked run pays once when it
is approved there, and each session answers one more prompt.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ops.benchmarks import BenchmarkError, part, tables
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers import redis
from ops.benchmarks.workload import ANSWER_BYTES, AT_ONCE, PROMPT_BYTES, RESULT_BYTES
from wakeline import Agent, Client, ModelRequest, Run, ToolContext, ToolUse, Worker, tool
from wakeline.testing import FunctionModel, call

_RESULT_SECONDS = 300
_PARKED_ONE_IN = 10
_NEW_PARTITIONS = 5
_MOST_QUEUED = 500
_ROWS = (
    *("Parked, and paid once after the move", "File, MB"),
    *("Export, s", "Export, peak resident MB", "Import, s", "Import, peak resident MB"),
)
# A child's peak begins at its parent's size, so a small process stands between.
_PEAK_OF = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(code)
"""


class Size(NamedTuple):
    """`runs` is how many each session has had. The last of every tenth session is parked."""

    sessions: int
    runs: int

    @property
    def title(self) -> str:
        return f"{self.sessions:,} sessions" if self.runs == 1 else f"One of {self.runs:,} runs"


class Desk:
    def __init__(self) -> None:
        self.paid: list[str] = []

        @tool
        async def look_up() -> str:
            return "r" * RESULT_BYTES

        @tool(approval=True)
        async def refund(ctx: ToolContext) -> str:
            self.paid.append(ctx.session)
            return "refunded"

        self.agent = Agent("desk", model=FunctionModel(_reply), tools=[look_up, refund])


def _reply(request: ModelRequest) -> ToolUse | str:
    last = request.messages[-1]
    return "a" * ANSWER_BYTES if last.role == "tool" else call(last.text.split()[0])


def main() -> None:
    options = _options()
    sizes = [*(Size(each, 1) for each in options.sessions), *(Size(1, each) for each in options.runs)]
    columns, disk = [], folder_on_disk(options.folder)
    for size in sizes:
        with (
            redis.temporary(disk) as (source, _),
            redis.temporary(disk) as (target, _),
            tempfile.TemporaryDirectory(prefix="wakeline-bench-", dir=disk) as folder,
        ):
            server = redis.describe(target.url)
            columns.append(_measure(size, source.url, target.url, Path(folder, "sessions.jsonl")))
    print(f"\nA move from 16 partitions to {_NEW_PARTITIONS}", server, "", sep="\n")
    print(tables.markdown([["", *(size.title for size in sizes)], *zip(_ROWS, *columns, strict=True)]))


def _options() -> argparse.Namespace:
    parser = part.parser("moving", __doc__)
    parser.add_argument("--sessions", type=int, nargs="*", default=[1000, 10_000], help="%(default)s")
    parser.add_argument(
        "--runs", type=int, nargs="*", default=[1000, 10_000], help="of one session, %(default)s"
    )
    options = parser.parse_args()
    if min([*options.sessions, *options.runs], default=0) < 1:
        parser.error("give --sessions or --runs, each 1 or more")
    return options


def _measure(size: Size, source: str, target: str, file: Path) -> list[str]:
    print(f"Moving: {size.title}", file=sys.stderr)
    desk = Desk()
    asyncio.run(_fill(desk, source, size))
    exported = _command("export", str(file), "--url", source)
    flags = ("--url", target, "--partitions", str(_NEW_PARTITIONS), "--unfinished", "continue")
    imported = _command("import", str(file), *flags)
    _command("verify", "--url", target)
    asyncio.run(_go_on(desk, target, size))
    _command("verify", "--url", target)
    return [f"{len(desk.paid):,}", f"{file.stat().st_size / 1e6:,.1f}", *exported, *imported]


def _command(*arguments: str) -> tuple[str, str]:
    """Its seconds, start-up included, and its peak memory."""
    began = time.monotonic()
    command = [sys.executable, "-c", _PEAK_OF, sys.executable, "-m", "wakeline", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    if done.returncode:
        raise BenchmarkError(f"`wakeline {arguments[0]}` failed.")
    return f"{time.monotonic() - began:.1f}", f"{int(done.stdout) / 1e6:.0f}"


async def _fill(desk: Desk, url: str, size: Size) -> None:
    async with Worker(desk.agent, url), Client(url) as client:
        numbers = iter(range(size.sessions))

        async def send() -> None:
            for number in numbers:
                for turn in range(1, size.runs + 1):
                    parks = turn == size.runs and number % _PARKED_ONE_IN == 0
                    text = f"{'refund' if parks else 'look_up'} ".ljust(PROMPT_BYTES, "p")
                    run = await client.send("desk", text, session=f"s{number}", key=str(turn))
                    if turn == size.runs or turn % _MOST_QUEUED == 0:
                        await _expect(run, "waiting" if parks else "succeeded")

        await asyncio.gather(*(send() for _ in range(AT_ONCE)))


async def _go_on(desk: Desk, url: str, size: Size) -> None:
    """Each parked run is approved, and each session takes one more prompt."""
    async with Worker(desk.agent, url), Client(url) as client:
        sessions = iter(f"s{number}" for number in range(size.sessions))

        async def send() -> None:
            for session in sessions:
                for waiting in await client.approvals(session):
                    await client.approve(session, waiting.call)
                await _expect(await client.send("desk", "look_up", session=session), "succeeded")

        await asyncio.gather(*(send() for _ in range(AT_ONCE)))
    if sorted(desk.paid) != sorted(f"s{number}" for number in range(0, size.sessions, _PARKED_ONE_IN)):
        raise BenchmarkError("The parked runs did not each pay once.")


async def _expect(run: Run, status: str) -> None:
    if (result := await run.result(_RESULT_SECONDS)).status != status:
        raise BenchmarkError(f"A run ended as {result.status}: {result.failure}")


if __name__ == "__main__":
    part.run(main)
