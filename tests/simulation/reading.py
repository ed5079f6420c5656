"""Reads what a simulation has left in Redis into its record."""

import contextlib
import json

import msgspec

from tests.simulation.load.app import KeptTally
from tests.simulation.load.choosers import rebuild_views
from tests.simulation.load.receiver import HOOK
from wakeline import Client, StorageError
from wakeline.admin.verify import verify
from wakeline.projections import stored_rows
from wakeline.projections.branches import BranchRow
from wakeline.projections.runs import STATUSES, RunFilter
from wakeline.projections.spending import list_usage

_PASSING_KEYS = (
    b":leases",
    b":due:",
    b":line:",
    b":inbox:",
    b":signals:",
    b":outbox",
    b":prompts",
    b":asking",
    b":deleting",
    b":account-line:",
    b":account-tickets:",
    b":delay",
    b":schedules-due:",
    b":webhook-",
    b":call-checkpoints:",
)
_REPLIES = f"results:{HOOK.name}"


def leftovers(world):
    """The keys that hold work still to be done."""
    ask = world.server.backend.ask
    keys = [key for key in ask("KEYS", "*") if any(part in key for part in _PASSING_KEYS)]
    keys = [key for key in keys if ask("XLEN", key) != 0 and not key.endswith((b"-lock", b":confirmed"))]
    keys = [key for key in keys if not _waits_for_a_first_agent(ask, key)]
    readers = {each.feed: 1 + len(world.projections) for each in world.keys.partitions}
    readers[world.keys.results(HOOK.name)] = 1
    keys += [stream for stream, count in readers.items() if _is_unread(world, stream, count)]
    return sorted(key.decode() for key in keys)


def unarchived(world):
    """The logs that Redis still has, and the records of what is still to be swept."""
    if not world.has_archive:
        return []
    return (
        sorted(key.decode() for key in world.server.backend.ask("KEYS", "*:log:*")) + world.watch.sweeping()
    )


def _waits_for_a_first_agent(ask, key):
    """Until an agent has worked in a session, its signals are kept where they were posted."""
    head = key.replace(b":signals:", b":head:")
    return head != key and ask("EXISTS", head) and _has_no_agent(ask, head)


def _is_unread(world, stream, readers):
    ask = world.server.backend.ask
    if not (last := ask("XREVRANGE", stream, "+", "-", "COUNT", 1)):
        return False
    groups = map(_pairs, ask("XINFO", "GROUPS", stream))
    through = [each for each in groups if (each[b"pending"], each[b"last-delivered-id"]) == (0, last[0][0])]
    return len(through) < readers


async def read_back(world):
    record = world.record
    record.leftovers = leftovers(world) + unarchived(world)
    record.strays = world.watch.strays()
    record.replies, record.dead = entries(world, _REPLIES), entries(world, "dead")
    record.results = entries(world, "results") + record.replies
    record.kept_signals = {each.session: _kept_signals(world, each.session) for each in record.named_signals}
    record.findings = [finding async for finding in verify(world.url, "wakeline")]
    record.stored_views["at the end"] = _stored_views(world)
    async with Client(world.url) as client:
        record.listing = await client.sessions()
        for session in (listed.session for listed in record.listing):
            with contextlib.suppress(StorageError):  # It is among the findings.
                record.branches[session] = await client.branches(session)
                record.transcripts[session] = await client.transcript(session)
                record.logs[session] = await client.events(session)
                for projection in world.projections:
                    record.tallies[session] = await client.view(projection, session)
    _recall_removed(world)
    if record.has_rebuilt:
        await rebuild_views(world, "")
        record.stored_views["after a last rebuild"] = _stored_views(world)
    async with Client(world.url) as client:
        record.usage = await list_usage(await client._store(), agent=None, since=None)
        filters = [RunFilter(), RunFilter(outcome="unknown"), *(RunFilter(status=each) for each in STATUSES)]
        filters += [RunFilter(session=each.session) for each in record.listing]
        record.runs = {
            each: await client.runs(limit=10_000, **msgspec.structs.asdict(each)) for each in filters
        }


def _kept_signals(world, session):
    """The ids that count against the session's limit, and the data of the signals that no worker has read."""
    ask, keys = world.server.backend.ask, world.keys.of(session)
    counted = {each.partition(":")[0] for each in (ask("HGET", keys.head, "kept") or b"").decode().split()}
    unread = [json.loads(fields[1]) for _, fields in ask("XRANGE", keys.signals, "-", "+")]
    return counted, {each["id"]: each["data"] for each in unread if "data" in each}


def _recall_removed(world):
    """An ephemeral child is not listed, and its log is known only from the commits that were seen."""
    record = world.record
    listed = {each.session for each in record.listing}
    for commit in record.commits:
        if commit.session not in listed:
            record.logs.setdefault(commit.session, []).extend(commit.events)
        for event in commit.events:
            if event.type == "run_started" and event.parent:
                record.children[commit.session] = event.parent
    record.removed = {
        session
        for session in record.logs
        if not world.server.backend.ask("HEXISTS", world.keys.of(session).head, "seq")
    }


def entries(world, stream):
    found = world.server.backend.ask("XRANGE", f"wakeline:{stream}", "-", "+")
    return [{name.decode(): value.decode() for name, value in _pairs(fields).items()} for _, fields in found]


def _stored_views(world):
    def stored(key_of, decode):
        hashes = [_pairs(world.server.backend.ask("HGETALL", key_of(each))) for each in world.keys.partitions]
        return {field.decode(): decode(value) for each in hashes for field, value in each.items()}

    parts, views = (
        stored(lambda each: each.view_parts("sessions"), msgspec.json.Decoder(BranchRow).decode),
        {"sessions": {}},
    )
    for session, row in stored(lambda each: each.view("sessions"), stored_rows.decode).items():
        # After a failover, a branch that is open or gone may still have the part of its namesake.
        settled = {f"b{number + 1}" for number in range(row.branch_count)} - {
            each.id for each in row.branches
        }
        views["sessions"][session] = row, {each: parts.get(f"{each}:{session}") for each in sorted(settled)}
    for projection in world.projections:
        is_kept = isinstance(projection, KeptTally)
        views["tally"] = (
            dict(projection.rows) if is_kept else stored(lambda each: each.view("own:tally"), json.loads)
        )
    return views


def _pairs(flat):
    return dict(zip(flat[::2], flat[1::2], strict=True))


def _has_no_agent(ask, head):
    agent, seq, due = ask("HMGET", head, "agent", "seq", "due")
    return not (due or (agent and seq))
