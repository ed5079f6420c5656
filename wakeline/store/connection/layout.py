"""Finds which server is the master of which keys, by asking the Sentinels or a Cluster node."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from redis.crc import REDIS_CLUSTER_HASH_SLOTS
from redis.exceptions import AuthenticationError, ConnectionError, RedisError, ResponseError

from wakeline.kernel.types.errors import SetupError
from wakeline.store.connection.endpoint import Address, Endpoint

Ask: TypeAlias = Callable[..., Awaitable[list[Any]]]
"""Sends commands to an address, and returns their replies."""

_SENTINEL_QUERIES = ("MASTER", "GET-MASTER-ADDR-BY-NAME", "REPLICAS")


@dataclass
class Layout:
    """`masters` maps each master to the number of its replicas that could be promoted.

    A Cluster has `slots` and `members`. Sentinels give an `epoch`, and how many `sentinels` there are.
    """

    masters: dict[Address, int]
    slots: list[Address | None] = field(default_factory=list)
    members: list[Address] = field(default_factory=list)
    epoch: int = 0
    sentinels: int = 0


class _View(NamedTuple):
    """One Sentinel's view of the group. `replicas` maps each replica to whether it is up."""

    epoch: int
    master: Address
    is_up: bool
    replicas: dict[Address, bool]
    sentinels: int


async def from_cluster(ask: Ask, node: Address) -> Layout:
    layout = Layout({}, [None] * REDIS_CLUSTER_HASH_SLOTS)
    [ranges] = await ask(node, ("CLUSTER", "SLOTS"))
    # Replicas that the Cluster has agreed are down are not listed.
    for first, last, *shard in ranges:
        # An empty host means the one that was asked.
        members = [((host or b"").decode() or node[0], port) for host, port, *_ in shard]
        layout.slots[first : last + 1] = members[:1] * (last + 1 - first)
        if members[0] not in layout.masters:
            layout.masters[members[0]] = len(members) - 1
            layout.members += members
    if not layout.masters:
        raise ConnectionError("the Cluster has no slots assigned")
    return layout


async def from_sentinels(endpoint: Endpoint, ask: Ask, known_epoch: int) -> Layout:
    """Ask every Sentinel, because one that is cut off from the others still names the old master."""
    answers = await asyncio.gather(
        *(_view(endpoint, ask, seed) for seed in endpoint.seeds), return_exceptions=True
    )
    views = [answer for answer in answers if isinstance(answer, _View)]
    if not views:
        faults = [answer for answer in answers if isinstance(answer, BaseException)]
        raise next((fault for fault in faults if not isinstance(fault, RedisError | OSError)), faults[0])
    newest = max(views, key=lambda view: view.epoch)
    views = [view for view in views if view.master == newest.master]
    majority = len(endpoint.seeds) // 2 + 1
    # Accept an older epoch only from a majority, which means that the Sentinels were set up again.
    if newest.epoch < known_epoch and len(views) < majority:
        raise ConnectionError("the Sentinels that answer have missed a failover")
    # If a failover may be coming, a replica that looks down may only be across a network partition.
    is_stable = sum(view.is_up for view in views) >= majority
    replicas = {each for view in views for each, is_up in view.replicas.items() if is_up or not is_stable}
    masters = {newest.master: len(replicas - {newest.master})}
    return Layout(masters, epoch=newest.epoch, sentinels=newest.sentinels)


async def _view(endpoint: Endpoint, ask: Ask, sentinel: Address) -> _View:
    # In this order the address is never older than the epoch.
    questions = [("SENTINEL", each, endpoint.service) for each in _SENTINEL_QUERIES]
    try:
        flat, (host, port), listed = await ask(sentinel, *questions)
    except (AuthenticationError, ResponseError) as fault:
        raise _explain(endpoint, fault) from None
    master = _pairs(flat)
    return _View(
        int(master["config-epoch"]),
        (host.decode(), int(port)),
        master["flags"] == "master",
        {(each["ip"], int(each["port"])): _is_up(each) for each in map(_pairs, listed)},
        int(master["num-other-sentinels"]) + 1,
    )


def _is_up(replica: dict[str, str]) -> bool:
    # After a failover the old master is listed at once, long before it follows the new one or counts as down.
    return "s_down" not in replica["flags"] and replica["master-host"] != "?"


def _explain(endpoint: Endpoint, fault: Exception) -> Exception:
    if isinstance(fault, AuthenticationError):
        return SetupError(
            f"The Sentinels of {endpoint.shown} refused the user name or password. Theirs go at the end of "
            "the URL, as the options sentinel_password and, if they have users, sentinel_username."
        )
    if "No such master" in str(fault):
        return SetupError(
            f"The Sentinels of {endpoint.shown} know no master named {endpoint.service!r}. "
            "End the URL with the name from their `sentinel monitor` line."
        )
    if "unknown command" in str(fault):
        return SetupError(
            f"Redis at {endpoint.shown} is not a Sentinel. Give the Sentinels' addresses (their port is "
            "usually 26379), or start the URL with redis://."
        )
    return fault


def _pairs(flat: Sequence[bytes]) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in zip(flat[::2], flat[1::2], strict=True)}
