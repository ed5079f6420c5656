"""Posts an outside event to a session, for the calls that wait for its name."""

import msgspec

from wakeline.kernel.log.commands import NamedSignal
from wakeline.kernel.log.marks import kept_mark
from wakeline.kernel.types.errors import NotFound, Refused
from wakeline.kernel.types.limits import Limits
from wakeline.store.scripts import Script
from wakeline.store.sessions import posting
from wakeline.store.store import Store

_POST = Script("sessions/named_signal")


async def post(store: Store, session: str, signal: NamedSignal, limits: Limits, entry: str = "") -> bool:
    """False if the session has had the signal's key before. Raises NotFound or Refused."""
    await store.require_format(2, "A signal")
    content = msgspec.json.encode([signal.name, signal.data], order="sorted")
    arguments = (
        *(msgspec.json.encode(signal.replace(key=None)), signal.id, signal.name),
        kept_mark(signal.sent_ms, signal.data),
        *((posting.digest(signal.key.encode()), posting.digest(content)) if signal.key else ("", "")),
        *(int(limits.key_seconds * 1000), limits.max_queued_prompts, limits.max_prompt_bytes),
    )
    [answer] = await posting.post(store, _POST, session, "", entry, arguments)
    if answer == b"missing":
        raise NotFound(
            f"There is no session {session!r} in the namespace {store.keys.namespace!r}, so the signal is "
            "not kept. Check the id, or send the session's first prompt before it."
        )
    if answer == b"full":
        raise posting.no_room()
    if answer == b"key_conflict":
        message = f"Session {session!r} already has a signal with this key and other content. Use a new key."
        raise Refused("key_conflict", message)
    if answer == b"too_many":
        raise Refused(
            "limit",
            f"No call of session {session!r} waits for this signal, and there is no room for it. The limits "
            f"are {limits.max_queued_prompts:,} unused signals (max_queued_prompts) of "
            f"{limits.max_prompt_bytes:,} bytes in all (max_prompt_bytes). Send it again when a call waits.",
        )
    return bool(answer != b"known")
