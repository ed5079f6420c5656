"""Replays the chosen runs of one session, and gives each its verdict."""

import contextlib
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Collection, Sequence
from typing import Literal, TypeAlias

from wakeline.kernel.log.events import Event, RunEnded, RunFailed, RunResolved
from wakeline.kernel.types.definition import Definition
from wakeline.kernel.types.errors import NewerFormat, StorageError
from wakeline.kernel.types.messages import Usage, Value
from wakeline.replay import differences
from wakeline.replay.app import OpenApp
from wakeline.replay.live_budget import USED_UP
from wakeline.replay.playback import Playback
from wakeline.replay.recordings import Recording, Skipped, recordings

Definitions: TypeAlias = Callable[[str], Awaitable[Definition | None]]


class ReplayedRun(Value, frozen=True, omit_defaults=False):
    """`difference` is the first one of a `changed` run. `reason` says why one is `skipped` or an `error`.

    `untried_hooks` had been through a recorded value, so a change to their code may not show.
    With live models, a replay that reaches an end has its `usage`, and the run's own in `recorded_usage`.
    """

    session: str
    run: str
    verdict: Literal["same", "changed", "error", "skipped"]
    difference: str | None = None
    reason: str | None = None
    diff: tuple[str, ...] = ()
    untried_hooks: tuple[str, ...] = ()
    usage: Usage | None = None
    recorded_usage: Usage | None = None


async def replay_session(
    app: OpenApp,
    session: str,
    runs: Collection[str],
    pages: AsyncIterable[Sequence[Event]],
    definitions: Definitions,
) -> AsyncIterator[ReplayedRun]:
    left, rest = dict.fromkeys(runs), ReplayedRun(session, "", "skipped", reason="its session is gone")
    try:
        async for recording in recordings(pages, left):
            del left[(row := await _replayed(app, recording, definitions)).run]
            yield row
            if not left:
                return
    except (StorageError, NewerFormat) as error:
        rest = rest.replace(verdict="error", reason=str(error))
    for run in left:
        yield rest.replace(run=run)


async def _replayed(app: OpenApp, recording: Recording, definitions: Definitions) -> ReplayedRun:
    started, budget = recording.started, app.budget
    row = ReplayedRun(started.session, started.run or "", "skipped", reason=recording.why_skipped)
    if row.reason or recording.ended is None:
        return row
    plans = (each.plan for each in recording.events if type(each) is RunResolved)
    versions = [started.version, *(each.version for each in plans if each.replayable)]
    old = {found.name: found for each in versions if each and (found := await definitions(each))}
    recorded_usage = recording.ended.usage or Usage()
    try:
        playback = Playback(app, recording, old)
        async with budget.room_for_run(recorded_usage) if budget else contextlib.nullcontext():
            if budget and budget.is_used_up:
                raise Skipped(USED_UP)
            with recording.before.conversation.history.lent():
                await playback.play()
    except Skipped as skipped:
        return row.replace(reason=str(skipped))
    except Exception as error:
        return row.replace(verdict="error", reason=f"The replay raised {type(error).__name__}: {error}")
    ended = playback.events[-1]
    if budget and isinstance(ended, RunEnded):
        has_models = playback.answers.context.agent.code.models  # A remote agent's failure is a recorded one.
        if type(ended) is RunFailed and ended.kind.startswith("provider") and has_models:
            return row.replace(verdict="error", reason=ended.message)
        row = row.replace(usage=ended.usage or Usage(), recorded_usage=recorded_usage)
    return _compared(row, recording, playback)


def _compared(row: ReplayedRun, recording: Recording, playback: Playback) -> ReplayedRun:
    calls, state = [each.use for each in recording.before.conversation.open_calls], playback.state
    own = (each for each in recording.events if each.run == row.run)
    old = differences.facts_of(own, calls, {}, ())
    matched = {call: record.use for call, record in playback.answers.records.items()}
    stuck = [each.use.call for each in state.conversation.open_calls] or [""]
    new = differences.facts_of(playback.events, calls, matched, stuck if state.run else ())
    row = row.replace(untried_hooks=tuple(sorted(playback.answers.context.untried)))
    if old == new:
        return row.replace(verdict="same")
    return row.replace(
        verdict="changed", difference=differences.difference(old, new), diff=differences.diff(old, new)
    )
