"""The dead stream: entries that were refused, or whose result could not be posted."""

from collections.abc import Sequence

import msgspec

from wakeline.kernel.types.failures import Failure
from wakeline.store.connection.link import CommandError
from wakeline.store.shared import streams
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services

_KEPT_BYTES = 64 << 10


def dead_fields_of(fields: Sequence[bytes]) -> bytes:
    """An entry's fields as a JSON object, cut to 64 kB, so that an operator can fix and resend it."""
    kept, room = {}, _KEPT_BYTES
    for name, value in sorted(zip(fields[::2], fields[1::2], strict=True), key=lambda pair: len(pair[1])):
        if room > 0:
            text = value[:room].decode(errors="replace")
            kept[name[:256].decode(errors="replace")] = text + ("[cut]" if len(value) > room else "")
            room -= len(name) + len(value) + 8
    return msgspec.json.encode(kept)


async def post_dead_entry(
    services: Services, session: str, entry_id: str, failure: Failure, dead_fields: bytes
) -> None:
    fields = ("prompt", entry_id, "kind", failure.kind, "reason", failure.message, "fields", dead_fields)
    try:
        await streams.post_dead(services.store, (*fields, "session", session), services.limits)
    except CommandError as error:
        # Results must not wait behind a dead stream that someone has overwritten.
        log.error("Entry %s was refused (%s), and cannot be kept. %s", entry_id, failure.message, error)
        return
    services.metrics.dead_entries.inc()
    log.warning("Entry %s went to the dead stream: %s", entry_id, failure.message)
