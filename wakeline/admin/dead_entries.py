"""Refused entries of the prompts stream, and results that a webhook gave up."""

import re
from collections.abc import Sequence
from datetime import datetime

import msgspec

from wakeline.client.connection import Connection
from wakeline.kernel.types.errors import NotFound, Refused
from wakeline.kernel.types.messages import Value
from wakeline.kernel.types.times import time_of
from wakeline.store.deleting import finder
from wakeline.store.shared import streams, webhooks

WEBHOOK_KIND = webhooks.DEAD_KIND


class DeadEntry(Value, frozen=True, omit_defaults=False):
    """`prompt` is the id that the entry had in the prompts stream, and `fields` is what it held."""

    id: str
    at: datetime | None
    prompt: str
    kind: str
    reason: str
    fields: dict[str, str]


class Resent(Value, frozen=True):
    """How many entries were queued. Each stays dead until it is delivered."""

    resent: int


def is_id(text: str) -> bool:
    return re.fullmatch("[0-9]{1,19}-[0-9]{1,19}", text) is not None


async def read(
    connection: Connection, after: str | None, limit: int, *, newest_first: bool = False
) -> list[DeadEntry]:
    found = await streams.read_dead(
        await connection.store(), after=after, limit=limit, newest_first=newest_first
    )
    return list(map(_parsed, found))


async def resend(connection: Connection, ids: Sequence[str]) -> Resent:
    """Have these entries posted again. If one cannot be, none is."""
    store, owners = await connection.store(), {}
    for entry in ids:
        if not is_id(entry):
            raise Refused("invalid_prompt", f"{entry[:80]!r} is not a dead entry's id, like 1700000000000-0.")
        if (owner := await webhooks.webhook_of(store, entry.encode())) is None:
            raise NotFound(f"There is no dead entry {entry} in the namespace {connection.namespace!r}.")
        if not owner:
            raise Refused(
                "invalid_prompt", f"The dead entry {entry} is not a webhook's. Mend it, and send it anew."
            )
        owners[entry] = owner
    for entry, owner in owners.items():
        await webhooks.Posts(store, owner).resend([entry.encode()])
    return Resent(len(owners))


async def resend_all(connection: Connection, webhook: str) -> Resent:
    store, count = await connection.store(), 0
    async for rows, _ in finder.pages(store, store.keys.dead, ("webhook",), finder.START, b"+"):
        if entries := [entry for entry, owner in rows if owner and owner.decode(errors="replace") == webhook]:
            await webhooks.Posts(store, webhook).resend(entries)
            count += len(entries)
    return Resent(count)


def _parsed(entry: streams.Entry) -> DeadEntry:
    """Anyone may write to this stream, so no field is taken for granted."""
    texts = [field.decode(errors="replace") for field in entry.fields]
    stored = dict(zip(texts[::2], texts[1::2], strict=True))
    try:
        fields = msgspec.json.decode(stored.get("fields", ""), type=dict[str, str])
    except msgspec.DecodeError:
        fields = {}
    try:
        at = time_of(int(entry.id.partition("-")[0]))
    except (OverflowError, ValueError, OSError):
        at = None
    prompt, kind, reason = (stored.get(name, "") for name in ("prompt", "kind", "reason"))
    return DeadEntry(entry.id, at, prompt, kind, reason, fields)
