"""The entries of the prompts stream that were refused."""

import re
from datetime import datetime

import msgspec

from wakeline.client.connection import Connection
from wakeline.kernel.types.messages import Value
from wakeline.kernel.types.times import time_of
from wakeline.store.shared import streams


class DeadEntry(Value, frozen=True, omit_defaults=False):
    """`prompt` is the id that the entry had in the prompts stream, and `fields` is what it held."""

    id: str
    at: datetime | None
    prompt: str
    kind: str
    reason: str
    fields: dict[str, str]


def is_id(text: str) -> bool:
    return re.fullmatch("[0-9]{1,19}-[0-9]{1,19}", text) is not None


async def read(
    connection: Connection, after: str | None, limit: int, *, newest_first: bool = False
) -> list[DeadEntry]:
    found = await streams.read_dead(
        await connection.store(), after=after, limit=limit, newest_first=newest_first
    )
    return list(map(_parsed, found))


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
