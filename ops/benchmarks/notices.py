"""Count the pub/sub notices that one master of a Cluster handles, as the load on the other masters grows.

Each Cluster is new, on loopback, with 16 partitions and no replicas. One worker and one client run
workload W, 64 runs at once. Session ids are picked by their partition, so that the watched master gets
the same number of runs in every row. Each other master gets none, as many, or three times as many.

A master's own notices are its calls of PUBLISH and SPUBLISH, from INFO commandstats. Those from the bus
are the `publish` and `publishshard` messages that CLUSTER INFO says it has received. Notices a run are
the calls on all masters over all runs. Nothing is timed, but a few notices depend on timing, so the
counts vary a little.

Each load is run as the default user, who may use sharded pub/sub, and as a user with the ACL rule of
release 0.1's manual, who may not. The benchmark fails unless every run gave its answer.
"""

import argparse
import asyncio
import itertools
import secrets
import sys
from collections.abc import Iterator
from typing import NamedTuple

import uvloop
from redis.crc import key_slot

from ops.benchmarks import part, tables
from ops.benchmarks.contenders.on_wakeline import agent_of, answer_of
from ops.benchmarks.servers import redis
from ops.benchmarks.workload import Workload, run_all
from tests.support.servers import RedisServer
from tests.support.topologies import Cluster, wait_for
from wakeline import Client, Worker
from wakeline.store.keys import Keys

_RULE_OF_0_1 = """~wakeline:* &wakeline:*
    +@stream +@hash +@set +@sortedset +@string +copy +del +unlink +exists +expire +persist +rename +type +eval
    +evalsha +publish +subscribe +unsubscribe +pubsub|numsub +ping +select +time +info +wait +asking
    +cluster|slots +memory|usage"""
_KEYS = Keys("wakeline", 16)
_TIMES = (0, 1, 3)
"""The runs on each other master, as a multiple of those on the watched one."""
_NODE_TIMEOUT_MS = 15_000
_TITLES = ("Runs on the others", "Its own notices", "From the bus", "Handled in all", "Notices a run")


class _Counts(NamedTuple):
    published: int
    sent: int
    received: int


def main() -> None:
    options, program = _options(), redis.find()
    rows = [["User", "Masters", *_TITLES]]
    for masters in options.masters:
        with Cluster(
            masters=masters, replicas=0, node_timeout_ms=_NODE_TIMEOUT_MS, binary=program
        ) as cluster:
            facts = cluster.facts(cluster.servers[0], "server")
            for user, url in users(cluster).items():
                print(f"{masters} masters, {user}", file=sys.stderr)
                for times in _TIMES:
                    figures = measure(cluster, url, [options.runs, *[times * options.runs] * (masters - 1)])
                    rows.append([user, str(masters), *figures])
    valkey = facts.get("valkey_version")
    server = f"Valkey {valkey}" if valkey else f"Redis {facts['redis_version']}"
    title = f"The notices of one master, which has {options.runs:,} runs in every row"
    print("", title, server, "", tables.markdown(rows), sep="\n")


def _options() -> argparse.Namespace:
    parser = part.parser("notices", __doc__, has_folder=False)
    parser.add_argument("--masters", type=part.count, nargs="+", default=[3, 6], help="%(default)s")
    parser.add_argument("--runs", type=part.count, default=200, help="on the watched master (%(default)s)")
    options = parser.parse_args()
    if not all(3 <= each <= len(_KEYS.partitions) // 2 for each in options.masters):
        parser.error(
            f"--masters must be from 3 to {len(_KEYS.partitions) // 2}, so that each has a partition"
        )
    return options


def users(cluster: Cluster) -> dict[str, str]:
    """The URL for each."""
    password = secrets.token_hex(16)
    for node in cluster.servers:
        cluster.call(node, "ACL", "SETUSER", "wakeline", "on", f">{password}", *_RULE_OF_0_1.split())
    return {"default": cluster.url, "0.1's rule": cluster.url.replace("//", f"//wakeline:{password}@")}


def measure(cluster: Cluster, url: str, runs: list[int]) -> list[str]:
    """The figures of `_TITLES`. `runs` has a number for each master, and the first is watched."""
    sessions = [
        session
        for master, count in zip(cluster.servers, runs, strict=True)
        for session in itertools.islice(_sessions_on(cluster, master), count)
    ]
    before = _settled_counts(cluster)
    # By their random ids, so that the masters are busy at the same time.
    uvloop.run(_run(url, sorted(sessions)))
    after = _settled_counts(cluster)
    own, from_bus = after[0].published - before[0].published, after[0].received - before[0].received
    published = sum(each.published for each in after) - sum(each.published for each in before)
    counts = sum(runs[1:]), own, from_bus, own + from_bus
    return [*(f"{each:,}" for each in counts), f"{published / sum(runs):.1f}"]


def _sessions_on(cluster: Cluster, master: RedisServer) -> Iterator[str]:
    partitions = {each for each in _KEYS.partitions if cluster.master_of(key_slot(each.index)) is master}
    while True:
        if _KEYS.of(session := secrets.token_hex(8)).partition in partitions:
            yield session


async def _run(url: str, sessions: list[str]) -> None:
    workload, unused = Workload(), iter(sessions)
    agent, scripts = agent_of(workload), workload.scripts(len(sessions))
    async with asyncio.timeout(60 + len(sessions)), Worker(agent, url), Client(url) as client:
        await run_all(lambda prompt: answer_of(client, agent, prompt, next(unused)), scripts)


def _settled_counts(cluster: Cluster) -> list[_Counts]:
    def settled() -> list[_Counts] | None:
        counts = [_counts(cluster, node) for node in cluster.servers]
        return counts if sum(each.sent - each.received for each in counts) == 0 else None

    return wait_for(settled, "every notice on the cluster bus has arrived")


def _counts(cluster: Cluster, node: RedisServer) -> _Counts:
    """A server leaves out a counter that is zero."""
    commands = cluster.facts(node, "commandstats")
    calls = (commands.get(f"cmdstat_{name}", "calls=0") for name in ("publish", "spublish"))
    bus = dict(line.split(":", 1) for line in cluster.call(node, "CLUSTER", "INFO").split())
    sent, received = (
        sum(int(bus.get(f"cluster_stats_messages_{kind}_{way}", 0)) for kind in ("publish", "publishshard"))
        for way in ("sent", "received")
    )
    return _Counts(sum(int(each.split(",")[0].removeprefix("calls=")) for each in calls), sent, received)


if __name__ == "__main__":
    part.run(main)
