"""Start a session from an earlier point of another."""

from collections.abc import Sequence

from wakeline.kernel.log.commits import Position, kept_by
from wakeline.kernel.log.events import Event, RunStarted, UnknownEvent
from wakeline.kernel.log.formats import FORMAT
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.forks import agent_after, agent_in_charge, forked_events
from wakeline.kernel.state.state import State
from wakeline.kernel.types.errors import NewerFormat, NotFound, StorageError
from wakeline.store.archive import files
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import log
from wakeline.store.store import Store


async def start_of(
    store: Store, source: SessionKeys, head: log.Head, at: int | None
) -> tuple[list[Event], str | None]:
    """The fork's events and agent."""
    if head.format > FORMAT:
        raise NewerFormat(f"Session {source.session!r}")
    while (start := await _start(store, source, head, at)) is None:
        if (rewound := await log.head(store, source)) is None:
            raise NotFound(f"Redis has lost session {source.session!r}, in a crash or a failover.")
        head = rewound
    return start


async def long_results(store: Store, source: SessionKeys, events: Sequence[Event]) -> dict[str, bytes]:
    """A fork gets its own copies, so that it outlives its source."""
    return await files.all_of(store, source, kept_by(events))


async def _start(
    store: Store, source: SessionKeys, head: log.Head, at: int | None
) -> tuple[list[Event], str | None] | None:
    """None if a failover has undone `head` meanwhile."""
    last = head.position.seq
    if at is not None and at > last:
        raise NotFound(f"Session {source.session!r} has no event {at}. Its last is {last}.")
    at = last if at is None else at
    state, agent = State(), None
    try:
        async for page in log.pages(store, source, Position(), head.position):
            for event in page:
                if event.seq <= at and isinstance(event, UnknownEvent):
                    raise NewerFormat(f"Session {source.session!r}")
                if event.seq <= at:
                    state, agent = apply(state, event), agent_after(event, state, agent)
                elif event.seq == at + 1 and type(event) is RunStarted and not event.resumed:
                    agent = event.agent  # The fork ends in the prompt that was sent to this agent.
            if page[-1].seq >= at:
                break
    except StorageError:
        if await log.was_rewound(store, source, head.position):
            return None
        raise
    if not await log.is_durable(store, source, head.position):
        return None
    return forked_events(source.session, at, state), agent_in_charge(state, agent) or head.agent
