"""The table of what a run waits for. A branch has a table of its own.

Events open and close the entries, so the table is a fold too. A `WaitKind` says what a kind's signals, its
expiry and a cancel do. A new kind of wait is one module, its events, its signal in `commands.Signal`, and its
`WAITS` in `decide.WAIT_KINDS`. Neither the runner nor the store changes.
`tests/workers/sessions/test_waits.py` adds one.
"""

from wakeline.kernel.log.events import Wait
from wakeline.kernel.types.messages import Value

# A run has at most one wait of each of these kinds, so the kind is also its id.
DEADLINE, RETRY, RATE_LIMIT, CHOICE = "deadline", "retry", "rate_limit", "choice"
CHILD, TOOL_RETRY, RECORD = "child", "tool_retry", "record"
_CLOCK_STEP_MS = 2000


def tool_retry_id(call: str) -> str:
    """Not the call's own id: a wait under that means that its tool will not run again."""
    return f"{TOOL_RETRY}:{call}"


class OpenWait(Value, frozen=True):
    """One thing that a run waits for. `id` is the call that waits, if one does. It expires at `due_ms`.

    `source` is what is waited for: a child session, or a provider account. `listed` is the entry that
    `run_waiting` has for a wait that someone outside can settle. A pause has `since_ms`, and is over if the
    clock steps back to well before that. `forwarded` is set once a child has been asked to end the wait: it
    is the id of the signal that went with that, if any.
    """

    kind: str
    id: str
    due_ms: int | None = None
    source: str = ""
    listed: Wait | None = None
    since_ms: int = 0
    opened_ms: int = 0
    forwarded: str | None = None
    last_steered_by: str = ""
    """As the table had it when this wait opened."""

    @property
    def tool(self) -> str:
        return self.listed.tool if self.listed else ""

    def is_due(self, now_ms: int) -> bool:
        return self.due_ms is not None and not self.since_ms - _CLOCK_STEP_MS <= now_ms < self.due_ms


class Waits(Value, frozen=True):
    open: dict[str, OpenWait] = {}
    is_parked: bool = False
    """The last `run_waiting` still holds."""
    closed_in_children: frozenset[tuple[str, str, str]] = frozenset()
    """The child, id and kind of children's waits that are over, since a `ChildAsks` may come again."""
    last_steered_by: str = ""
    """The last prompt that has ended a sleep of this run."""

    def plus(self, wait: OpenWait) -> "Waits":
        return self.replace(open=self.open | {wait.id: wait})

    def minus(self, *ids: str) -> "Waits":
        if self.open.keys().isdisjoint(ids):
            return self
        return self.replace(open={name: wait for name, wait in self.open.items() if name not in ids})

    def is_pending(self, id: str, now_ms: int) -> bool:
        """Whether this wait is open, and not yet due."""
        wait = self.open.get(id)
        return wait is not None and not wait.is_due(now_ms)

    @property
    def listed(self) -> tuple[Wait, ...]:
        return tuple([wait.listed for wait in self.open.values() if wait.listed and wait.forwarded is None])
