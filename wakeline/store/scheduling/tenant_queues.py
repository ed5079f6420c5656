"""What the due sets' lines hold, and what a claim asks of them. `lua/lib/due.lua` has the layout."""

from dataclasses import dataclass, field
from typing import NamedTuple

from wakeline.kernel.admission.checks import MAX_PRIORITY
from wakeline.kernel.log.commands import Prompt


class Offer(NamedTuple):
    """A tenant's highest priority in one line: how many sessions wait with it, and since when the first."""

    queue: str
    tenant: str
    priority: int
    since_ms: int
    sessions: int


@dataclass(slots=True)
class Order:
    """What to claim in one partition. An empty one only looks.

    `count` is for sessions in no line, of which plain prompts have `reserved` before work that goes on.
    `picks` counts those to take from lines, by queue, tenant and least priority.
    """

    count: int = 0
    reserved: int = 0
    picks: dict[tuple[str, str, int], int] = field(default_factory=dict)

    def pick(self, queue: str, tenant: str, priority: int = -MAX_PRIORITY, count: int = 1) -> None:
        self.picks[queue, tenant, priority] = self.picks.get((queue, tenant, priority), 0) + count


class Front(NamedTuple):
    """What a claim has left in a partition.

    `offers` are those of the tenants that follow `after` by name, which is None if the lines were not read.
    `horizons` has the last tenant of each line that may have more.
    """

    next_seconds: float
    has_going_on: bool = False
    has_plain: bool = False
    has_lined: bool = False
    after: str | None = None
    offers: tuple[Offer, ...] = ()
    horizons: tuple[str, ...] = ()


class Notice(NamedTuple):
    """A session has become due. `is_alone`: no other of its tenant is in that line."""

    partition: int
    kind: str
    tenant: str
    is_alone: bool


_KINDS = {b"": "plain", b"!": "going_on", b"+": "lined", b"=": "lined"}


def notice_of(payload: bytes) -> Notice | None:
    rest = payload.lstrip(b"0123456789")
    if not 0 < (digits := len(payload) - len(rest)) < 10:
        return None
    kind = _KINDS.get(rest[:1], "timer")
    return Notice(int(payload[:digits]), kind, rest[1:].decode(errors="replace"), rest[:1] == b"+")


def place_of(prompt: Prompt) -> str:
    """Where a session waits that has this prompt first. Empty for a plain one, which needs no line."""
    if prompt.tenant is None and not prompt.priority:
        return ""
    return f"{prompt.tenant or ''}\0{rank_of(prompt.priority)}"


def rank_of(priority: int) -> str:
    """Text of one width, which sorts the highest priority first."""
    return f"{MAX_PRIORITY - priority:07}"


def priority_of(rank: bytes) -> int:
    return MAX_PRIORITY - int(rank)
