"""Gathers the records of a rewind from a session's log and from its delegates'."""

import asyncio
from collections.abc import Sequence

from wakeline.kernel.log import events
from wakeline.kernel.log.commits import require_known
from wakeline.kernel.log.events import CallRecord, Event
from wakeline.kernel.log.formats import FORMAT
from wakeline.kernel.types.errors import NewerFormat
from wakeline.projections.effects import Effect, effects_in, unlogged_work_in
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import log as logs
from wakeline.store.shared import agents
from wakeline.store.store import Store

_AT_ONCE = 16


class ChildAtWork(Exception):
    """A delegate has not ended yet, so what it has done is not known."""


async def read_log(store: Store, keys: SessionKeys, head: logs.Head) -> list[Event]:
    if head.format > FORMAT:
        raise NewerFormat(f"Session {keys.session!r}")
    require_known(log := await logs.events(store, keys, head.position, 0, None))
    return log


async def records_of(
    store: Store, log: Sequence[Event], effects: Sequence[Effect], agent: str | None = None
) -> list[CallRecord]:
    """For some of a log's effects. A delegate's own calls take the place of the call that started it."""
    reads = await _read_tools(store, log, agent) if any(each.is_assumed for each in effects) else set()
    found: list[tuple[Effect, CallRecord]] = []
    for first in range(0, len(effects), _AT_ONCE):
        batch = effects[first : first + _AT_ONCE]
        below = await asyncio.gather(*(_with_child(store, each, reads) for each in batch))
        found += [(effect, each) for effect, records in zip(batch, below, strict=True) for each in records]
    # What was done after a failure may have been a second try in other words. Then that is no free pass.
    last = {(effect.task, each.tool): effect.asked_seq for effect, each in found if each.outcome != "error"}
    return [
        each
        for effect, each in found
        if each.outcome != "error" or last.get((effect.task, each.tool), 0) < effect.seq
    ]


async def _with_child(store: Store, effect: Effect, reads: set[str]) -> list[CallRecord]:
    """A delegate whose log is gone or does not say all counts as one call with an effect."""
    keys = store.keys.of(effect.child)
    head = await logs.head(store, keys) if effect.child else None
    if head and (head.run or head.due):
        raise ChildAtWork(effect.child)
    log = await read_log(store, keys, head) if head else []
    if log and not unlogged_work_in(log):
        return await records_of(store, log, list(effects_in(log).values()))
    return [] if effect.is_assumed and effect.tool in reads else [effect.record]


async def _read_tools(store: Store, log: Sequence[Event], agent: str | None) -> set[str]:
    """The tools that only read, by every version that the log or else `agent` has."""
    versions = {each.version for each in log if type(each) is events.ReasoningStarted}
    if agent and not versions:
        versions = {await agents.newest_in(store, store.keys.of(log[0].session).partition, agent, "")}
    definitions = [await agents.readable_definition(store, each) for each in versions if each]
    known = [(name, tool.effect) for each in definitions if each for name, tool in each.all_tools.items()]
    known += [(each.tool, each.effect) for each in log if type(each) is events.StepScheduled]
    return {name for name, _ in known} - {name for name, effect in known if effect != "read"}
