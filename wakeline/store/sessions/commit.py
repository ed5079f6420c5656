"""The fenced commit: the only way that a lease holder changes a session."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from wakeline.kernel.log.commands import OutboxMessage
from wakeline.kernel.log.commits import Position, seal
from wakeline.kernel.log.events import (
    ApprovalDecided,
    ApprovalRequested,
    AssistantMessage,
    BranchEnded,
    ChildEnded,
    ChildStarted,
    Event,
    ReasoningStarted,
    RunEnded,
    RunResolved,
    RunStarted,
    RunWaiting,
    ToolExecuted,
    ToolStarted,
    UserMessage,
)
from wakeline.kernel.run.needs import Due
from wakeline.kernel.types.times import ms_of
from wakeline.store.connection.channel import Argument
from wakeline.store.scheduling.leases import Lease
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_COMMIT = Script("sessions/commit")
_WAITS_NO_MORE = ("wait", "", 0)
_UNMARKED = frozenset({ReasoningStarted, AssistantMessage, ToolStarted, ToolExecuted})
_NEVER_MS = 2**53
_SMALL_LOG_BYTES = 32 << 10


class CommitResult(enum.Enum):
    HELD = 0
    """Stored, and the lease goes on."""
    LEASE_OVER = -1
    """Stored, and the lease has ended: as asked, or because it was lost before a resend."""
    FENCED = -2
    """The lease is another's. Nothing is known to be stored."""
    CONFLICT = -3
    """Not stored: the log or the inbox is not as the holder saw it, as after a failover."""


@dataclass(slots=True)
class Batch:
    """`last_prompt` and `last_signal` are the inbox ids taken in, if any, and `prompts` is how many prompts.

    With `release_if_seen`, the lease ends and the session is `due` next, unless a command has been
    posted since the one with that id. `progress` clears the session's count of crashes. `confirm` waits
    for the replicas, where durability asks for that. `is_asking` lists the session, or not, as having calls
    that wait for a person.
    """

    events: Sequence[Event]
    at_ms: int
    open_run: str = ""
    last_prompt: int = 0
    last_signal: int = 0
    progress: bool = False
    release_if_seen: int | None = None
    due: Due | None = None
    confirm: bool = False
    prompts: int = 0
    letters: Sequence[OutboxMessage] = ()
    is_asking: bool | None = None
    place: str | None = None
    """Where the session waits to start a run, if that is what it is due for."""


async def commit(
    store: Store, lease: Lease, parent: Position, batch: Batch
) -> tuple[CommitResult, Position, int]:
    """Also returns the log's new end, and while the lease is held, the id of the last command posted."""
    keys, partition = lease.keys, lease.keys.partition
    position, body = parent, b""
    if batch.events:
        sealed = seal(batch.events, parent, batch.at_ms)
        position, body = sealed.position, sealed.body
    names: list[Argument] = [keys.head, keys.log, partition.leases, partition.feed]
    arguments: list[Argument] = [
        *(keys.name, lease.token, parent.commit, position.commit, position.seq, body, store.keys.prefix)
    ]
    agent, marks = marks_of(batch.events, parent.seq, lease.agent)
    for letter in batch.letters:
        marks += ("letter", "", msgspec.json.encode(letter))
    if batch.is_asking is not None:
        marks += ("asking", "", int(batch.is_asking))
    due, releases = batch.due, batch.release_if_seen
    lease.log_bytes = len(body) + (lease.log_bytes if parent.seq else 0)
    if releases is not None and not batch.open_run and lease.log_bytes < _SMALL_LOG_BYTES:
        marks += ("pack", "", 0)
    if agent or marks or batch.last_prompt or batch.last_signal or batch.progress or releases is not None:
        names += (keys.inbox, keys.signals, keys.live, partition.outbox, partition.wanted)
        names += (
            partition.due(lease.queue),
            partition.due(due.agent if due else lease.queue),
            partition.asking,
        )
        if due and batch.place:
            names.append(partition.line(due.agent))
        place = "" if batch.place is None else f" {batch.place}"
        arguments += (partition.number, batch.open_run, agent, "1" if batch.progress else "")
        arguments += (batch.last_prompt or "", batch.last_signal or "")
        arguments += (
            "" if releases is None else releases,
            *((due.agent, f"{due.at_ms}{place}") if due else ("", 0)),
            batch.prompts,
            *marks,
        )
    answer: int = await store.link.run(_COMMIT, names, arguments, confirm=batch.confirm)
    return (CommitResult.HELD if answer >= 0 else CommitResult(answer)), position, answer


def marks_of(events: Sequence[Event], seq: int, held_for: str) -> tuple[str, list[Argument]]:
    """The agent of a run that starts here, and where prompts start, wait and end. 0 undoes a mark."""
    agent = ""
    marks: list[Argument] = []
    for event in events:
        seq += 1
        if type(event) in _UNMARKED:
            continue
        if type(event) is RunStarted:
            agent = event.agent if event.version else agent
            marks += ("start", event.run or "", seq if event.resumed else seq - 1)
        elif type(event) is UserMessage and event.prompt:
            marks += ("start", event.prompt, seq)
        elif type(event) is RunResolved:
            agent = event.plan.agent if event.plan.replayable else held_for
        elif type(event) is ApprovalRequested:
            expires_ms = ms_of(event.until) if event.until else _NEVER_MS
            marks += ("ask", event.call, f"{event.kind} {expires_ms} {event.child or ''}", *_WAITS_NO_MORE)
        elif type(event) is ApprovalDecided:
            marks += ("ask", event.call, "decided", *_WAITS_NO_MORE)
        elif type(event) is RunWaiting:
            for prompt in (event.run or "", *event.joined):
                marks += ("wait", prompt, seq)
        elif type(event) is ChildStarted:
            marks += ("child", event.child, 1)
        elif type(event) is ChildEnded or (isinstance(event, BranchEnded) and event.purpose == "variant"):
            marks += _WAITS_NO_MORE
        elif isinstance(event, RunEnded):
            for prompt in (event.run or "", *event.joined):
                marks += ("end", prompt, seq)
    return agent, marks
