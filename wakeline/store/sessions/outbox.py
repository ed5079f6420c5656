"""Results and letters that are owed. A commit writes them with its events, so none can be lost."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from wakeline.kernel.log.commands import OutboxMessage
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Usage, Value
from wakeline.store.keys import Partition
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_OUTBOX = Script("sessions/outbox")
_PAGE = 64
NO_MESSAGE = "The session was deleted, and the cause with it."


class Address(Value, frozen=True):
    """The entry of the prompts stream that a result answers, and where it asked for it.

    For a child, it is the `parent` session and its `call`.
    """

    entry: str
    reply_to: str = ""
    key: str = ""
    parent: str = ""
    call: str = ""

    @property
    def mark(self) -> str:
        """The field of a head that tells a delete to search this results stream."""
        return f"to:{self.reply_to}" if self.entry else ""

    def encode(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


class DeletedOutcome(Value, frozen=True):
    """An outcome of a session that has been deleted. `kind` is that of a failure."""

    run: str = ""
    status: str = "cancelled"
    kind: str = ""
    usage: Usage | None = None


class OutboxEntry(NamedTuple):
    """`outcome` is the seq of the run's last event, or why no run started. Or it is a letter, or None for an
    ephemeral child that may now be removed.

    `remains` is what the dead stream is to keep of a bad entry.
    """

    id: bytes
    session: str
    addresses: list[Address]
    outcome: int | Failure | DeletedOutcome | OutboxMessage | None
    remains: bytes


decode_addresses = msgspec.json.Decoder(Address).decode_lines
_OUTCOMES: dict[bytes, Callable[[bytes], int | Failure | DeletedOutcome | OutboxMessage | None]] = {
    b"seq": int,
    b"failure": msgspec.json.Decoder(Failure).decode,
    b"blank": msgspec.json.Decoder(DeletedOutcome).decode,
    b"letter": msgspec.json.Decoder(OutboxMessage).decode,
    b"forget": lambda _: None,
}


async def take(
    store: Store, partition: Partition, worker: str, seconds: float, delivered: bytes = b""
) -> list[OutboxEntry]:
    """Drop messages up to `delivered`, and return the next unless another worker is delivering them."""
    keys, arguments = (
        (partition.outbox, partition.outbox_lock),
        (worker, int(seconds * 1000), _PAGE, delivered),
    )
    entries = await store.link.run(_OUTBOX, keys, arguments)
    if entries and store.link.replicated:
        # An outcome that a failover could still undo must not be told.
        entries = await store.link.run(_OUTBOX, keys, arguments, confirm=True)
    return [
        OutboxEntry(
            entry_id,
            session.decode(),
            decode_addresses(addresses),
            _OUTCOMES[kind](outcome),
            rest[1] if rest else b"",
        )
        for entry_id, (_, session, _, addresses, kind, outcome, *rest) in entries
    ]


async def still_owed(store: Store, partition: Partition, page: Sequence[OutboxEntry]) -> list[OutboxEntry]:
    """Without the messages that a delete has taken back, or another worker has delivered."""
    left = {entry for entry, _ in await store.link.call("XRANGE", partition.outbox, page[0].id, page[-1].id)}
    return [owed for owed in page if owed.id in left]
