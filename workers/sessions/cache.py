"""The states of the sessions that this worker held last, so that a turn does not read the whole log again.

Only sessions of over 32 events are kept. The notice that wakes one names this worker, and the others leave it
10 ms to claim. A delete evicts.
"""

from collections import OrderedDict
from typing import NamedTuple

from wakeline.kernel.history.history import History
from wakeline.kernel.state.checkpoints import Checkpoint
from wakeline.workers.common.memory import memory_of


class _Entry(NamedTuple):
    cached: tuple[Checkpoint, int]
    history_bytes: int
    bytes: int


class SessionCache:
    """Drops the least recently used past `max_bytes`. An entry is checked against the log before use."""

    def __init__(self, max_bytes: int) -> None:
        self.bytes = 0
        self._max_bytes = max_bytes
        self._entries: OrderedDict[bytes, _Entry] = OrderedDict()
        self._lent: dict[bytes, _Entry | None] = {}

    def take(self, session: bytes) -> tuple[Checkpoint, int] | None:
        """The state, and the number of events since its stored checkpoint. `give_back` must follow."""
        entry = self._lent[session] = self._pop(session)
        return entry.cached if entry else None

    def give_back(self, session: bytes, cached: tuple[Checkpoint, int] | None) -> None:
        """The state is dropped if the session was deleted since `take`."""
        if cached and session in self._lent:
            entry = _measured(cached, self._lent[session])
            if entry.bytes <= self._max_bytes:
                self._entries[session] = entry
                self.bytes += entry.bytes
            while self.bytes > self._max_bytes:
                self._pop(next(iter(self._entries)))
        self._lent.pop(session, None)

    def on_deleted(self, session: bytes | None) -> None:
        """None means that notices may have been missed."""
        for each in [*self._entries, *self._lent] if session is None else [session]:
            self._pop(each)
            self._lent.pop(each, None)

    def _pop(self, session: bytes) -> _Entry | None:
        entry = self._entries.pop(session, None)
        self.bytes -= entry.bytes if entry else 0
        return entry


def _measured(cached: tuple[Checkpoint, int], earlier: _Entry | None) -> _Entry:
    """If the history has only grown since `earlier`, only its new messages are measured."""
    history, known, history_bytes = cached[0].state.conversation.history, 0, 0
    old = earlier.cached[0].state.conversation.history if earlier else History()
    if earlier and 0 < len(old) <= len(history) and history[len(old) - 1] is old[-1] and history[0] is old[0]:
        known, history_bytes = len(old), earlier.history_bytes
    history_bytes += memory_of(history[known:])
    return _Entry(cached, history_bytes, history_bytes + history.memo.get("bytes", 0) + memory_of(cached))
