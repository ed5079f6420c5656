"""Time routed turns with and without speculation, side by side.

- The agent has a transition, a routed skill and strategy="auto", with and without Speculation(). The mode
  that hits is `react`. After the transition, the other two routers are asked again and miss.
- The model runs in process, and streams every reply for the same time. It reports a token for every four
  bytes. The instructions are about 500 tokens, and the answer is about 200.
- A round sends all eight turns at once, each to a new session, through one worker and a server on
  loopback TCP. The time runs from `send` to the result. There is no warm-up.
- Tokens are the run's usage, losers included. A losing draft here runs as long as the router, so it costs
  a whole answer. With a quicker router it is stopped earlier and costs less. Such an estimate is marked
  with `~`.

The benchmark fails unless the routers picked as planned, and both forms gave the same answer.
"""

import argparse
import asyncio
import os
import platform
import sys

from ops.benchmarks import BenchmarkError, part
from ops.benchmarks.disk import file_system_of, folder_on_disk
from ops.benchmarks.servers import redis
from ops.benchmarks.speculation import figures, turns
from wakeline import Client, Worker

_SPARE_SECONDS = 30
_MOST_CALLS_A_TURN = 4


def main() -> None:
    options = _options()
    parent = folder_on_disk(options.folder)
    with redis.temporary(parent) as (running, _):
        server = redis.describe(running.url)
        results = asyncio.run(_measure(running.url, options.rounds, options.call_seconds))
    print(f"\nSpeculation, with model calls of {options.call_seconds:g} s; rounds: {options.rounds}")
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {file_system_of(parent)}")
    print(f"Python {platform.python_version()}", server, "", figures.table(results), sep="\n")


def _options() -> argparse.Namespace:
    parser = part.parser("speculation", __doc__)
    parser.add_argument("--rounds", type=int, default=5, help="turns of each case and form (%(default)s)")
    parser.add_argument("--call-seconds", type=float, default=1, help="of each model call (%(default)s)")
    options = parser.parse_args()
    if options.rounds < 1 or not 0 < options.call_seconds <= 60:
        parser.error("--rounds must be 1 or more, and --call-seconds above 0 and at most 60")
    return options


async def _measure(url: str, rounds: int, call_seconds: float) -> figures.Results:
    results: dict[str, list[dict[str, turns.Turn]]] = {case: [] for case in turns.PICKS}
    limit_seconds = _SPARE_SECONDS + _MOST_CALLS_A_TURN * call_seconds
    async with Worker(turns.agents(call_seconds), url, drain=0), Client(url) as client:
        for number in range(1, rounds + 1):
            print(f"Speculation, round {number} of {rounds}", file=sys.stderr)
            playing = asyncio.gather(*(turns.side_by_side(client, case) for case in results))
            try:
                played = await asyncio.wait_for(playing, limit_seconds)
            except TimeoutError:
                raise BenchmarkError(f"A round did not end in {limit_seconds:g} s.") from None
            for so_far, pair in zip(results.values(), played, strict=True):
                so_far.append(pair)
    return results


if __name__ == "__main__":
    part.run(main)
