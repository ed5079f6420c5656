"""A step as the function asks for it, and as the journal keeps track of it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from wakeline.kernel.log import events
from wakeline.kernel.log.commands import ToolWait
from wakeline.kernel.types.definition import EffectClass, ToolSpec
from wakeline.kernel.types.messages import JsonObject
from wakeline.kernel.types.steps import StepKind
from wakeline.workers.tools.decorator import Tool

Outcome = events.ToolExecuted | events.ToolBlocked


class Ask(NamedTuple):
    """A step as the function wants it. `arguments` take `size` bytes, and are made from `source`.

    `read` turns its outcome into a value, or raises.
    """

    kind: StepKind
    tool: str
    arguments: JsonObject
    read: Callable[[Outcome], Any]
    size: int = 0
    source: Any = None
    spec: ToolSpec | None = None
    code: Tool[..., Any] | None = None
    wait: ToolWait | None = None

    @property
    def effect(self) -> EffectClass:
        return self.spec.effect if self.spec else "read"

    @property
    def room(self) -> str:
        """Each of these has its own limit, so that no time-out or call queues behind other waits."""
        return "calls" if self.spec else "sleeps" if self.kind == "sleep" else "waits"


@dataclass(slots=True, eq=False)
class Entry:
    """One step. It is claimed once it has an `ask`, and void while the log has no call that counts for it.

    `since_ms` is when it was first asked for, and `place` where it was first logged.
    """

    name: str
    ask: Ask | None = None
    future: asyncio.Future[Any] | None = None
    logged: events.StepScheduled | None = None
    update: "Update | None" = None
    attempts: int = 0
    since_ms: int = 0
    place: int = 0
    started: EffectClass | None = None
    is_cancelled: bool = False
    is_void: bool = True
    stopped_child: str = ""
    edited: JsonObject | None = None
    """The arguments that an approver has put in the place of the function's."""

    @property
    def is_awaited(self) -> bool:
        return self.future is not None and not self.future.done()


class Update(NamedTuple):
    """A step's outcome, or with no `entry`, a cancel. `place` is its order in the log."""

    place: int
    at_ms: int
    entry: Entry | None = None
    outcome: Outcome | None = None
