"""A session's state, rebuilt from its log since the last compaction."""

from typing import NamedTuple

from wakeline.kernel.inputs import Input, LogDamaged
from wakeline.kernel.log.commands import Cancel
from wakeline.kernel.log.commits import Position, damaged_log
from wakeline.kernel.log.events import Commit, ContextCompacted, Event
from wakeline.kernel.run.lifecycle import RESTORED
from wakeline.kernel.state.checkpoints import Checkpoint
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.state import RunState, State
from wakeline.kernel.types.errors import StorageError
from wakeline.projections.audit import Audit
from wakeline.store.scheduling.leases import Lease
from wakeline.store.sessions import checkpoints, lineage, log
from wakeline.store.sessions.inbox import InboxPage
from wakeline.store.store import Store

_SHORT_LOG = 64
"""In events. Reading one whole is cheaper than asking for its checkpoint."""


class Loaded(NamedTuple):
    state: State
    position: Position
    news: list[Input]


async def load(store: Store, lease: Lease, mail: InboxPage, damage: str | None) -> Loaded:
    """Of a damaged log, only enough is kept to give each of its prompts an outcome."""
    if damage is None:
        try:
            state = await _folded(store, lease, mail.position)
        except StorageError as error:
            damage = str(error)
        else:
            return Loaded(state, mail.position, await _cancel_on_its_way(store, state, mail))
    run = None
    if mail.run:
        marks = await log.prompts(store, lease.keys)
        joined = [each for each, (start, end, _) in marks.items() if start and not end and each != mail.run]
        run = RunState(mail.run, lease.agent, mail.run, joined=tuple(joined))
    end = await log.writable_end(store, lease.keys, mail.position)
    return Loaded(State(run=run), end, [LogDamaged(damage)])


async def _cancel_on_its_way(store: Store, state: State, mail: InboxPage) -> list[Input]:
    """A child's cancel comes from its parent's worker, which may be later than its own, or down."""
    child = state.run or next((prompt for _, prompt in mail.prompts), None)
    if any(type(signal) is Cancel and signal.reason == RESTORED for _, signal in mail.signals):
        return []  # A plain cancel would come first, and say that its calls did not run.
    if child and (parent := child.parent) and await lineage.is_called_off(store, parent.session, parent.run):
        return [Cancel(child.id if isinstance(child, RunState) else child.run, "cancel")]
    return []


async def _folded(store: Store, lease: Lease, end: Position) -> State:
    keys, is_long = lease.keys, end.seq > _SHORT_LOG
    fold, after = _Fold(keys.session, State()), Position()
    if is_long and (saved := await checkpoints.latest(store, keys)) and saved.seq < end.seq:
        events = await log.commit_holding(store, keys, saved.seq)
        if events and log.end_of(events).commit == saved.commit:
            fold, after = _Fold(keys.session, saved.state), log.end_of(events)
            fold.see([event for event in events if event.seq > saved.seq])
    async for events in log.pages(store, keys, after, end):
        fold.see(events)
    if is_long and fold.checkpoint:
        await checkpoints.save(store, lease, fold.checkpoint)
    return fold.state


class _Fold:
    """A sound chain can still hold nonsense, and going on from it could run a `write` tool again."""

    def __init__(self, session: str, state: State) -> None:
        self.state = state
        self.checkpoint: Checkpoint | None = None
        """That of the last compaction that was seen."""
        self._session, self._audit = session, Audit()
        if state.run:
            self._audit.begin_within(
                state.run.id, state.run.joined, state.unknown_calls, is_calling=state.run.reasoning
            )

    def see(self, events: list[Event]) -> None:
        self._audit.see(events)
        if self._audit.faults:
            fault = self._audit.faults[0].removesuffix(".")
            raise damaged_log(self._session, f"its events make no sense. {fault}")
        for event in events:
            try:
                self.state = apply(self.state, event)
            except Exception as error:
                raise damaged_log(
                    self._session, f"the event at {event.seq} cannot be applied ({error})"
                ) from None
            if type(event) is ContextCompacted:
                commit = next(each for each in events if type(each) is Commit and each.seq > event.seq)
                self.checkpoint = Checkpoint(event.seq, commit.id, self.state)
