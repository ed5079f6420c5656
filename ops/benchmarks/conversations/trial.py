"""One contender's conversations, measured once. It reads a `Plan` and writes `Figures`, as JSON."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from ops.benchmarks import trial
from ops.benchmarks.contenders import CONVERSATION_CONTENDERS
from ops.benchmarks.conversations.process import Process, started
from ops.benchmarks.cpu import children_seconds, cpu_seconds
from ops.benchmarks.servers import server_of
from ops.benchmarks.servers.process import Running
from ops.benchmarks.workload import AT_ONCE, PROCESSES, Conversations, Script, check_answer

_WARM_UP_TURNS = 5
Sessions = Mapping[str, Sequence[Script]]


class Plan(msgspec.Struct, frozen=True):
    contender: str
    server: Running
    sessions: int
    turns: int


class Figures(msgspec.Struct, frozen=True):
    """A run is a turn. Times and sizes are for one, and `cpu_ms` leaves the provider out."""

    runs: int
    runs_per_second: float
    cpu_ms: float
    python_cpu_ms: float
    server_cpu_ms: float
    provider_cpu_ms: float
    early_cpu_ms: float
    late_cpu_ms: float
    stored_kb: float
    with_expiring_kb: float
    moved_percent: float

    @property
    def late_over_early(self) -> float:
        return self.late_cpu_ms / self.early_cpu_ms


class _Seconds(NamedTuple):
    wall: float
    python: float
    server: float
    provider: float


def window_of(turns: int) -> int:
    """How many turns count as early, and how many as late."""
    return max(turns // 5, 1)


async def measure(plan: Plan) -> Figures:
    contender, url = CONVERSATION_CONTENDERS[plan.contender], plan.server.url
    server, window = server_of(contender.server), window_of(plan.turns)
    async with AsyncExitStack() as stack:
        providers = [await stack.enter_async_context(started())] if contender.protocol else []
        serving = [await stack.enter_async_context(started()) for _ in range(PROCESSES)]
        provider_url = await providers[0].ask("provide") if providers else ""
        for process in serving:  # In turn, since the first makes the tables.
            await process.ask("serve", plan.contender, url, provider_url)
        pool = _Pool(serving, providers, plan.server.pid)
        warm_up = await pool.prepare("warm-up", min(plan.sessions, AT_ONCE), _WARM_UP_TURNS)
        sessions = await pool.prepare("session", plan.sessions, plan.turns)
        await pool.talk(warm_up, slice(None))

        stored, expiring = server.stored_bytes(url), server.expiring_bytes(url)
        edges = sorted({0, window, plan.turns - window, plan.turns})
        stages = [await pool.talk(sessions, slice(*each)) for each in pairwise(edges)]
        stored, expiring = server.stored_bytes(url) - stored, server.expiring_bytes(url) - expiring
        await pool.check()
        moved_share = await pool.moved_share(sessions)

    runs, total = plan.sessions * plan.turns, _Seconds(*map(sum, zip(*stages, strict=True)))
    early, late = ((each.python + each.server) / plan.sessions / window for each in (stages[0], stages[-1]))
    return Figures(
        runs=runs,
        runs_per_second=runs / total.wall,
        cpu_ms=(total.python + total.server) * 1000 / runs,
        python_cpu_ms=total.python * 1000 / runs,
        server_cpu_ms=total.server * 1000 / runs,
        provider_cpu_ms=total.provider * 1000 / runs,
        early_cpu_ms=early * 1000,
        late_cpu_ms=late * 1000,
        stored_kb=stored / 1000 / runs,
        with_expiring_kb=(stored + expiring) / 1000 / runs,
        moved_percent=100 * moved_share,
    )


class _Pool:
    def __init__(self, serving: list[Process], providers: list[Process], server_pid: int) -> None:
        self._serving, self._providers, self._server_pid = serving, providers, server_pid
        self._workload = Conversations()

    async def prepare(self, prefix: str, count: int, turns: int) -> Sessions:
        await _ask_all(self._serving + self._providers, "prepare", count, turns)
        sessions = self._workload.sessions(count, turns)
        return {f"{prefix}-{number}": scripts for number, scripts in enumerate(sessions)}

    async def talk(self, sessions: Sessions, turns: slice) -> _Seconds:
        """Take every session through these turns, and wait for the work that they leave behind."""
        waiting = iter(sessions.items())

        async def lane() -> None:
            for session, scripts in waiting:
                for script in scripts[turns]:
                    least_busy = min(self._serving, key=lambda each: each.load)
                    check_answer(script, await least_busy.ask("run", script.prompt, session))

        children = self._children_seconds()
        server, provider = cpu_seconds(self._server_pid), await self._provider_seconds()
        python, began = await self._python_seconds(), time.perf_counter()
        await asyncio.gather(*(lane() for _ in range(AT_ONCE)))
        wall, answered = time.perf_counter() - began, await self._python_seconds()
        await self._serving[0].ask("settle")
        settled = await self._python_seconds()
        # Deferred work counts as time too, but not the idle wait for the timer that starts it.
        return _Seconds(
            wall + settled - answered,
            settled - python + self._children_seconds() - children,
            cpu_seconds(self._server_pid) - server,
            await self._provider_seconds() - provider,
        )

    async def check(self) -> None:
        self._workload.calls = sum(await _ask_all(self._serving + self._providers, "calls"))
        self._workload.check_steps(await self._serving[0].ask("stored_steps"))

    async def moved_share(self, sessions: Sessions) -> float:
        """Of the turns that follow another, those that ran in the other process."""
        worked_on = await _ask_all(self._serving, "worked_on")
        place = {argument: number for number, arguments in enumerate(worked_on) for argument in arguments}
        pairs = [pair for scripts in sessions.values() for pair in pairwise(scripts)]
        return sum(place[a.arguments[0]] != place[b.arguments[0]] for a, b in pairs) / max(len(pairs), 1)

    async def _python_seconds(self) -> float:
        return sum(await _ask_all(self._serving, "cpu_seconds")) + time.process_time()

    def _children_seconds(self) -> float:
        return sum(children_seconds(each.pid) for each in self._serving)

    async def _provider_seconds(self) -> float:
        return sum(await _ask_all(self._providers, "cpu_seconds"))


async def _ask_all(processes: Sequence[Process], method: str, *arguments: object) -> list[Any]:
    return await asyncio.gather(*(each.ask(method, *arguments) for each in processes))


if __name__ == "__main__":
    trial.serve(measure, Plan)
