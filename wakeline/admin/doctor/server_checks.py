"""Checks a server's version, durability and memory, from its `INFO` and `CONFIG`."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, TypeAlias

from wakeline.admin.wording import counted
from wakeline.kernel.types.errors import SetupError
from wakeline.store.connection import rights, server
from wakeline.store.connection.link import Link
from wakeline.store.connection.server import Master
from wakeline.store.keys import Keys
from wakeline.store.store import DEFAULT_PARTITIONS, check_namespace

Case: TypeAlias = Literal[
    "fsync-always",
    "fsync-everysec",
    "no-fsync-on-rewrite",
    "fsync-no",
    "snapshots",
    "no-persistence",
    "unknown",
    "eviction",
    "no-replica",
    "asynchronous",
    "replicated",
    "replicated-plain-url",
]
"""The rows of docs/operations/durability.md."""

_MEMORY_ALERT, RESERVE_START = 0.8, 0.9
_ALWAYS = "Set `appendonly yes` and `appendfsync always` to lose nothing."
_COST = "Accepted prompts may then vanish, and a write tool may run again."
_VOLATILE_COST = (
    "But a full server may evict tombstones, so that a late prompt revives a deleted session, and rate-limit "
    "keys, so that calls exceed a limit. Checkpoints, locks and staged imports cost only time."
)
_SETTINGS = ("appendfsync", "no-appendfsync-on-rewrite", "save")


class Check(NamedTuple):
    """One finding. `advice` is the fix. `agent` or `node` is set if it concerns one agent or one master."""

    check: str
    status: Literal["ok", "warning", "broken"]
    message: str
    advice: str | None = None
    agent: str | None = None
    node: str | None = None
    case: Case | None = None


async def server_checks(link: Link, replicated: bool) -> list[Check]:
    where, topology = link.endpoint.shown, link.endpoint.topology
    if link.endpoint.in_memory:
        return [Check("server", "warning", f"{where} is gone when this command ends.", "Give a Redis URL.")]
    masters = await server.masters(link)
    nodes: dict[Check, list[str]] = {}
    for master in masters:
        for check in await _master_checks(link, master, replicated):
            nodes.setdefault(check, []).append(_name(master))
    # A finding that all masters share is reported once.
    checks = [
        check._replace(node=node)
        for check, names in nodes.items()
        for node in ([None] if len(names) == len(masters) else names)
    ]
    order = ["server", "version", "role", "eviction", "persistence", "failover", "memory"]
    checks.sort(key=lambda check: order.index(check.check))
    if topology or not any(check.check == "server" for check in checks):
        checks.insert(0, await _reached(link, masters))
    return checks


async def rights_check(link: Link, namespace: str) -> Check:
    check_namespace(namespace)
    lacks = await rights.lacking(link, Keys(namespace, DEFAULT_PARTITIONS))
    if lacks.is_read_only:
        return Check("rights", "warning", "This user can only read, so no worker or sender can use it.")
    if lacks.needed:
        message = f"This user lacks {' '.join(lacks.needed)}, so workers and clients refuse to start."
        return Check("rights", "broken", message, rights.ADVICE)
    if lacks.optional:
        message = f"This user lacks {' '.join(lacks.optional)}, so some checks and figures are left out."
        return Check("rights", "warning", message, rights.ADVICE)
    message = "This user has all that workers and clients need."
    if lacks.sharded and link.endpoint.topology == "cluster":
        message += f" Without {' '.join(lacks.sharded)}, its notices go to every node of the Cluster."
    return Check("rights", "ok", message)


async def _reached(link: Link, masters: list[Master]) -> Check:
    endpoint, names = link.endpoint, ", ".join(map(_name, masters))
    if endpoint.topology == "cluster":
        if unserved := (await link.layout()).slots.count(None):
            message = f"{endpoint.shown} is a Cluster in which no master serves {unserved:,} of the slots."
            return Check("server", "broken", message, "Run `redis-cli --cluster fix`.")
        return Check("server", "ok", f"{endpoint.shown} is a Cluster with the masters {names}.")
    if endpoint.topology != "sentinel":
        return Check("server", "ok", f"{endpoint.shown} answers.")
    message, count = (
        f"The Sentinels of {endpoint.shown} name {names} as master.",
        (await link.layout()).sentinels,
    )
    if len(endpoint.seeds) < count:
        advice = "Name them all: one that is cut off from the others goes on naming an old master."
        return Check("server", "warning", f"{message} The URL has {len(endpoint.seeds)} of {count}.", advice)
    return Check("server", "ok", message)


async def _master_checks(link: Link, master: Master, replicated: bool) -> list[Check]:
    topology = link.endpoint.topology
    if master.outage:
        return [Check("server", "broken", str(master.outage))]
    if not master.facts:
        unknown = "It answers, but refuses INFO: its version, eviction and persistence are unknown."
        return [Check("server", "broken" if replicated else "warning", unknown, "Allow INFO for this user.")]
    config = {name: await server.setting(link, master, name) for name in _SETTINGS}
    checks = list(judge(master.facts, config, topology))
    if master.facts.get("role") == "slave":
        return checks
    try:
        if replicated:
            await server.check_waiting(link)
    except SetupError as error:
        return [*checks, Check("failover", "broken", str(error))]
    return [*checks, judge_failover(master, topology, replicated)]


def _name(master: Master) -> str:
    return f"{master.address[0]}:{master.address[1]}"


def judge(info: Mapping[str, str], config: Mapping[str, str | None], topology: str = "") -> Iterator[Check]:
    yield _version(info)
    if info.get("cluster_enabled") == "1" and topology != "cluster":
        yield Check("role", "broken", "It is a Cluster node.", "Start the URL with redis+cluster://.")
    elif info.get("role") == "slave":
        advice = "A failover may be under way: look again." if topology else "Give its master's URL."
        yield Check("role", "broken", "It is a replica, and takes no writes.", advice)
    yield _eviction(info)
    yield _persistence(info, config)
    yield memory_check(info)


def judge_failover(master: Master, topology: str, replicated: bool) -> Check:
    online, needed = master.replicas_online, master.replicas_needed
    has = f"{counted(online, 'replica') if online else 'No replica'} online"
    status: Literal["ok", "warning", "broken"] = "warning"
    case: Case = "replicated" if topology else "replicated-plain-url"
    advice = None
    if master.replicas_silent:
        has += f" ({master.replicas_silent} not answering)"
    if replicated and online - master.replicas_silent < needed:
        status, advice = "broken", "Bring the replicas up, or use durability master."
        message = f"{has}, and durability replicated needs {needed}: prompts and results wait."
    elif replicated and online == 1:
        message = (
            f"{has}: a failover loses nothing accepted, but work then waits until there is a replica again."
        )
        advice = "Give each master two replicas."
    elif replicated:
        status, message = "ok", f"{has}, and all must confirm: a failover loses nothing accepted."
        if not topology:
            message += " This holds only if no replica is promoted that was offline."
    elif online or master.promotable:
        case, advice = "asynchronous", "Set WAKELINE_DURABILITY=replicated for all workers and clients."
        message = f"{has}, and durability is master: a failover loses what a replica lacks. {_COST}"
    else:
        case, message = "no-replica", f"{has}, so there is no failover: the data is on one disk."
        status, advice = ("warning", "Give each master two replicas.") if topology else ("ok", None)
    return Check("failover", status, message, advice, case=case)


def _version(info: Mapping[str, str]) -> Check:
    if "valkey_version" in info:
        return Check("version", "ok", f"Valkey {info['valkey_version']}.")
    version = info.get("redis_version", "")
    major = version.partition(".")[0]
    if major.isdecimal() and int(major) >= 7:
        return Check("version", "ok", f"Redis {version}.")
    advice = "Use Redis 7.0 or later, or Valkey."
    if major.isdecimal():
        return Check("version", "broken", f"Redis {version} is too old.", advice)
    return Check("version", "warning", "The server does not tell its version.", advice)


def _eviction(info: Mapping[str, str]) -> Check:
    policy, advice = info.get("maxmemory_policy"), "Set `maxmemory-policy noeviction`."
    if policy is None:
        return Check("eviction", "warning", "The server does not tell its eviction policy.", advice)
    evicted = int(info.get("evicted_keys", 0))
    if policy.startswith("volatile"):
        message = f"{policy}: no prompt or log is evicted. {_VOLATILE_COST}"
        message += f" It has evicted {evicted:,} keys." if evicted else ""
        return Check("eviction", "warning", message, advice)
    if not policy.startswith("allkeys"):
        return Check("eviction", "ok", f"{policy}: no prompt or log is evicted.")
    if evicted:
        advice += f" It has evicted {evicted:,} keys, so run `wakeline verify`."
    message = f"{policy} may evict prompts and logs, so workers and clients refuse this server."
    return Check("eviction", "broken", message, advice, case="eviction")


def _persistence(info: Mapping[str, str], config: Mapping[str, str | None]) -> Check:
    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        advice = "Free some disk space, and read the server's log."
        return Check("persistence", "broken", "The server's last write to its disk failed.", advice)
    fsync, advice = config.get("appendfsync"), _ALWAYS
    case: Case = "unknown"
    if "aof_enabled" not in info:
        loss = "The server does not tell whether it keeps its data, so a crash may lose all of it."
    elif info["aof_enabled"] != "1" and config.get("save") == "":
        case, loss = "no-persistence", "appendonly and snapshots are off: a restart loses everything."
    elif info["aof_enabled"] != "1":
        case = "snapshots"
        loss = "appendonly is off: a crash loses all that is newer than the last snapshot, if there is one."
    elif fsync is None:
        loss = "appendonly is on, but CONFIG is off, so appendfsync is unknown. "
        loss += "With its default, everysec, a crash can lose the last 2 s."
    elif fsync != "no" and config.get("no-appendfsync-on-rewrite") == "yes":
        case = "no-fsync-on-rewrite"
        loss = "Nothing is fsynced during a rewrite: a crash of the machine can lose 30 s."
        advice = "Set `no-appendfsync-on-rewrite no`" + (
            "." if fsync == "always" else " and `appendfsync always`."
        )
    elif fsync == "everysec":
        case, loss = "fsync-everysec", "appendfsync is everysec: a crash can lose the last 2 s."
    elif fsync != "always":
        case = "fsync-no"
        loss = f"appendfsync is {fsync}: a crash of the machine loses what is unflushed, often 30 s."
    else:
        return Check(
            "persistence", "ok", "appendfsync always: a crash loses nothing accepted.", case="fsync-always"
        )
    return Check("persistence", "warning", f"{loss} {_COST}", advice, case=case)


def memory_of(info: Mapping[str, str]) -> tuple[int, int]:
    """The bytes used, and their limit: `maxmemory`, or else the machine's. 0 if it is not known."""
    # Redis leaves its replication and AOF buffers out when it compares with the limit.
    used = int(info.get("used_memory", 0)) - int(info.get("mem_not_counted_for_evict", 0))
    return used, int(info.get("maxmemory", 0)) or int(info.get("total_system_memory", 0))


def memory_check(info: Mapping[str, str]) -> Check:
    used, limit = memory_of(info)
    if int(info.get("maxmemory", 0)):
        message, advice = f"{size_text(used)} used of {size_text(limit)}.", "Raise `maxmemory`, or free some."
        if used >= limit:
            return Check("memory", "broken", f"{message} Prompts are refused, and runs wait.", advice)
        if used >= limit * RESERVE_START:
            message += " The last tenth, the reserve, is reached: new prompts are refused or held back."
            return Check("memory", "broken", message, advice)
        if used >= limit * _MEMORY_ALERT:
            message += " The last tenth is near. It is the reserve, in which new prompts are refused."
    else:
        advice = "Give the machine more, or free some."
        of_what = f" of {size_text(limit)} in the machine" if limit else ""
        message = f"{size_text(used)} used{of_what}; no maxmemory."
    if limit and used >= limit * _MEMORY_ALERT:
        return Check("memory", "warning", message, advice)
    return Check("memory", "ok", message)


def size_text(count: float) -> str:
    if count < 2**19:
        return f"{count / 2**10:,.0f} KiB"
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"
