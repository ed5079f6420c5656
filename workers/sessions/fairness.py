"""Decides which waiting sessions get a worker's free slots. It does no I/O.

Slots go round-robin to three lanes, skipping empty ones:
- Runs in progress: takeovers, cancels, decisions and timers.
- The rotation of tenants. Of the tenants that claims have reported, the one with the fewest slots is next,
  and ties go by name. Its highest priority starts, in any partition. Prompts with no tenant count as one.
- Quiet tenants, which have one session waiting, when there are too many tenants for claims to report all.

No script sees two partitions, so the choice is made here. A claim reports the best priority of the next 16
tenants by name. The worker merges these reports, and names its picks in its next claims. A report that is out
of date costs a round trip. Between two runs, a runner asks whether to give its slot up.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from wakeline.store.scheduling.tenant_queues import ClaimRequest, Notice, PartitionStatus, TenantBacklog

_BUSY_SECONDS = 10
_MAX_TENANTS_KEPT = 8192
_MAX_PLANNED = 256

Orders: TypeAlias = defaultdict[int, ClaimRequest]
Kept = TypeVar("Kept")


@dataclass(slots=True)
class _Source:
    """Where a tenant's next sessions can come from. With no `backlog`, they are plain prompts."""

    partition: int
    backlog: TenantBacklog | None
    priority: int
    since: int
    sessions: float
    taken: int = 0

    def sort_key(self) -> tuple[int, bool, int, int]:
        return -self.priority, self.taken >= self.sessions, self.taken, self.since


class Fairness:
    def __init__(self, partitions: int) -> None:
        self.last = ""
        """The tenant that got the last slot."""
        self.unseen = set(range(partitions))
        """The partitions whose status must be read before slots are assigned."""
        self.with_queues: dict[int, PartitionStatus] = {}
        self.capped: Collection[str] = ()
        """The tenants that have all the slots that they may, and are passed over."""
        self._in_progress: set[int] = set()
        self._plain: set[int] = set()
        self._crowded: set[int] = set()
        """The partitions that have more tenants waiting than a claim reports."""
        self._busy_until: dict[str, float] = {}
        self._quiet: dict[str, tuple[int, str]] = {}
        self._lanes = ["in_progress", "quiet", "rotation"]
        self._is_odd_round = False

    @property
    def has_tenants_waiting(self) -> bool:
        statuses = self.with_queues.values()
        return any(each.tenant not in self.capped for status in statuses for each in status.backlogs)

    def on_notice(self, notice: Notice, queue: str, now: float) -> None:
        if notice.kind == "plain":
            self._plain.add(notice.partition)
        elif notice.kind == "in_progress":
            self._in_progress.add(notice.partition)
        elif notice.kind == "tenant_queue":
            self.unseen.add(notice.partition)
            # A tenant is quiet until it has two sessions waiting.
            tenant = notice.tenant
            if self._quiet.pop(tenant, None) or not notice.is_alone or now < self._busy_until.get(tenant, 0):
                _keep(self._busy_until, tenant, now + _BUSY_SECONDS)
            else:
                _keep(self._quiet, tenant, (notice.partition, queue))

    def forget(self, partition: int) -> None:
        """Clear a partition's flags before a claim, so that a notice which comes during it still counts."""
        for each in (self.unseen, self._in_progress, self._plain):
            each.discard(partition)

    def learn(self, partition: int, status: PartitionStatus) -> None:
        self.with_queues.pop(partition, None)
        if status.has_in_progress:
            self._in_progress.add(partition)
        if status.has_plain:
            self._plain.add(partition)
        if status.horizons:
            self._crowded.add(partition)
        else:
            self._crowded.discard(partition)
        if status.backlogs:
            self.with_queues[partition] = status
        elif status.has_tenant_queue:
            self.unseen.add(partition)

    def to_look_at(self, ready: Iterable[int]) -> set[int]:
        """The partitions whose status to read first. With no tenant queue, `ready` ones are just claimed."""
        if not self.with_queues:
            return set(self.unseen)
        passed = {number for number, status in self.with_queues.items() if _is_passed(status, self.last)}
        return self.unseen | passed | (set(ready) - self._plain - self._in_progress)

    def plan(self, free: int, ready: Sequence[int], held: Iterable[str]) -> dict[int, ClaimRequest]:
        """What to claim, by partition. `ready` is oldest first; `held` has the tenant of each busy slot."""
        if not self._crowded:
            self._quiet.clear()
        if not self.with_queues:
            return self._share(free, ready)
        orders: Orders = defaultdict(ClaimRequest)
        lanes = {
            "in_progress": self._serve_in_progress(orders, ready),
            "quiet": self._serve_quiet(orders),
            "rotation": self._rotate(orders, ready, Counter(held)),
        }
        for _ in range(min(free, _MAX_PLANNED)):
            for name in self._lanes:
                if (is_served := next(lanes[name], None)) is not None:
                    break
            if not is_served:
                break
            self._lanes.remove(name)
            self._lanes.append(name)
        return orders

    def count_ahead(self, tenant: str, priority: int, held: Iterable[str]) -> int:
        """About how many waiting sessions should get a slot before a run of this tenant and priority."""
        ahead = len(self._in_progress)
        if not self.with_queues and not (self._plain and (tenant or priority < 0)):
            return ahead
        waiting, slots = Counter[str](), Counter(held)
        for other, sources in self._sources(list(self._plain)).items():
            for each in sources:
                if other != tenant or each.priority > priority:
                    waiting[other] += each.backlog.sessions if each.backlog else 1
        ahead += waiting.pop(tenant, 0)
        for other, sessions in waiting.items():
            ahead += min(sessions, max((slots[tenant] - slots[other]) // 2, not slots[other]))
        return ahead

    def _share(self, free: int, ready: Sequence[int]) -> dict[int, ClaimRequest]:
        """With no tenant queue, partitions share equally. Runs in progress go first every other round."""
        self._is_odd_round = is_odd = not self._is_odd_round
        if is_odd and self._in_progress:
            ready = sorted(ready, key=lambda number: number not in self._in_progress)
        ready, orders = ready[:free], {}
        for place, number in enumerate(ready):
            count = free // len(ready) + (place < free % len(ready))
            has_both = number in self._in_progress and number in self._plain
            orders[number] = ClaimRequest(count, (count + (not is_odd)) // 2 if has_both else 0)
        return orders

    # A lane yields True for each slot that it takes, and False if Redis must be asked first.

    def _serve_in_progress(self, orders: Orders, ready: Sequence[int]) -> Iterator[bool]:
        for number in itertools.cycle([each for each in ready if each in self._in_progress]):
            orders[number].count += 1
            yield True

    def _serve_quiet(self, orders: Orders) -> Iterator[bool]:
        while self._quiet:
            tenant = next(iter(self._quiet))
            number, queue = self._quiet.pop(tenant)
            orders[number].pick(queue, tenant)
            yield True

    def _rotate(self, orders: Orders, ready: Sequence[int], held: Counter[str]) -> Iterator[bool]:
        sources, first = self._sources(ready), self.last
        horizons = [
            _distance(first, each) for status in self.with_queues.values() for each in status.horizons
        ]
        horizon = min(horizons, default=None)
        tenants = [each for each in sources if horizon is None or _distance(first, each) <= horizon]
        while tenants:
            tenant = min(tenants, key=lambda each: (held[each], _distance(self.last, each)))
            source = min(sources[tenant], key=_Source.sort_key)
            if source.taken >= source.sessions:
                if any(not each.taken for each in sources[tenant]):
                    # Sessions behind a used-up backlog may outrank the tenant's other sources.
                    yield False
                tenants.remove(tenant)
                continue
            if source.backlog:
                orders[source.partition].pick(source.backlog.queue, tenant, source.priority)
            else:
                orders[source.partition].count += 1
                orders[source.partition].reserved += 1
            source.taken += 1
            held[tenant] += 1
            self.last = tenant
            if horizon:
                tenants = [each for each in tenants if _distance(first, each) > _distance(first, tenant)]
            yield True
        if horizon:
            if self.capped and self.last == first:  # Or those in sight would hide the rest for good.
                self.last = horizon[1]
            yield False

    def _sources(self, ready: Sequence[int]) -> dict[str, list[_Source]]:
        sources = defaultdict(list)
        for number, status in self.with_queues.items():
            for backlog in status.backlogs:
                source = _Source(number, backlog, backlog.priority, backlog.since_ms, backlog.sessions)
                if backlog.tenant not in self.capped:
                    sources[backlog.tenant].append(source)
        for place, number in enumerate(ready):
            if number in self._plain:
                sources[""].append(_Source(number, None, 0, place, math.inf))
        return sources


def _distance(last: str, tenant: str) -> tuple[bool, str]:
    """Sorts tenants in rotation order, after `last`. Text sorts here as its UTF-8 does in Redis."""
    return tenant <= last, tenant


def _is_passed(status: PartitionStatus, last: str) -> bool:
    """Whether the rotation has gone past the last reported tenant of some tenant queue."""
    after = status.after or ""
    return last != after and any(_distance(after, last) >= _distance(after, each) for each in status.horizons)


def _keep(newest: dict[str, Kept], tenant: str, value: Kept) -> None:
    newest.pop(tenant, None)
    newest[tenant] = value
    if len(newest) > _MAX_TENANTS_KEPT:
        del newest[next(iter(newest))]
