"""Replays simulated histories on the code that made them.

`python -m tests.simulation.test_replay 0 300` does so for many seeds, and counts the verdicts.
"""

import asyncio
import contextlib
import copy
import logging
import random
import sys
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import pytest

from tests.simulation import world as worlds
from tests.simulation.load import team
from tests.wakeline.replay.desk import replayed_log
from wakeline.replay.app import open_app
from wakeline.workers.agents.hooks.chain import HookChain


class _Hasty(random.Random):
    """The simulator's hooks choose only how long to dawdle."""

    def choice(self, choices):
        super().choice(choices)
        return 0


@contextlib.contextmanager
def hooks_that_repeat_themselves():
    """The simulator's hooks and guards throw dice. Here each throw follows from what they are asked."""
    ask = HookChain.ask

    def seeded(self, name, point, check, function, ctx, *arguments):
        ctx, seen = copy.copy(ctx), len(arguments[0]) if name.startswith("guard") else 0
        dice = (_Hasty if ctx.is_replay else random.Random)(f"{ctx.run} {ctx.call} {name} {point} {seen}")
        ctx.deps = SimpleNamespace(random=dice)
        return ask(self, name, point, check, function, ctx, *arguments)

    with mock.patch.object(HookChain, "ask", seeded):
        yield


def replayed(backend, seed):
    with hooks_that_repeat_themselves(), mock.patch.object(worlds, "Worker", wraps=worlds.Worker) as worker:
        record = worlds.simulate(backend, seed)
        (agents, _), settings = worker.call_args
        style = settings["deps"].style
        editions = {each: team.team(style, each) for each in team.EDITIONS} if style else {None: agents}
        return asyncio.run(_replay(record, editions, settings["limits"]))


async def _replay(record, editions, limits):
    """Each run is replayed on the edition that it had."""
    rows = []
    for edition, agents in editions.items():
        async with open_app(agents, limits=limits) as app:
            for session, log in record.logs.items():
                runs = [
                    run for run, own in _editions(record, log, next(iter(editions))).items() if own == edition
                ]
                if runs and session not in record.removed:
                    rows += await replayed_log(app, log, runs)
    return rows


def _editions(record, log, default):
    """Only `desk` differs between editions, and `runner`, to which no run is handed."""
    found = {}
    for event in log:
        if event.type == "run_started":
            found[event.run] = default
        plan = getattr(event, "plan", None)
        if default and plan and plan.agent in ("desk", "runner"):
            found[event.run] = record.versions[plan.version][1]
    return found


@pytest.mark.parametrize("seed", [1, 2, 4, 7, 9, 29, 801, 1006, 1041])
def test_a_simulated_history_replays_as_it_was(backend, seed):
    rows = replayed(backend, seed)

    assert [row for row in rows if row.verdict not in ("same", "skipped")] == []
    assert any(row.verdict == "same" for row in rows)
    assert all(row.reason for row in rows if row.verdict == "skipped")


if __name__ == "__main__":
    logging.getLogger("wakeline").addHandler(logging.NullHandler())
    verdicts = Counter()
    with worlds.real_backend() as backend:
        for seed in range(*map(int, sys.argv[1:])):
            for row in replayed(backend, seed):
                verdicts[row.verdict, row.reason or row.difference] += 1
                if row.verdict in ("changed", "error"):
                    print(
                        f"Seed {seed}, {row.session} {row.run}: {row.reason or row.difference}",
                        *row.diff,
                        sep="\n",
                    )
    for (verdict, reason), count in verdicts.most_common():
        print(f"{count:6} {count / verdicts.total():6.1%} {verdict} {reason or ''}")
