"""What workers publish: each definition under its content hash, each agent's newest, and themselves."""

import asyncio
from collections.abc import Mapping
from itertools import chain

import msgspec

from wakeline.kernel.types.definition import Definition
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import Value
from wakeline.store.connection.link import CommandError
from wakeline.store.keys import Partition
from wakeline.store.scheduling import queues
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_OFFER = Script("shared/offer")
ABSENT_AFTER_MS = 15_000


class Presence(Value, frozen=True):
    """A worker's word on itself. `deployed` are the versions of its code; it also runs those in `serves`."""

    at_ms: int
    host: str
    deployed: tuple[str, ...]
    serves: tuple[str, ...]
    draining: bool = False

    def runs(self, version: str) -> bool:
        return version in self.deployed or version in self.serves


async def next_stamp(store: Store) -> int:
    """Later than that of every deploy so far."""
    known = await store.link.call("HVALS", store.keys.agents)
    return max([store.clock.now_ms(), *(int(each.split()[0]) + 1 for each in known)])


async def publish(store: Store, definitions: Mapping[str, Definition], stamp: int) -> None:
    """It may be repeated with the same stamp at any time, to mend a loss, and then displaces no later deploy.

    Each partition has a copy of the newest versions, so that a run learns them with its prompt.
    """
    keys, link = store.keys, store.link
    for version, definition in definitions.items():
        await link.call("HSETNX", keys.definitions, version, msgspec.json.encode(definition))
        await link.call("HSETNX", keys.published, version, stamp)
    offer = (f"{stamp:015}", *chain(*((each.name, version) for version, each in definitions.items())))
    await asyncio.gather(*(link.run(_OFFER, (each.newest,), offer) for each in keys.partitions))
    await link.run(_OFFER, (keys.agents,), offer)


async def names(store: Store) -> list[str]:
    return sorted(await newest(store))


async def newest(store: Store) -> dict[str, str]:
    flat = await store.link.call("HGETALL", store.keys.agents)
    return {name.decode(): version_in(each) for name, each in zip(flat[::2], flat[1::2], strict=True)}


async def newest_in(store: Store, partition: Partition, agent: str) -> str:
    return version_in(await store.link.call("HGET", partition.newest, agent))


def version_in(offer: bytes | None) -> str:
    return offer.partition(b" ")[2].decode() if offer else ""


async def definition(store: Store, version: str) -> Definition | None:
    stored = await store.link.call("HGET", store.keys.definitions, version)
    return None if stored is None else msgspec.json.decode(stored, type=Definition)


async def stored_definition(store: Store, version: str) -> tuple[bytes, int] | None:
    """Its JSON, and when it was first deployed."""
    stored = await store.link.call("HGET", store.keys.definitions, version)
    return stored and (stored, int(await store.link.call("HGET", store.keys.published, version) or 0))


async def keep_definition(store: Store, version: str, stored: bytes, at_ms: int) -> None:
    """For the runs that are pinned to it. It does not become its agent's newest."""
    await store.link.call("HSETNX", store.keys.definitions, version, stored)
    await store.link.call("HSETNX", store.keys.published, version, at_ms, confirm=True)


async def retentions_ms(store: Store) -> dict[str, int]:
    """By agent. The newest deploy counts, so a worker of an older one cannot delete what that keeps."""
    found = [await definition(store, version) for version in (await newest(store)).values()]
    return {each.name: each.retention_ms for each in found if each and each.retention_ms}


async def published(store: Store) -> dict[str, int]:
    """When each version was first deployed, in milliseconds."""
    flat = await store.link.call("HGETALL", store.keys.published)
    return {version.decode(): int(at) for version, at in zip(flat[::2], flat[1::2], strict=True)}


async def report_presence(store: Store, worker: str, presence: Presence | None) -> None:
    if presence:
        await store.link.call("HSET", store.keys.workers, worker, msgspec.json.encode(presence))
    else:
        await store.link.call("HDEL", store.keys.workers, worker)


async def workers(store: Store, *, forget_absent: bool = False) -> dict[str, Presence]:
    flat, present = await store.link.call("HGETALL", store.keys.workers), {}
    for worker, stored in zip(flat[::2], flat[1::2], strict=True):
        presence = msgspec.json.decode(stored, type=Presence)
        if presence.at_ms > store.clock.now_ms() - ABSENT_AFTER_MS:
            present[worker.decode()] = presence
        elif forget_absent:
            await report_presence(store, worker.decode(), None)
    return present


async def unserved_version(store: Store, queue: str) -> str:
    """The version that a queue's sessions need, if no worker will take them. Otherwise empty."""
    version = queues.version_of(queue)
    if version == queues.NEWEST:
        version = version_in(await store.link.call("HGET", store.keys.agents, queues.agent_of(queue)))
    present = await workers(store) if version else {}
    return "" if any(each.runs(version) and not each.draining for each in present.values()) else version


async def worker_count(store: Store, agent: str) -> int | None:
    """The workers that listen for the agent's work now. None if the server will not say."""
    try:
        answers = await store.link.call_masters("PUBSUB", "NUMSUB", store.keys.topic("due", agent))
    except (CommandError, SetupError):
        return None
    return sum(count for _, count in answers)
