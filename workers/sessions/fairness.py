"""How one worker shares its free slots. It does no I/O.

Three lanes take a slot in turn, while they have anybody:

- Work that goes on: takeovers, cancels, decisions and timers.
- The rotation of tenants. Of those in sight, the one that holds the fewest slots is next, and else the next
  by name. It starts its highest priority, from whichever partition. Prompts with no tenant count as one.
- Quiet tenants, when there are too many tenants to have all in sight.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from wakeline.store.scheduling.tenant_queues import Front, Notice, Offer, Order

_BUSY_SECONDS = 10
_MOST_TENANTS_KEPT = 8192
_MAX_PLANNED = 256

Orders: TypeAlias = defaultdict[int, Order]
Kept = TypeVar("Kept")


@dataclass(slots=True)
class _Source:
    """Where a tenant's next sessions can come from. With no `offer`, they are plain prompts."""

    partition: int
    offer: Offer | None
    priority: int
    since: int
    sessions: float
    taken: int = 0

    def order(self) -> tuple[int, bool, int, int]:
        return -self.priority, self.taken >= self.sessions, self.taken, self.since


class Fairness:
    def __init__(self, partitions: int) -> None:
        self.last = ""
        """The tenant that had the last turn."""
        self.unseen = set(range(partitions))
        """The partitions to look at before choosing."""
        self.lined: dict[int, Front] = {}
        self._going_on: set[int] = set()
        self._plain: set[int] = set()
        self._crowded: set[int] = set()
        """The partitions that have more tenants waiting than are in sight."""
        self._busy_until: dict[str, float] = {}
        self._quiet: dict[str, tuple[int, str]] = {}
        self._lanes = ["going_on", "quiet", "rotation"]
        self._is_odd_round = False

    def hear(self, notice: Notice, queue: str, now: float) -> None:
        if notice.kind == "plain":
            self._plain.add(notice.partition)
        elif notice.kind == "going_on":
            self._going_on.add(notice.partition)
        elif notice.kind == "lined":
            self.unseen.add(notice.partition)
            # A tenant is quiet until it has two sessions waiting.
            tenant = notice.tenant
            if self._quiet.pop(tenant, None) or not notice.is_alone or now < self._busy_until.get(tenant, 0):
                _keep(self._busy_until, tenant, now + _BUSY_SECONDS)
            else:
                _keep(self._quiet, tenant, (notice.partition, queue))

    def forget(self, partition: int) -> None:
        """Before a claim, so that a notice which comes during it still counts."""
        for each in (self.unseen, self._going_on, self._plain):
            each.discard(partition)

    def learn(self, partition: int, front: Front) -> None:
        self.lined.pop(partition, None)
        if front.has_going_on:
            self._going_on.add(partition)
        if front.has_plain:
            self._plain.add(partition)
        if front.horizons:
            self._crowded.add(partition)
        else:
            self._crowded.discard(partition)
        if front.offers:
            self.lined[partition] = front
        elif front.has_lined:
            self.unseen.add(partition)

    def to_look_at(self, ready: Iterable[int]) -> set[int]:
        """`ready` partitions may have work. With no line anywhere, a claim is the cheaper way to find out."""
        if not self.lined:
            return set(self.unseen)
        passed = {number for number, front in self.lined.items() if _is_passed(front, self.last)}
        return self.unseen | passed | (set(ready) - self._plain - self._going_on)

    def plan(self, free: int, ready: Sequence[int], held: Iterable[str]) -> dict[int, Order]:
        """`ready` has those that have waited longest first. `held` has the tenant of each slot in use."""
        if not self._crowded:
            self._quiet.clear()
        if not self.lined:
            return self._share(free, ready)
        orders: Orders = defaultdict(Order)
        lanes = {
            "going_on": self._serve_going_on(orders, ready),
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
        """About how many that wait have a better right to a slot than its holder's next run."""
        ahead = len(self._going_on)
        if not self.lined and not (self._plain and (tenant or priority < 0)):
            return ahead
        waiting, slots = Counter[str](), Counter(held)
        for other, sources in self._sources(list(self._plain)).items():
            for each in sources:
                if other != tenant or each.priority > priority:
                    waiting[other] += each.offer.sessions if each.offer else 1
        ahead += waiting.pop(tenant, 0)
        for other, sessions in waiting.items():
            ahead += min(sessions, max((slots[tenant] - slots[other]) // 2, not slots[other]))
        return ahead

    def _share(self, free: int, ready: Sequence[int]) -> dict[int, Order]:
        """With no line, partitions get equal shares. Every other time, work that goes on is first."""
        self._is_odd_round = is_odd = not self._is_odd_round
        if is_odd and self._going_on:
            ready = sorted(ready, key=lambda number: number not in self._going_on)
        ready, orders = ready[:free], {}
        for place, number in enumerate(ready):
            count = free // len(ready) + (place < free % len(ready))
            has_both = number in self._going_on and number in self._plain
            orders[number] = Order(count, (count + (not is_odd)) // 2 if has_both else 0)
        return orders

    # A lane yields True for each slot that it takes, and False if Redis must be asked before anybody goes on.

    def _serve_going_on(self, orders: Orders, ready: Sequence[int]) -> Iterator[bool]:
        for number in itertools.cycle([each for each in ready if each in self._going_on]):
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
        horizons = [_distance(first, each) for front in self.lined.values() for each in front.horizons]
        horizon = min(horizons, default=None)
        tenants = [each for each in sources if horizon is None or _distance(first, each) <= horizon]
        while tenants:
            tenant = min(tenants, key=lambda each: (held[each], _distance(self.last, each)))
            source = min(sources[tenant], key=_Source.order)
            if source.taken >= source.sessions:
                if any(not each.taken for each in sources[tenant]):
                    # What is behind the offers that are used up may be higher than the others.
                    yield False
                tenants.remove(tenant)
                continue
            if source.offer:
                orders[source.partition].pick(source.offer.queue, tenant, source.priority)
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
            yield False

    def _sources(self, ready: Sequence[int]) -> dict[str, list[_Source]]:
        sources = defaultdict(list)
        for number, front in self.lined.items():
            for offer in front.offers:
                sources[offer.tenant].append(
                    _Source(number, offer, offer.priority, offer.since_ms, offer.sessions)
                )
        for place, number in enumerate(ready):
            if number in self._plain:
                sources[""].append(_Source(number, None, 0, place, math.inf))
        return sources


def _distance(last: str, tenant: str) -> tuple[bool, str]:
    """Sorts tenants as their turns come after `last`. Text sorts here as its UTF-8 does in Redis."""
    return tenant <= last, tenant


def _is_passed(front: Front, last: str) -> bool:
    """Whether the rotation has gone past all that was seen of some line."""
    after = front.after or ""
    return last != after and any(_distance(after, last) >= _distance(after, each) for each in front.horizons)


def _keep(newest: dict[str, Kept], tenant: str, value: Kept) -> None:
    newest.pop(tenant, None)
    newest[tenant] = value
    if len(newest) > _MOST_TENANTS_KEPT:
        del newest[next(iter(newest))]
