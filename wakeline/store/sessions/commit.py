"""The fenced commit: the only way that a lease holder changes a session."""

import enum
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import msgspec

from wakeline.kernel.log.commits import Position, Sealed, kept_by, seal
from wakeline.kernel.log.stored_files import LARGE_BYTES
from wakeline.kernel.step import Release, Step
from wakeline.kernel.types.messages import Value
from wakeline.store.archive import files
from wakeline.store.connection.channel import Argument
from wakeline.store.scheduling import queues
from wakeline.store.scheduling.leases import Lease
from wakeline.store.scheduling.tenant_queues import place_of
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_COMMIT = Script("sessions/commit")
_SMALL_LOG_BYTES = 32 << 10
_PASSED_ON_WAIT_MS = 1000


class CommitResult(enum.Enum):
    HELD = 0
    """Stored, and the lease is still held."""
    LEASE_OVER = -1
    """Stored, and the lease has ended: as asked, or because it was lost before a resend."""
    FENCED = -2
    """The lease was lost. Nothing is known to be stored."""
    CONFLICT = -3
    """Not stored: the log or the inbox is not as the runner saw it, as after a failover."""


class Taken(Value, frozen=True):
    """The inbox ids of the last prompt that a step consumes, and of the last command seen.

    A commit does not end the lease if a later command has been posted. The step was decided on the first
    `signals_read` signals, up to `last_signal`, whether it consumes them or not.
    """

    last_prompt: int = 0
    seen: int = 0
    last_signal: int = 0
    signals_read: int = 0
    consumes_signals: bool = False


class Committed(NamedTuple):
    """`size` is the bytes appended, with files. While the lease is held, `posted` is the last command."""

    result: CommitResult
    position: Position
    size: int
    posted: int


async def commit(
    store: Store, lease: Lease, parent: Position, step: Step, taken: Taken, spent: Sequence[str] = ()
) -> Committed:
    """`spent` are the calls whose checkpoints go with this commit."""
    keys, partition = lease.keys, lease.keys.partition
    sealed = seal(step.events, parent, step.now_ms) if step.events else Sealed(parent, b"")
    if store.bucket and len(sealed.body) >= LARGE_BYTES:
        sealed = await files.put_large_content(store, lease, sealed)
    position, body = sealed.position, sealed.body
    names: list[Argument] = [keys.head, keys.log, partition.leases, partition.feed, partition.tenant_bytes]
    arguments: list[Argument] = [keys.name, lease.token, parent.commit, position.commit, position.seq]
    arguments += (body, store.topics(partition))
    lease.log_bytes = len(body) + (lease.log_bytes if parent.seq else 0)
    marks, agent, run = _marks(lease, parent, step), step.last_agent(lease.agent), step.state.run
    if lease.life and (sealed.files or kept_by(step.events)):
        marks += ("life", "", lease.life)
    for call in spent:
        marks += ("spent", call, 0)
    if agent or marks or taken.last_prompt or taken.signals_read or step.release:
        queue, due, timer_ms = _next_due(lease, step.release or Release(), step.now_ms)
        names += (keys.inbox, keys.signals, keys.live, partition.outbox, partition.wanted)
        names += (partition.due(lease.queue), partition.due(queue), partition.asking, partition.timers)
        names += (partition.tenant_queue(queue), keys.call_checkpoints, partition.resting)
        arguments += (partition.number, run.id if run else "", agent, taken.last_prompt or "")
        arguments += (len(step.queued_ms), int(taken.consumes_signals), taken.seen if step.release else "")
        arguments += (queue, due, timer_ms, "1" if lease.is_cached else "", step.now_ms)
        arguments += (taken.last_signal, taken.signals_read, *marks)
    confirm = store.link.replicated and step.starts_side_effects
    answer: int = await store.link.run(_COMMIT, names, arguments, confirm=confirm)
    return Committed(
        CommitResult.HELD if answer >= 0 else CommitResult(answer), position, sealed.size, answer
    )


def _marks(lease: Lease, parent: Position, step: Step) -> list[Argument]:
    """The step's marks, plus the other writes that happen only if its events are appended, all as triples."""
    marks: list[Argument] = [*chain(*step.marks(parent.seq))]
    for message in step.messages:
        marks += ("letter", "", msgspec.json.encode(message))
    if (least := step.format) > lease.format:
        marks += ("format", "", least)
        lease.format = least
    if lease.crashes and step.has_progress:
        marks += ("progress", "", 0)
        lease.crashes = 0
    if step.release and not step.state.run and lease.log_bytes < _SMALL_LOG_BYTES:
        marks += ("pack", "", 0)
    return marks


def _next_due(lease: Lease, release: Release, now_ms: int) -> tuple[str, str, int | str]:
    """The next due set; the due time and tenant queue position; and the timer, if it waits for a version."""
    if release.due is None:
        return "", "", ""
    agent, at_ms = release.due.agent or lease.agent, release.due.at_ms
    queue = queues.for_version(agent, release.version) if release.version else agent
    timer_ms = release.timer_ms if release.version and release.timer_ms else ""
    if release.version and queue == lease.queue:
        # It returns to the due set that it came from. The delay keeps workers from passing it on in a loop.
        return queue, str(now_ms + _PASSED_ON_WAIT_MS), timer_ms
    return queue, f"{at_ms} {place_of(release.next_prompt)}" if release.next_prompt else str(at_ms), timer_ms
