"""Who may write a session: claims from the due sets, renewals, and what waits unclaimed."""

import asyncio
import math
import secrets
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from wakeline.store.connection.channel import Argument
from wakeline.store.keys import Partition, SessionKeys
from wakeline.store.scheduling.queues import agent_of
from wakeline.store.scheduling.tenant_queues import Front, Offer, Order, priority_of, rank_of
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_CLAIM = Script("scheduling/claim")
_RENEW = Script("scheduling/renew")
_BACKLOG = Script("scheduling/backlog")
_LOCK = Script("scheduling/lock")
_GOES_ON, _ABANDONED, _STARTS = range(3)
_LEFT = (1, 2, 4)


class Lease:
    """`until` is a `time.monotonic` before which no other worker can have claimed the session.

    `may_start`: the session has waited to start a run, and now may. Its slot counts as `tenant`'s.
    """

    __slots__ = ("agent", "keys", "log_bytes", "may_start", "queue", "taken_over", "tenant", "token", "until")

    def __init__(
        self, keys: SessionKeys, queue: str, token: str, until: float, why: int, tenant: bytes = b""
    ) -> None:
        self.keys = keys
        self.queue, self.agent = queue, agent_of(queue)
        self.token = token
        self.taken_over, self.may_start = why == _ABANDONED, why == _STARTS
        self.tenant = tenant.decode()
        self.until = until
        self.log_bytes = math.inf
        """Known only if all of the log was written under this lease."""


class Backlog(NamedTuple):
    sessions: int
    oldest_seconds: float


async def claim(
    store: Store,
    partition: Partition,
    agents: Sequence[str],
    *,
    worker: str,
    order: Order,
    seconds: float,
    after: str | None = None,
    due_for_seconds: float = 0,
) -> tuple[list[Lease], Front]:
    """Lease sessions that are due, and say what is left. With `after`, a tenant, the lines are used too.

    It is not resent: the leases of a claim whose reply is lost run out like any other.
    """
    # Random, because a counter could repeat after a failover.
    token = f"{worker}.{secrets.token_hex(8)}"
    sent, now_ms = time.monotonic(), store.clock.now_ms() + store.skew_ms[partition.number]
    # After an outage every lease looks abandoned, so the holders get one lease's time to renew.
    grace_seconds = max(store.link.last_outage + seconds + 1 - sent, 0)
    takeover_ms = now_ms + int(grace_seconds * 1000) if grace_seconds else 0
    keys = [partition.leases, *map(partition.due, agents)]
    arguments: list[Argument] = [
        *(token, order.count, int(seconds * 1000), int(due_for_seconds * 1000), takeover_ms, now_ms)
    ]
    if after is not None:
        keys += map(partition.line, agents)
        arguments += (order.reserved, after)
        for (queue, tenant, priority), count in order.picks.items():
            if queue in agents:
                arguments += (agents.index(queue), tenant, rank_of(priority), count)
    elif order.reserved:
        arguments.append(order.reserved)
    next_ms, server_ms, left, lines, *claimed = await store.link.run(_CLAIM, keys, arguments, resend=False)
    store.skew_ms[partition.number] = server_ms - store.clock.now_ms()
    leases = [
        Lease(SessionKeys(partition, session.decode()), agents[at], token, sent + seconds, *why)
        for session, at, *why in claimed
    ]
    has_going_on, has_plain, has_lined = (bool(left & each) for each in _LEFT)
    front = Front(next_ms / 1000, has_going_on, has_plain, has_lined, after)
    return leases, _with_offers(front, agents, lines) if lines else front


def _with_offers(front: Front, agents: Sequence[str], lines: Any) -> Front:
    return front._replace(
        offers=tuple(
            Offer(agents[at], tenant.decode(), priority_of(rank), int(since), sessions)
            for at, _, offers in lines
            for tenant, rank, since, sessions in offers
        ),
        horizons=tuple(offers[-1][0].decode() for _, has_more, offers in lines if has_more),
    )


async def claim_strays(
    store: Store, partition: Partition, agent: str, *, worker: str, count: int, seconds: float, age: float
) -> list[Lease]:
    """Lease sessions that have been due for `age` seconds: up to `count`, and as many from the line."""
    ask = partial(claim, store, partition, [agent], worker=worker, seconds=seconds, due_for_seconds=age)
    leases, front = await ask(order=Order(count), after="")
    order = Order()
    old = [offer for offer in front.offers if offer.since_ms <= store.clock.now_ms() - age * 1000]
    for offer in old:
        order.pick(agent, offer.tenant, offer.priority, max(count // len(old), 1))
    return leases + (await ask(order=order, after=""))[0] if old else leases


async def renew(store: Store, leases: Sequence[Lease], seconds: float) -> list[int | None]:
    """Extend leases of one partition. For each: the id of its last command, or None if it is lost."""
    partition = leases[0].keys.partition
    keys: list[Argument] = [partition.leases]
    arguments: list[Argument] = [int(seconds * 1000)]
    for lease in leases:
        keys += (lease.keys.head, partition.due(lease.queue))
        arguments += (lease.keys.name, lease.token)
    sent = time.monotonic()
    answers: list[int] = await store.link.run(_RENEW, keys, arguments)
    for lease, posted in zip(leases, answers, strict=True):
        lease.until = 0 if posted < 0 else sent + seconds
    return [None if posted < 0 else posted for posted in answers]


async def backlog(store: Store) -> dict[str, Backlog]:
    """By queue, the sessions that are due and that no worker holds."""
    return (await survey(store))[0]


async def survey(store: Store) -> tuple[dict[str, Backlog], list[tuple[str, int]]]:
    """The backlog, and each queue and partition that has more waiting in it than plain prompts."""
    pressing: list[tuple[str, int]] = []
    waiting: Counter[str] = Counter()
    oldest: dict[str, float] = {}

    async def add(partition: Partition) -> None:
        agents = [name.decode() for name in await store.link.call("SMEMBERS", partition.wanted)]
        if agents:
            found = await store.link.run(_BACKLOG, (partition.wanted, *map(partition.due, agents)), agents)
            for agent, (sessions, age_ms, presses) in zip(agents, found, strict=True):
                waiting[agent] += sessions
                oldest[agent] = max(oldest.get(agent, 0), age_ms / 1000)
                if presses:
                    pressing.append((agent, partition.number))

    await asyncio.gather(*map(add, store.keys.partitions))
    return {
        agent: Backlog(sessions, oldest[agent]) for agent, sessions in waiting.items() if sessions
    }, pressing


def by_agent(backlog: Mapping[str, Backlog]) -> dict[str, Backlog]:
    found: dict[str, Backlog] = {}
    for queue, (sessions, age) in backlog.items():
        so_far = found.get(agent_of(queue), Backlog(0, 0))
        found[agent_of(queue)] = Backlog(so_far.sessions + sessions, max(so_far.oldest_seconds, age))
    return found


async def due_sessions(store: Store, queue: str, limit: int) -> list[str]:
    """Some of those in a queue's backlog."""
    found: list[str] = []
    for partition in store.keys.partitions:
        bounds = ("-inf", store.clock.now_ms(), "LIMIT", 0, limit - len(found))
        found += (
            name.decode() for name in await store.link.call("ZRANGEBYSCORE", partition.due(queue), *bounds)
        )
    return found


async def hold_intake(store: Store, worker: str, seconds: float) -> bool:
    """Take or keep the right to read the prompts stream; 0 seconds gives it up."""
    return bool(await store.link.run(_LOCK, (store.keys.intake_lock,), (worker, int(seconds * 1000))))
