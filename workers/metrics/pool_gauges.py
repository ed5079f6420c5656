"""The gauges that describe a whole namespace. Workers and gateways all read them from Redis."""

import asyncio
import time
from collections.abc import Iterable, Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from wakeline.projections import projector
from wakeline.store.inspection import gauges
from wakeline.store.scheduling import queues
from wakeline.store.scheduling.backlog import Backlog, Survey, by_queue
from wakeline.store.shared import agents
from wakeline.store.store import Store

OTHER = "(unknown)"
"""The label for any name that a sender, a model or a remote made up, so that labels stay bounded."""

_FAMILIES = {
    "backlog_sessions": ("Sessions that wait for a worker.", "agent"),
    "backlog_age_seconds": ("How long the oldest session of the backlog has waited.", "agent"),
    "stranded_sessions": ("Sessions of the backlog that need a version that no worker serves.", "agent"),
    "workers": ("Worker processes that take the agent's work. Needs `PUBSUB NUMSUB`.", "agent"),
    "prompts_unread": ("Entries of the prompts stream not yet taken in.", ""),
    "prompts_unread_age_seconds": ("How long the oldest unread entry has waited.", ""),
    "timers_overdue": (
        "Schedules, and sessions with a delayed prompt, that have been due for over a second. A sleep that "
        "is over counts in the backlog instead.",
        "",
    ),
    "approvals_waiting": (
        "Sessions with an approval, a question or a client tool that waits. A delegate's calls count for "
        "its root session.",
        "",
    ),
    "dead_entries_waiting": ("Entries in the dead stream.", ""),
    "deletes_unfinished": ("Deleted sessions whose children or stream entries may be left.", ""),
    "projector_lag_seconds": (
        "The age of the oldest commit that a view lacks: `sessions`, or `own:NAME` for yours.",
        "view",
    ),
    "deferred_calls": (
        "Model calls in an account's rate-limit queue. Only workers that call it report this.",
        "account",
    ),
    "webhook_oldest_age_seconds": (
        "The age of a webhook's oldest undelivered result. Only workers that have it report this.",
        "webhook",
    ),
    "results_fill_ratio": (
        "The fullest results stream, as a share of its cap. Only workers report this.",
        "",
    ),
    "redis_memory_used_bytes": (
        "Memory that counts towards maxmemory, on the fullest master. Needs `INFO`.",
        "",
    ),
    "redis_memory_limit_bytes": ("The maxmemory of the fullest master; 0 for none.", ""),
}
"""Each gauge's help text, and its label if it has one."""
_REDIS_UP = "wakeline_redis_up"
POOL_WIDE = frozenset({_REDIS_UP, *(f"wakeline_{name}" for name in _FAMILIES)})
"""Across processes, take the maximum of these, not their sum."""

_STALE_SECONDS = 25


class PoolGauges(Collector):
    """A process that cannot read Redis exports no values, since a stale one could win the maximum."""

    def __init__(self) -> None:
        self._values: dict[str, Mapping[str, float]] = {}
        """By family and label. Another thread collects, so a family's values are replaced whole."""
        self.fresh_until: float | None = None
        """When the last reading goes stale, by the monotonic clock. None if there is no reading."""

    def collect(self) -> Iterable[GaugeMetricFamily]:
        is_fresh = self.fresh_until is not None and time.monotonic() < self.fresh_until
        yield GaugeMetricFamily(_REDIS_UP, "1 while this process can read Redis.", int(is_fresh))
        for name, (meaning, label) in _FAMILIES.items():
            family = GaugeMetricFamily(f"wakeline_{name}", meaning, labels=[label] if label else [])
            for label_value, value in self._values.get(name, {}).items() if is_fresh else ():
                family.add_metric([label_value], value)
            yield family

    def set(self, **values: float) -> None:
        """Set gauges that have no label."""
        self._values.update({name: {"": value} for name, value in values.items()})

    def set_deferred(self, account: str, calls: int) -> None:
        self._values["deferred_calls"] = {**self._values.get("deferred_calls", {}), account: calls}

    def set_webhook_age(self, webhook: str, seconds: float) -> None:
        ages = self._values.get("webhook_oldest_age_seconds", {})
        self._values["webhook_oldest_age_seconds"] = {**ages, webhook: seconds}

    def forget(self) -> None:
        self.fresh_until = None

    async def set_backlog(self, store: Store, backlog: Mapping[str, Backlog], known: Iterable[str]) -> None:
        """Stranded sessions are also counted apart: more workers of the same code would not help them."""
        sessions = dict.fromkeys((*known, OTHER), 0.0)
        ages, stranded = sessions.copy(), sessions.copy()
        for queue, waiting in backlog.items():
            agent = agent if (agent := queues.agent_of(queue)) in sessions else OTHER
            if await agents.unserved_version(store, queue):
                stranded[agent] += waiting.sessions
            sessions[agent] += waiting.sessions
            ages[agent] = max(ages[agent], waiting.oldest_seconds)
        self._values.update(backlog_sessions=sessions, backlog_age_seconds=ages, stranded_sessions=stranded)

    async def read(self, store: Store) -> None:
        began, known = time.monotonic(), await agents.names(store)
        await self.set_backlog(store, by_queue(await Survey(store).take(known)), known)
        counts = await asyncio.gather(*(agents.worker_count(store, agent) for agent in known))
        self._values["workers"] = {
            agent: count for agent, count in zip(known, counts, strict=True) if count is not None
        }
        lags = await gauges.lag_seconds(store, projector.VIEW)
        self._values["projector_lag_seconds"] = lags
        unread = await gauges.stream_size(store, store.keys.prompts)
        self.set(
            prompts_unread=unread.entries,
            prompts_unread_age_seconds=unread.oldest_seconds,
            dead_entries_waiting=(await gauges.stream_size(store, store.keys.dead)).entries,
            timers_overdue=await gauges.overdue_count(store, 1, ("", *known)),
            approvals_waiting=await gauges.asking_count(store),
            deletes_unfinished=await gauges.deleting_count(store),
        )
        if memory := await gauges.memory(store):
            self.set(redis_memory_used_bytes=memory.used_bytes, redis_memory_limit_bytes=memory.limit_bytes)
        self.fresh_until = began + _STALE_SECONDS
