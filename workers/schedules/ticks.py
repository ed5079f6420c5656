"""How a schedule's state changes. These functions are pure: time is an argument.

A tick takes two changes. `decided` moves past it and notes it as pending. Its prompt is then sent, under ids
that follow from the tick, so any worker may send it again. `settled` notes how that went.
"""

import hashlib

from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.schedules import ScheduleSpec, ScheduleState, Tick
from wakeline.workers.schedules.cron import NEVER_MS, Cron

_SLACK_MS = 10_000
"""A tick that is this late is still on time, for a worker that was up when it came."""
_STARTING_SLACK_MS = 1000
_SENDING_MS = 1000
"""The head start of the worker that decided a tick."""


def declared(state: ScheduleState | None, spec: ScheduleSpec, owner: str, now_ms: int) -> ScheduleState:
    """A schedule that exists keeps its place, its counts and its pause."""
    if state is None:
        return ScheduleState(spec=spec, owner=owner, next_ms=_cron(spec).after(now_ms))
    if (spec.cron, spec.timezone) != (state.spec.cron, state.spec.timezone):
        # The new line takes over any downtime, but no time that has had its tick.
        latest = state.pending or state.last
        since_ms = max(min(now_ms, state.next_ms - 1), latest.at_ms if latest else 0)
        state = state.replace(next_ms=_cron(spec).after(since_ms))
    return state.replace(spec=spec, owner=owner)


def paused(state: ScheduleState, is_paused: bool, now_ms: int) -> ScheduleState:
    if state.is_paused and not is_paused:
        state = state.replace(next_ms=_cron(state.spec).after(now_ms))
    return state.replace(is_paused=is_paused)


def decided(state: ScheduleState, now_ms: int, *, up_since_ms: int, is_last_open: bool) -> ScheduleState:
    """Fire, skip or miss the ticks that are due. `up_since_ms` is when the deciding worker started."""
    if state.pending or state.is_paused or now_ms < state.next_ms:
        return state

    def is_on_time(at_ms: int) -> bool:
        return now_ms - at_ms <= (_SLACK_MS if up_since_ms <= at_ms else _STARTING_SLACK_MS)

    spec, cron = state.spec, _cron(state.spec)
    count, at_ms = (1, state.next_ms) if is_on_time(state.next_ms) else cron.span(state.next_ms, now_ms)
    state = state.replace(next_ms=cron.after(at_ms), missed=state.missed + count - 1)
    if not is_on_time(at_ms) and now_ms - at_ms > spec.catch_up_ms:
        return state.replace(missed=state.missed + 1)
    if is_last_open and spec.overlap == "skip":
        return state.replace(skipped=state.skipped + 1)
    return state.replace(pending=tick_at(spec, at_ms))


def settled(state: ScheduleState, tick: Tick, refusal: str | None) -> ScheduleState:
    state = state.replace(pending=None if state.pending == tick else state.pending, refusal=refusal)
    if refusal:
        return state.replace(refused=state.refused + 1)
    return state.replace(fired=state.fired + 1, last=tick)


def tick_at(spec: ScheduleSpec, at_ms: int, salt: str = "") -> Tick:
    digest = hashlib.sha256(f"tick {at_ms} {salt} {spec.name}".encode()).hexdigest()
    return Tick(at_ms, spec.session or f"s_{digest[16:40]}", f"run_{digest[:16]}")


def prompt_of(spec: ScheduleSpec, tick: Tick) -> Prompt:
    return spec.prompt.replace(run=tick.run, deadline_ms=spec.deadline_ms and tick.at_ms + spec.deadline_ms)


def due_ms(state: ScheduleState, now_ms: int) -> int:
    """When the schedule next needs a worker."""
    if state.pending:
        return now_ms + _SENDING_MS
    return NEVER_MS if state.is_paused else state.next_ms


def _cron(spec: ScheduleSpec) -> Cron:
    return Cron(spec.cron, spec.timezone)
