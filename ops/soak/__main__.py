"""Put many runs through one worker process, and check that what it holds stays flat."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import redis.asyncio

from ops.running import run_to_the_end
from ops.soak import gauges
from ops.soak.load import NAMESPACE, provider_step, send_runs
from tests.faults.crew import Crew
from tests.support.mock_provider import MockProvider
from tests.support.servers import RedisServer
from wakeline import Client

APP = Path(__file__).with_name("app.py")
_READINGS = 10
# Threads start on demand, so a large pool would go on growing for a long time.
_THREADS = 2
# So would the caches of long sessions and parked workflows.
_SMALL_CACHES = {"WAKELINE_MAX_CACHE_BYTES": str(512 << 10)}


async def main(arguments: list[str] | None = None) -> int:
    runs, readings, began = _runs(arguments), [], time.monotonic()
    with (
        tempfile.TemporaryDirectory(prefix="wakeline-soak-") as folder,
        RedisServer() as server,
        MockProvider(provider_step) as provider,
        Crew(Path(folder), server.url, NAMESPACE, app=APP, variables=provider.env | _SMALL_CACHES) as crew,
    ):
        [worker] = await crew.start(1, "--threads", _THREADS)
        raw = redis.asyncio.from_url(server.url, decode_responses=True, protocol=2, socket_timeout=None)
        async with raw, Client(server.url, namespace=NAMESPACE) as client:
            print(_row("Runs", *gauges.TITLES))
            for number in range(_READINGS):
                share = range(runs * number // _READINGS, runs * (number + 1) // _READINGS)
                await send_runs(client, raw, share)
                provider.requests.clear()
                readings.append(gauges.read(worker.pid, server.port))
                print(_row(*(f"{figure:,}" for figure in (share.stop, *readings[-1]))), flush=True)
    grown = gauges.growth(readings)
    print("", *grown or [f"Flat, over {runs:,} runs in {time.monotonic() - began:.0f} s."], sep="\n")
    return int(bool(grown))


def _row(*cells: str) -> str:
    return "".join(
        f"{cell:>{max(len(title), 7) + 2}}" for cell, title in zip(cells, ("", *gauges.TITLES), strict=True)
    )


def _runs(arguments: list[str] | None) -> int:
    parser = argparse.ArgumentParser(prog="python -m ops.soak", description=__doc__)
    parser.add_argument("--runs", type=int, default=50_000, help="(%(default)s)")
    runs = parser.parse_args(arguments).runs
    if runs < _READINGS:
        parser.error(f"--runs must be {_READINGS} or more")
    if sys.platform != "linux":
        parser.error("it reads /proc, so it needs Linux")
    return runs


if __name__ == "__main__":
    run_to_the_end(main())
