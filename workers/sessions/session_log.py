"""Loads a leased session's state from the cache, a checkpoint or the log, and updates the first two.

A checkpoint is saved after a compaction, and every 128 events. A state over 64 kB is saved less often, in
proportion to its size, so each turn costs the same. A state is cached or saved only where no branch and no
call of a reply is open, since the audit of the tail starts there.
"""

from wakeline.kernel.inputs import Input, LogDamaged
from wakeline.kernel.log.commands import Cancel
from wakeline.kernel.log.commits import Position, damaged_log, require_known, unseal
from wakeline.kernel.log.events import ContextCompacted, Event
from wakeline.kernel.run.lifecycle import RESTORED
from wakeline.kernel.state.checkpoints import Checkpoint, encode, is_at_rest
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.run_state import RunState
from wakeline.kernel.state.state import State, as_logged
from wakeline.kernel.types.errors import NewerFormat, StorageError
from wakeline.projections.audit import Audit
from wakeline.store.scheduling.leases import Lease
from wakeline.store.sessions import checkpoints, lineage, log
from wakeline.store.sessions.inbox import InboxPage
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions.cache import SessionCache

_CHECKPOINT_EVENTS = 128
_SHORT_LOG = 32
"""In events. A log this short is cheap to read whole, and most sessions never outgrow it."""
_CHECKPOINT_BYTES_PER_EVENT = 512
"""A large state is saved less often, so that the cost of saving stays the same for each turn."""
_BROUGHT_BACK_BYTES = 1 << 20
"""A session that comes back from the archive gets a checkpoint at once, if its state is under this."""


class SessionLog:
    def __init__(self, services: Services, cache: SessionCache, lease: Lease) -> None:
        self.position = Position()
        self._services, self._cache, self._lease = services, cache, lease
        self._cached = cache.take(lease.keys.name)
        """The last state at rest, and the number of events between the stored checkpoint and it."""
        self._size = self._unsaved = 0
        self._has_compacted = self._is_back = False

    async def load(self, page: InboxPage, damage: str | None) -> tuple[State, list[Input]]:
        """Load the state. For a damaged log, it is only enough to fail each prompt. Raises NewerFormat."""
        store, keys = self._services.store, self._lease.keys
        self._lease.life = page.stub.life
        self._lease.is_cached = self._is_worth_keeping(page.position)
        if damage is None:
            try:
                state = await self._fold_to(page.position)
                self._is_back = 0 < page.stub.seq == page.position.seq and self._size < _BROUGHT_BACK_BYTES
                return state, await _cancel_from_parent(self._services, state, page)
            except NewerFormat:
                raise
            except StorageError as error:
                damage = str(error)
        run = None
        if page.run:
            marks = await log.prompts(store, keys)
            joined = [each for each, at in marks.items() if at.start and not at.end and each != page.run]
            run = RunState(page.run, self._lease.agent, page.run, joined=tuple(joined))
        self.position, self._cached = await log.writable_end(store, keys, page.position), None
        return State(run=run), [LogDamaged(damage)]

    def advance(self, position: Position, state: State, events: list[Event], size: int) -> None:
        """Move past one commit of `size` bytes, after which the session is in `state`."""
        self._size += size
        self._unsaved += position.seq - self.position.seq
        self._has_compacted = self._has_compacted or ContextCompacted in map(type, events)
        self.position = position
        self._lease.is_cached = self._is_worth_keeping(position)
        if self._lease.is_cached and is_at_rest(state) and not state.damage:
            self._cached = Checkpoint(position, state, self._size), self._unsaved

    def save_if_due(self) -> None:
        if self._cached is None or self._cached[0].position != self.position or not self._lease.is_cached:
            return
        interval = max(_CHECKPOINT_EVENTS, self._size // _CHECKPOINT_BYTES_PER_EVENT)
        if self._has_compacted or self._is_back or self._unsaved >= interval:
            saved = Checkpoint(self.position, as_logged(self._cached[0].state))
            encoded, self._size = encode(saved, checkpoints.FOLD, has_files=bool(self._lease.life))
            store, keys, is_compacted = self._services.store, self._lease.keys, self._has_compacted
            self._services.spawn(
                checkpoints.save(store, keys, self.position, encoded, is_compacted=is_compacted)
            )
            self._cached, self._unsaved, self._has_compacted = (saved.replace(size=self._size), 0), 0, False
            self._is_back = False

    def close(self) -> None:
        entry = self._cached if self._lease.is_cached else None
        entry = entry and (entry[0].replace(state=as_logged(entry[0].state)), entry[1])
        self._cache.give_back(self._lease.keys.name, entry)

    def _is_worth_keeping(self, position: Position) -> bool:
        """A state at hand also lets a session go on while the archive is away."""
        return position.seq > _SHORT_LOG or bool(self._lease.life)

    async def _fold_to(self, end: Position) -> State:
        """A cached or stored state is used only if the log still holds the commit that it was made at."""
        if self._cached and (state := await self._fold_from(*self._cached, end)):
            return state
        if self._is_worth_keeping(end):
            saved = await checkpoints.latest(self._services.store, self._lease.keys)
            if saved and (state := await self._fold_from(saved, 0, end)):
                return state
        return await self._fold_from(Checkpoint(), 0, end) or State()

    async def _fold_from(self, start: Checkpoint, unsaved: int, end: Position) -> State | None:
        store, keys, state = self._services.store, self._lease.keys, start.state
        state = as_logged(state) if start.position.seq else state
        self.position, self._size, self._unsaved = start.position, start.size, unsaved
        self._cached, self._has_compacted = (start, unsaved), False
        # A state has the content of its last commit already.
        is_hollow = bool(start.position.seq and self._lease.life)
        last = start.position.seq if is_hollow else end.seq
        page = await log.commits(store, keys, start.position.seq, last, hollow=is_hollow) if end.seq else []
        if start.position.seq and not (page and page.pop(0).position == start.position):
            return None
        audit = None
        while self.position != end:
            page = page or await log.commits(store, keys, self.position.seq + 1, end.seq)
            if not page:
                raise damaged_log(keys.session, f"it does not reach its last commit, at {end.seq}")
            sealed, audit = page.pop(0), audit or Audit(state)
            events = unseal(keys.session, sealed, self.position)
            state = _checked_fold(state, events, audit)
            self.advance(sealed.position, state, events, sealed.size)
        return state


def _checked_fold(state: State, events: list[Event], audit: Audit) -> State:
    """Audit and fold a commit. Invalid events in an intact chain could make a `write` tool run twice."""
    session = events[0].session
    require_known(events)
    audit.see(events)
    if audit.faults:
        raise damaged_log(session, f"its events make no sense. {audit.faults[0].removesuffix('.')}")
    for event in events:
        try:
            state = apply(state, event)
        except Exception as error:
            raise damaged_log(session, f"the event at {event.seq} cannot be applied ({error})") from None
    return state


async def _cancel_from_parent(services: Services, state: State, page: InboxPage) -> list[Input]:
    """Cancel a child's run if its parent is ending. The parent's cancel may be late, or its worker down."""
    if any(type(signal) is Cancel and signal.reason == RESTORED for _, signal in page.signals):
        return []  # A plain cancel would come first, and say that its calls did not run.
    queued = [(each.run, each.parent) for _, each in page.prompts[:1]]
    runs = [(state.run.id, state.run.sender.parent)] if state.run else queued
    for run, parent in runs:
        if parent and await lineage.is_ending(services.store, parent.session, parent.run):
            return [Cancel(run, "cancel")]
    return []
