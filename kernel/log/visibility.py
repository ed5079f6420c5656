"""Empties the fields of an event that a reader may not see. Its class says which those are."""

import functools
from typing import Annotated, Any, get_origin, get_type_hints

import msgspec

from wakeline.kernel.log.events import BranchCompleted, Event
from wakeline.kernel.types.branch_kinds import ROUTERS


def redacted(event: Event) -> Event:
    """The event as a limited token sees it, and as any viewer of a stream sees the event of a branch."""
    # A router's pick is one of the agent's own names, not something that the model said.
    shows_content = not event.branch or (type(event) is BranchCompleted and event.purpose in ROUTERS)
    blanks = _blanks(type(event), ("public", "conversational") if shows_content else ("public",))
    return msgspec.structs.replace(event, **blanks) if blanks else event


@functools.lru_cache(maxsize=512)
def _blanks(kind: type[Event], visible: tuple[str, ...]) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {
        field.name: _blank(field)
        for field in msgspec.structs.fields(kind)
        if not set(getattr(hints[field.name], "__metadata__", ())).intersection(visible)
    }


def _blank(field: msgspec.structs.FieldInfo) -> Any:
    if field.default is not msgspec.NODEFAULT:
        return field.default
    hint = field.type.__origin__ if get_origin(field.type) is Annotated else field.type
    kind = get_origin(hint) or hint
    return kind() if kind in (str, int, bool, tuple, dict) else None
