"""What workers publish: agent definitions by content hash, each agent's route, and heartbeats."""

import contextlib
from collections.abc import Mapping
from typing import Any

import msgspec

from wakeline.kernel.log.formats import BASE_FORMAT, FORMAT, is_newer
from wakeline.kernel.types.definition import ARCHIVE_AFTER_MS, Definition
from wakeline.kernel.types.errors import NewerFormat
from wakeline.kernel.types.messages import Value
from wakeline.store.keys import Partition
from wakeline.store.scheduling import queues
from wakeline.store.scheduling.routes import Route, route_in
from wakeline.store.scripts import Script
from wakeline.store.store import Store, to_dict
from wakeline.store.topics import Topic

_PUBLISH = Script("shared/publish")
_HEARTBEAT = Script("shared/heartbeat")
ABSENT_AFTER_MS = 15_000


class Presence(Value, frozen=True):
    """A worker's heartbeat. `deployed` has its own agents' versions, and `serves` others that it can run."""

    at_ms: int
    host: str
    deployed: tuple[str, ...]
    serves: tuple[str, ...]
    draining: bool = False
    format: int = 1
    """The newest storage format that it reads."""
    reads_prompts: bool = True
    policy: str = "persistent"
    replaces_resolver: bool = False
    agents: tuple[str, ...] = ()
    """The agents whose versions are `deployed`, in that order."""
    stamp: int = 0
    """That of its deploy."""

    def runs(self, version: str) -> bool:
        if least := queues.format_of(version):
            return self.format >= least
        return version in self.deployed or version in self.serves


async def next_stamp(store: Store) -> int:
    """A timestamp for a new deploy, later than that of every earlier one."""
    known = (await routes(store)).values()
    return max([store.clock.now_ms(), *(each.last_deploy.stamp + 1 for each in known)])


async def publish(store: Store, definitions: Mapping[str, Definition], stamp: int) -> None:
    """Store a deploy's definitions. Repeating it restores lost ones."""
    arguments: list[str | bytes] = []
    for version, each in definitions.items():
        arguments += version, msgspec.json.encode(each)
    await store.link.run(_PUBLISH, (store.keys.definitions, store.keys.published), (stamp, *arguments))


async def names(store: Store) -> list[str]:
    return sorted(name.decode() for name in await store.link.call("HKEYS", store.keys.agents))


async def routes(store: Store) -> dict[str, Route]:
    stored = to_dict(await store.link.call("HGETALL", store.keys.agents))
    return {name.decode(): route_in(each) for name, each in stored.items()}


async def newest_in(store: Store, partition: Partition, agent: str, session: str) -> str:
    """The version that the session's next run of this agent gets."""
    return queues.version_in(await store.link.call("HGET", partition.newest, agent), session)


async def definition(store: Store, version: str) -> Definition | None:
    """None if it is not published. Raises NewerFormat."""
    stored = await _definition_json(store, version)
    try:
        # The format is read first, since a newer definition may have any shape.
        if stored is None or msgspec.json.decode(stored, type=dict[str, Any]).get("format", 1) <= FORMAT:
            return None if stored is None else msgspec.json.decode(stored, type=Definition)
    except msgspec.ValidationError as error:
        if not is_newer(error):
            raise
    raise NewerFormat(f"The agent version {version}")


async def readable_definition(store: Store, version: str) -> Definition | None:
    """Like `definition`, but None for one that a newer release published."""
    with contextlib.suppress(NewerFormat):
        return await definition(store, version)
    return None


async def stored_definition(store: Store, version: str) -> tuple[bytes, int] | None:
    """A definition's JSON, and when it was first deployed."""
    if not (stored := await _definition_json(store, version)):
        return None
    return stored, int(await store.link.call("HGET", store.keys.published, version) or 0)


async def _definition_json(store: Store, version: str) -> bytes | None:
    """Format 2 has its own key, since a format 1 worker that wakes up would crash on its definitions."""
    stored: bytes | None = await store.link.call("HGET", store.keys.definitions, version)
    return stored or await store.link.call("HGET", store.keys.format_1_definitions, version)


async def keep_definition(store: Store, version: str, stored: bytes, at_ms: int) -> None:
    """Store a definition for the runs that are pinned to it, without making it its agent's newest."""
    key = store.keys.format_1_definitions if store.format < BASE_FORMAT else store.keys.definitions
    await store.link.run(_PUBLISH, (key, store.keys.published), (at_ms, version, stored), confirm=True)


async def retentions_ms(store: Store) -> dict[str, int]:
    """Each agent's longest retention, among its last deploy and the versions that its new runs get.

    So neither an older worker that is left alone nor a canary with a small share can delete too early.
    """
    found = {}
    for agent, definitions in (await _in_use(store)).items():
        retentions = [(each.retention_ms or 0) if each else 0 for each in definitions]
        if all(retentions):
            found[agent] = max(retentions)
    return found


async def archive_waits_ms(store: Store) -> dict[str, int]:
    """Each agent's longest `archive_after`, among the same versions."""
    return {
        agent: max(each.archive_after_ms if each else ARCHIVE_AFTER_MS for each in definitions)
        for agent, definitions in (await _in_use(store)).items()
    }


async def _in_use(store: Store) -> dict[str, list[Definition | None]]:
    return {
        agent: [await readable_definition(store, each) for each in {route.last_deploy.version, *route.shares}]
        for agent, route in (await routes(store)).items()
    }


async def published(store: Store) -> dict[str, int]:
    """When each version was first deployed, in milliseconds."""
    stored = to_dict(await store.link.call("HGETALL", store.keys.published))
    return {version.decode(): int(at) for version, at in stored.items()}


async def report_presence(store: Store, worker: str, presence: Presence | None) -> bool:
    """True if the worker had a heartbeat stored before."""
    if presence is None:
        return bool(await store.link.call("HDEL", store.keys.workers, worker))
    return bool(
        await store.link.run(_HEARTBEAT, (store.keys.workers,), (worker, msgspec.json.encode(presence)))
    )


async def workers(store: Store, *, forget_absent: bool = False) -> dict[str, Presence]:
    """The live ones. The clock is read first, since Redis's may have stepped."""
    await store.sync_clock()
    present = {}
    for worker, stored in to_dict(await store.link.call("HGETALL", store.keys.workers)).items():
        presence = msgspec.json.decode(stored, type=Presence)
        # One from the future was left before a step back.
        if abs(store.clock.now_ms() - presence.at_ms) < ABSENT_AFTER_MS:
            present[worker.decode()] = presence
        elif forget_absent:
            await report_presence(store, worker.decode(), None)
    return present


async def unserved_version(store: Store, queue: str) -> str:
    """The version that a due set's sessions need, if no worker will take them. Otherwise empty."""
    if not queues.version_of(queue):
        return ""
    route = route_in(await store.link.call("HGET", store.keys.agents, queues.agent_of(queue)))
    version = queues.version_needed(queue, route)
    present = await workers(store) if version else {}
    return "" if any(each.runs(version) and not each.draining for each in present.values()) else version


async def worker_count(store: Store, agent: str) -> int | None:
    """The workers that listen for the agent's work now. None if the server will not say."""
    return await store.listeners(Topic("due", agent))
