"""Tenant queues, which order a due set's sessions by tenant and priority. See `lua/lib/due.lua`."""

from dataclasses import dataclass, field
from typing import NamedTuple

from wakeline.kernel.admission.checks import MAX_PRIORITY
from wakeline.kernel.log.commands import Prompt


class TenantBacklog(NamedTuple):
    """A tenant's sessions of its highest priority in one tenant queue: how many, and since when."""

    queue: str
    tenant: str
    priority: int
    since_ms: int
    sessions: int


@dataclass(slots=True)
class ClaimRequest:
    """What to claim in one partition. An empty request claims nothing, and only gets the status.

    `count` is for sessions in no tenant queue; `reserved` of these go to plain prompts before runs in
    progress. `picks` counts the sessions to take from tenant queues, by due set, tenant and least priority.
    """

    count: int = 0
    reserved: int = 0
    picks: dict[tuple[str, str, int], int] = field(default_factory=dict)

    def pick(self, queue: str, tenant: str, priority: int = -MAX_PRIORITY, count: int = 1) -> None:
        self.picks[queue, tenant, priority] = self.picks.get((queue, tenant, priority), 0) + count


class PartitionStatus(NamedTuple):
    """What still waits in a partition after a claim.

    `backlogs` covers the tenants that follow `after` by name. `after` is None if no tenant queue was read.
    `horizons` has the last reported tenant of each queue that may hold more tenants.
    """

    next_seconds: float
    has_in_progress: bool = False
    has_plain: bool = False
    has_tenant_queue: bool = False
    after: str | None = None
    backlogs: tuple[TenantBacklog, ...] = ()
    horizons: tuple[str, ...] = ()


class Notice(NamedTuple):
    """A session has become due. `is_alone`: its tenant has no other session in that tenant queue."""

    partition: int
    kind: str
    tenant: str
    is_alone: bool


_KINDS = {b"": "plain", b"!": "in_progress", b"+": "tenant_queue", b"=": "tenant_queue"}


def notice_of(payload: bytes) -> Notice | None:
    rest = payload.lstrip(b"0123456789")
    if not 0 < (digits := len(payload) - len(rest)) < 10:
        return None
    kind = _KINDS.get(rest[:1], "timer")
    return Notice(int(payload[:digits]), kind, rest[1:].decode(errors="replace"), rest[:1] == b"+")


def place_of(prompt: Prompt) -> str:
    """The tenant queue position of a session whose next prompt this is. Empty for a plain prompt."""
    if prompt.tenant is None and not prompt.priority:
        return ""
    return f"{prompt.tenant or ''}\0{rank_of(prompt.priority)}"


def rank_of(priority: int) -> str:
    """The priority as fixed-width text, which sorts the highest priority first."""
    return f"{MAX_PRIORITY - priority:07}"


def priority_of(rank: bytes) -> int:
    return MAX_PRIORITY - int(rank)
