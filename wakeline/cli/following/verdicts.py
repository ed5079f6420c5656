"""The decision that stands on a call, for whoever comes second."""

import contextlib
from typing import NamedTuple

from wakeline.cli.output.render import verdict_text
from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.events import ApprovalDecided, ApprovalRequested, HookActed, ToolExecuted
from wakeline.kernel.types.errors import NotFound
from wakeline.kernel.types.messages import Content, JsonObject
from wakeline.kernel.types.times import ms_of
from wakeline.store.inspection import reads
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import log
from wakeline.store.store import Store


class Standing(NamedTuple):
    """`result` is an answer's, or None if the log does not have it as it was given."""

    request: ApprovalRequested
    decision: str
    by: str
    arguments: JsonObject | None
    reason: str
    result: tuple[Content, ...] | None

    @property
    def text(self) -> str:
        return verdict_text(self.decision, self.by, self.arguments, self.reason)


async def standing_decision(store: Store, keys: SessionKeys, call: str) -> Standing:
    # The inbox first: a decision leaves it only once it is in the log.
    posted = await reads.posted_decision(store, keys, call)
    head = await reads.existing_head(store, keys)
    events = [
        event
        async for page in log.pages(store, keys, Position(), head.position)
        for event in page
        if getattr(event, "call", None) == call and not event.branch
    ]
    request = next((each for each in reversed(events) if type(each) is ApprovalRequested), None)
    since = [each for each in events if request and each.seq > request.seq]
    first = next((each for each in since if type(each) is ApprovalDecided), None) or posted
    if request is None:
        raise NotFound(f"Call {call!r} waits no more, and its decision is not in the log. Nothing changed.")
    if first is None:
        return await _unlogged(store, request)
    result = posted.result if posted else None
    if not posted and not any(type(each) is HookActed for each in since):
        result = next((each.content for each in since if type(each) is ToolExecuted), None)
    return Standing(request, first.decision, first.by, first.arguments, first.reason, result)


async def _unlogged(store: Store, request: ApprovalRequested) -> Standing:
    """What no worker has brought into this session's log yet."""
    if request.child:
        with contextlib.suppress(NotFound):  # An ephemeral child may be gone.
            below = await standing_decision(store, store.keys.of(request.child), request.call)
            return below._replace(request=request)
    has_expired = request.until and ms_of(request.until) <= store.clock.now_ms()
    return Standing(request, "expired" if has_expired else "withdrawn", "", None, "", None)
