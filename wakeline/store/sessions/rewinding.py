"""Appends a rewind to an idle session's log, with a retry's prompt."""

import contextlib
from collections.abc import Sequence
from itertools import chain

from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.commits import Position, Sealed, seal, with_files_apart
from wakeline.kernel.log.events import Event
from wakeline.kernel.log.marks import marks_of
from wakeline.kernel.types.limits import Limits
from wakeline.store.archive import files, location, uploads
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.connection.channel import Argument
from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling import tenant_usage
from wakeline.store.scripts import Script
from wakeline.store.sessions import delays, posting
from wakeline.store.sessions.outbox import Address
from wakeline.store.store import Store

_REWIND = Script("sessions/rewind")
_NO_PROMPT = ("",) * 11


async def append(
    store: Store,
    keys: SessionKeys,
    parent: Position,
    events: Sequence[Event],
    agent: str,
    limits: Limits,
    prompt: Prompt | None,
    reply: Address | None,
) -> bool:
    """False, with nothing stored, unless the session is idle and its log ends at `parent`.

    `agent` is the one that `resume` would then use.
    """
    sealed = await _with_files_stored(store, keys, seal(events, parent, store.clock.now_ms()))
    arguments: list[Argument] = [*_NO_PROMPT]
    if prompt:
        most, tenant = limits.max_tenant_bytes, prompt.tenant
        is_over = bool(most and tenant and await tenant_usage.over(store, [tenant], most))
        arguments = [*posting.prompt_arguments(store, prompt, reply, is_over_quota=is_over)]
    arguments += (parent.commit, sealed.position.commit, sealed.position.seq, sealed.body, agent)
    arguments += chain(*marks_of(events, parent.seq))
    answer, *_ = await posting.post(
        store,
        _REWIND,
        keys.session,
        prompt.agent if prompt else "",
        "",
        arguments,
        settings=posting.accept_settings(store, limits),
        more_keys=(keys.log, keys.partition.feed, keys.partition.resting),
    )
    if prompt and answer == b"overdue":
        await delays.queue_due(store, keys.session, prompt.agent)
    elif answer not in (b"accepted", b"changed"):
        raise posting.refusal(answer, f"Session {keys.session!r}", limits)
    return bool(answer == b"accepted")


async def _with_files_stored(store: Store, keys: SessionKeys, sealed: Sealed) -> Sealed:
    """The session has most of these files already, under the same names."""
    apart = with_files_apart(sealed)
    with contextlib.suppress(ArchiveAway):
        bucket = await location.bucket_of(store) if apart.files else None
        if bucket and (upload := await uploads.begin(store, keys, None)):
            await bucket.put(files.objects_of(upload.life, apart.files or {}))
            if await uploads.end(store, keys, upload):
                return apart
    return sealed
