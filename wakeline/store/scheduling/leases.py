"""Leases, which give one worker the right to write a session: claims and renewals.

A partition's tokens are in one hash, so that a claim can declare all its keys.
"""

import math
import secrets
import time
from collections.abc import Sequence
from functools import partial

from wakeline.store.connection.channel import Argument
from wakeline.store.keys import Partition, SessionKeys
from wakeline.store.scheduling.queues import agent_of
from wakeline.store.scheduling.tenant_queues import (
    ClaimRequest,
    PartitionStatus,
    TenantBacklog,
    priority_of,
    rank_of,
)
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_CLAIM = Script("scheduling/claim")
_RENEW = Script("scheduling/renew")
_LOCK = Script("scheduling/lock")
# These match the constants in claim.lua.
_ABANDONED, _STARTS = 1, 2
_REMAINING_FLAGS = (1, 2, 4)


class Lease:
    """A claim on a session. No other worker can claim it before `until`, a `time.monotonic` value.

    `may_start`: the session was claimed to start a run. Its slot counts as `tenant`'s.
    """

    def __init__(
        self, keys: SessionKeys, queue: str, token: str, until: float, why: int, whose: bytes = b""
    ) -> None:
        self.keys = keys
        self.queue, self.agent = queue, agent_of(queue)
        self.token = token
        self.taken_over, self.may_start = why == _ABANDONED, why == _STARTS
        self.tenant = whose.decode() if self.may_start else ""
        self.taken_from = whose.decode().partition(".")[0] if self.taken_over else ""
        """The worker that held the session before a takeover."""
        self.until = until
        self.log_bytes = math.inf
        """The log's size. It is known only if all of the log was written under this lease."""
        self.format = self.crashes = 0
        """The session's format and its count of lost workers, once its head is read."""
        self.checkpoints = 0
        """How many checkpoints of tool calls have been sent under this lease."""
        self.life = ""
        """The id of the session's folder in the archive, if it has one."""
        self.is_cached = False
        """The worker keeps the session's state after the lease, and so should get the next claim."""


async def claim(
    store: Store,
    partition: Partition,
    agents: Sequence[str],
    *,
    worker: str,
    order: ClaimRequest,
    seconds: float,
    after: str | None = None,
    due_for_seconds: float = 0,
) -> tuple[list[Lease], PartitionStatus]:
    """Lease due sessions, and report what is left. With `after`, a tenant, tenant queues are used too.

    A claim is never resent. If its reply is lost, its leases simply expire.
    """
    # Random, because a counter could repeat after a failover.
    token = f"{worker}.{secrets.token_hex(8)}"
    sent, now_ms = time.monotonic(), store.clock.now_ms() + store.skew_ms[partition.number]
    # After an outage every lease looks abandoned, so lease holders get one lease period to renew.
    grace_seconds = max(store.link.last_outage + seconds + 1 - sent, 0)
    takeover_ms = now_ms + int(grace_seconds * 1000) if grace_seconds else 0
    keys = [partition.leases, partition.clock, *map(partition.due, agents)]
    lease_ms, age_ms = int(seconds * 1000), int(due_for_seconds * 1000)
    arguments: list[Argument] = [token, order.count, lease_ms, age_ms, takeover_ms, now_ms]
    if after is not None:
        keys += map(partition.tenant_queue, agents)
        arguments += (order.reserved, after)
        for (queue, tenant, priority), count in order.picks.items():
            if queue in agents:
                arguments += (agents.index(queue), tenant, rank_of(priority), count)
    elif order.reserved:
        arguments.append(order.reserved)
    next_ms, server_ms, left, queues, *claimed = await store.link.run(_CLAIM, keys, arguments, resend=False)
    store.skew_ms[partition.number] = server_ms - store.clock.now_ms()
    leases = [
        Lease(SessionKeys(partition, session.decode()), agents[at], token, sent + seconds, *why)
        for session, at, *why in claimed
    ]
    has_in_progress, has_plain, has_tenant_queue = (bool(left & flag) for flag in _REMAINING_FLAGS)
    backlogs = tuple(
        TenantBacklog(agents[at], tenant.decode(), priority_of(rank), int(since), sessions)
        for at, _, tenants in queues
        for tenant, rank, since, sessions in tenants
    )
    horizons = tuple(tenants[-1][0].decode() for _, has_more, tenants in queues if has_more)
    return leases, PartitionStatus(
        next_ms / 1000, has_in_progress, has_plain, has_tenant_queue, after, backlogs, horizons
    )


async def claim_overdue(
    store: Store, partition: Partition, agent: str, worker: str, count: int, seconds: float, age: float
) -> list[Lease]:
    """Lease sessions due for `age` seconds: up to `count`, and about as many from the tenant queue."""
    ask = partial(claim, store, partition, [agent], worker=worker, seconds=seconds, due_for_seconds=age)
    leases, status = await ask(order=ClaimRequest(count), after="")
    order = ClaimRequest()
    old = [each for each in status.backlogs if each.since_ms <= store.clock.now_ms() - age * 1000]
    for each in old:
        order.pick(agent, each.tenant, each.priority, max(count // len(old), 1))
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


async def due_sessions(store: Store, queue: str, limit: int) -> list[str]:
    """Up to `limit` of the sessions in a due set's backlog."""
    found: list[str] = []
    for partition in store.keys.partitions:
        bounds = ("-inf", store.clock.now_ms(), "LIMIT", 0, limit - len(found))
        names = await store.link.call("ZRANGEBYSCORE", partition.due(queue), *bounds)
        found += (name.decode() for name in names)
    return found


async def expired_timers(store: Store, partition: Partition, limit: int) -> list[str]:
    """Sessions that wait for a worker of one version, and whose timer has expired. Any worker can fire it."""
    bounds = ("-inf", store.clock.now_ms(), "LIMIT", 0, limit)
    return [name.decode() for name in await store.link.call("ZRANGEBYSCORE", partition.timers, *bounds)]


async def hold_intake(store: Store, worker: str, seconds: float) -> bool:
    """Take or keep the right to read the prompts stream; 0 seconds gives it up."""
    return bool(await store.link.run(_LOCK, (store.keys.intake_lock,), (worker, int(seconds * 1000))))
