"""Replaces a session by a tombstone, and lists it as `deleting` until its data elsewhere is gone too.

The script also revokes the lease, and owes each open prompt an outcome. It finds the rest through the head:
`child:ID` names each child, and `to:NAME` each results stream to search. The tombstone gets its expiry, a
day, only when all that is gone.
"""

import asyncio
import secrets
import time
from collections.abc import Sequence
from itertools import chain
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from wakeline.kernel.log.events import RunFailed, RunWaiting
from wakeline.kernel.log.formats import FORMAT
from wakeline.kernel.types.errors import StorageError
from wakeline.kernel.types.failures import Failure
from wakeline.store.backups.staging import staged_keys
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.connection.channel import Argument
from wakeline.store.connection.link import CommandError
from wakeline.store.deleting import finder
from wakeline.store.keys import Partition, SessionKeys
from wakeline.store.scripts import Script
from wakeline.store.sessions import log, outbox
from wakeline.store.sessions.outbox import Address, DeletedOutcome
from wakeline.store.shared import run_index
from wakeline.store.shared.views import BUILT_IN
from wakeline.store.store import Store, to_dict

_DELETE = Script("deleting/delete")
_DROP_ENTRY = Script("deleting/drop_entry")
_FINISH = Script("deleting/finish_delete")
_REOPEN = Script("deleting/reopen_delete")
_CLAIM = Script("deleting/claim_deletes")
_CLAIM_MS = 30_000
_DELIVERY_SECONDS = 3
_DAMAGED = (b"damaged-log", b"damaged-inbox", b"damaged-signals")

Scope: TypeAlias = Literal["existing", "any", "idle"]
"""`any` leaves a tombstone even where there is no session. `idle` spares one that has anything left to do."""
DeleteResult: TypeAlias = Literal["deleted", "missing", "spared", "format"]


class DeleteRequest(NamedTuple):
    """A request to delete a session, along with its entries in the prompts stream up to the id `through`.

    With `agent`, the session must be that agent's, and unchanged for `age_ms`. With `only_at`, which is
    "SEQ POSTED", its last seq and its last command's id must still be those.
    """

    session: str
    scope: Scope
    through: bytes
    agent: str = ""
    age_ms: int = 0
    only_at: str = ""


class Tombstone(NamedTuple):
    """What a delete still has to remove in other slots. `listed` is its score in the `deleting` set."""

    keys: SessionKeys
    nonce: bytes
    listed: bytes
    through: bytes
    runs: list[bytes]
    reply_names: list[str]
    children: list[DeleteRequest]


async def delete(store: Store, order: DeleteRequest, views: Sequence[str]) -> DeleteResult:
    keys = store.keys.of(order.session)
    partition, nonce, queue = keys.partition, secrets.token_hex(4), ""
    redacted: list[Argument] = []
    # A listing may have written rows of the built-in view, which no worker maintains.
    views = list(dict.fromkeys([BUILT_IN, *views]))
    while True:
        names = (
            *(keys.head, partition.leases, partition.index, partition.asking, partition.outbox),
            *(partition.outbox_lock, partition.feed, partition.forwarded, partition.deleting),
            *(partition.due(queue), partition.tenant_queue(queue), partition.format_1_outbox_lock),
            *(partition.timers, partition.delays, partition.delaying, partition.tenant_bytes),
            *(partition.resting, partition.sweeping),
            *(keys.log, keys.inbox, keys.signals, keys.live, keys.checkpoint, keys.files),
            *(keys.call_checkpoints, keys.progress, keys.delayed_times, keys.delayed_prompts),
            *(partition.key(kind, keys.session) for kind in _DAMAGED),
            *staged_keys(keys),
            *(*partition.runs, *partition.ephemeral_runs),
            *chain(*((partition.view(each), partition.view_parts(each)) for each in views)),
        )
        arguments = (
            *(keys.name, store.topics(partition), partition.number, FORMAT, nonce, order.through, queue),
            *(
                order.scope,
                order.agent,
                order.age_ms,
                order.only_at,
                run_index.session_term(keys.session),
                *redacted,
            ),
        )
        result, *more = await store.link.run(_DELETE, names, arguments, confirm=True)
        if result == b"moved":
            queue = more[0].decode()
        elif result == b"unread":
            read = await asyncio.gather(
                *(_redacted_outcome(store, keys, kind, what) for _, kind, what in more[0])
            )
            redacted += chain(*zip((entry for entry, *_ in more[0]), read, strict=True))
        else:
            if more and more[0]:
                await _await_delivery(store, partition, more[0])
            answer: DeleteResult = result.decode()
            return answer


async def read(store: Store, session: str) -> Tombstone:
    """Read a tombstone. If a new session has the id by now, its runs and children are not included."""
    keys = store.keys.of(session)
    listed, flat = await asyncio.gather(
        store.link.call("ZSCORE", keys.partition.deleting, keys.name), store.link.call("HGETALL", keys.head)
    )
    fields = to_dict(flat)
    through = fields.get(b"through", finder.START)
    found = Tombstone(keys, fields.get(b"deleted", b""), listed or b"", through, [], [], [])
    for field, value in fields.items():
        (mark, _, name), what = field.partition(b":"), value.partition(b" ")[0]
        if mark == b"to":
            found.reply_names.append(name.decode())
        elif mark == b"gone" and what in (b"open", b"ended"):
            found.runs.append(name)
        elif mark == b"gone" and what in (b"child", b"idle-child"):
            found.children.append(
                DeleteRequest(name.decode(), "any" if what == b"child" else "idle", through)
            )
    return found


async def drop_entry(store: Store, keys: SessionKeys, address: Address) -> None:
    """Cancel a prompt that is still in the prompts stream."""
    partition = keys.partition
    names = (keys.head, partition.forwarded, partition.outbox, partition.leases)
    arguments = (keys.name, store.topics(partition), partition.number, address.entry, address.encode())
    await store.link.run(_DROP_ENTRY, names, arguments, confirm=True)


async def finish(store: Store, tombstone: Tombstone) -> None:
    keys, children = tombstone.keys, (each.session for each in tombstone.children)
    arguments: tuple[Argument, ...] = (keys.name, tombstone.nonce, tombstone.listed, *children)
    await store.link.run(_FINISH, (keys.head, keys.partition.deleting), arguments)


async def reopen(store: Store, session: str) -> None:
    """Call after posting a session's text. If the session is deleted, the streams are searched again."""
    keys = store.keys.of(session)
    await store.link.run(_REOPEN, (keys.head, keys.partition.deleting), (keys.name,), confirm=True)


async def claim_unfinished(store: Store, partition: Partition, count: int) -> list[str]:
    """Claim up to `count` unfinished deletes that nobody is working on."""
    sessions = await store.link.run(_CLAIM, (partition.deleting,), (count, _CLAIM_MS))
    return [each.decode() for each in sessions]


async def status_when_deleted(store: Store, keys: SessionKeys, run: str) -> Literal["open", "ended"] | None:
    """Whether a run was open or had ended when its session was deleted. None if it was not deleted."""
    mark = await store.link.call("HGET", keys.head, f"gone:{run}")
    return None if mark is None else "open" if mark.startswith(b"open ") else "ended"


async def last_delete(store: Store, keys: SessionKeys) -> bytes | None:
    """A value that changes with each delete of a session with this id."""
    try:
        nonce: bytes | None = await store.link.call("HGET", keys.head, "deleted")
    except CommandError:
        return None
    return nonce


async def _redacted_outcome(store: Store, keys: SessionKeys, kind: bytes, what: bytes) -> bytes:
    """An undelivered outcome without its text. Empty for a `run_waiting`, which is then not delivered."""
    try:
        if kind == b"failure":
            failure = msgspec.json.decode(what, type=Failure)
            return msgspec.json.encode(DeletedOutcome(status="failed", kind=failure.kind))
        ended = await log.outcome_at(store, keys, int(what))
    except (StorageError, ArchiveAway, ValueError, msgspec.DecodeError):
        return msgspec.json.encode(DeletedOutcome(status="failed", kind="storage"))
    if type(ended) is RunWaiting:
        return b""
    status, cause = ended.type.removeprefix("run_"), ended.kind if type(ended) is RunFailed else ""
    return msgspec.json.encode(DeletedOutcome(ended.run or "", status, cause, ended.usage))


async def _await_delivery(store: Store, partition: Partition, entry: bytes) -> None:
    """Wait briefly for `entry` to be delivered. If that takes longer, its deliverer reopens the delete."""
    gives_up = time.monotonic() + _DELIVERY_SECONDS
    while (
        time.monotonic() < gives_up
        and await outbox.is_being_delivered(store, partition)
        and await store.link.call("XRANGE", partition.outbox, entry, entry)
    ):
        await asyncio.sleep(0.02)
