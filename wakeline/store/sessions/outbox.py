"""The outbox: undelivered results and messages. A commit writes them with its events, so none is lost."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from wakeline.kernel.log.commands import OutboxMessage
from wakeline.kernel.log.formats import is_newer
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Usage, Value
from wakeline.store.connection.channel import Argument
from wakeline.store.keys import Partition
from wakeline.store.scripts import Script
from wakeline.store.shared.handover import RETIRED
from wakeline.store.shared.streams import Entry
from wakeline.store.store import Store

_OUTBOX = Script("sessions/outbox")
_PAGE = 64
BUSY_WHEN_DUE = 'The session was busy at the prompt\'s time, and the prompt has on_busy="reject".'
NO_MESSAGE = "The session was deleted, and the cause with it."


class Address(Value, frozen=True):
    """Where a result goes: the id, `reply_to` and key of the entry in the prompts stream that it answers.

    A prompt from a client or a schedule has no entry, and is known by its `run`. A child's result goes to the
    `call` of its `parent` session instead, as a value if that call `is_step` of a workflow.
    """

    entry: str
    reply_to: str = ""
    key: str = ""
    parent: str = ""
    call: str = ""
    run: str = ""
    is_step: bool = False

    @property
    def mark(self) -> str:
        """The field of a head that tells a delete to search this results stream."""
        return f"to:{self.reply_to}" if not self.parent else ""

    def encode(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


class DeletedOutcome(Value, frozen=True):
    """An outcome that is in no log, since its session was deleted or its delayed prompt dropped.

    `kind` is the failure kind, if it failed.
    """

    run: str = ""
    status: str = "cancelled"
    kind: str = ""
    usage: Usage | None = None
    is_dropped: bool = False


class OutboxEntry(NamedTuple):
    """`outcome` is the seq of a run's outcome, the failure that kept a run from starting, a deleted
    session's outcome, a message for another session, or None to remove an ephemeral child.

    `dead_fields` is the part of a refused entry that goes to the dead stream.
    """

    id: bytes
    session: str
    addresses: list[Address]
    outcome: int | Failure | DeletedOutcome | OutboxMessage | None
    dead_fields: bytes


decode_addresses = msgspec.json.Decoder(Address).decode_lines
_OUTCOMES: dict[bytes, Callable[[bytes], int | Failure | DeletedOutcome | OutboxMessage | None]] = {
    b"seq": int,
    b"failure": msgspec.json.Decoder(Failure).decode,
    b"blank": msgspec.json.Decoder(DeletedOutcome).decode,
    b"letter": msgspec.json.Decoder(OutboxMessage).decode,
    b"forget": lambda _: None,
}


class Page(NamedTuple):
    """`size` entries, up to the id `last`. Entries that a newer release wrote are in neither list."""

    entries: list[OutboxEntry]
    damaged: list[Entry]
    last: bytes
    size: int


async def take(
    store: Store, partition: Partition, worker: str, seconds: float, after: bytes, done: Sequence[bytes] = ()
) -> Page | None:
    """Drop the entries that are `done`, and return the next unless another worker is delivering them."""
    keys = partition.outbox, partition.outbox_lock
    arguments: tuple[Argument, ...] = (worker, int(seconds * 1000), _PAGE, after, *done)
    found = await store.link.run(_OUTBOX, keys, arguments)
    if found and store.link.replicated:
        # An outcome that a failover could still undo must not be delivered.
        found = await store.link.run(_OUTBOX, keys, arguments, confirm=True)
    if not found:
        return None
    page = Page([], [], found[-1][0], len(found))
    for entry_id, fields in found:
        try:
            _, session, _, addresses, kind, outcome, *rest = fields
            if kind in _OUTCOMES:
                read = session.decode(), decode_addresses(addresses), _OUTCOMES[kind](outcome)
                if kind in (b"letter", b"forget") and addresses:
                    raise ValueError("Only an outcome has addresses.")
                page.entries.append(
                    OutboxEntry(entry_id, *read, rest[1] if kind == b"failure" and rest else b"")
                )
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            if not is_newer(error):
                page.damaged.append(Entry(entry_id.decode(), fields))
    return page


async def is_being_delivered(store: Store, partition: Partition) -> bool:
    locks = (partition.outbox_lock, partition.format_1_outbox_lock)
    return any([await store.link.call("GET", lock) not in (None, RETIRED) for lock in locks])


async def still_pending(store: Store, partition: Partition, page: Sequence[OutboxEntry]) -> list[OutboxEntry]:
    """The page without the entries that a delete has removed, or another worker has delivered."""
    left = {entry for entry, _ in await store.link.call("XRANGE", partition.outbox, page[0].id, page[-1].id)}
    return [entry for entry in page if entry.id in left]
