"""Checks stored logs: the hash chain, the promises of docs/architecture.md, and that nothing is lost.

It only reads, and workers may run meanwhile. It holds a page of each of a few sessions at a time.
"""

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Literal

from wakeline.admin.maintenance import session_batches
from wakeline.kernel.log.commits import Position, damaged_log, has_unknown, kept_by
from wakeline.kernel.log.formats import FORMAT
from wakeline.kernel.types.errors import StorageError
from wakeline.kernel.types.messages import Value
from wakeline.projections.audit import Audit
from wakeline.store.archive import files
from wakeline.store.backups import parts, snapshots
from wakeline.store.connection.link import CommandError
from wakeline.store.deleting import tombstones
from wakeline.store.inspection import reads
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import delays, index, log
from wakeline.store.store import Store

_AT_ONCE = 16


class Finding(Value, frozen=True):
    """`seq` is the event at fault, or the end of the damaged commit; 0 if the head cannot be read."""

    session: str
    seq: int
    kind: Literal["chain", "promise"]
    message: str


@dataclass
class Tally:
    """The progress of a check. `total` is the number of sessions when it began."""

    total: int = 0
    sessions: int = 0
    events: int = 0


async def verify(
    url: str, namespace: str, session: str | None = None, *, tally: Tally | None = None
) -> AsyncGenerator[Finding, None]:
    """Yield what is wrong with one session, or with all. A log is not read past a break in its chain.

    Raises:
        NotFound: There is no such session.
        Unavailable: Redis or the archive is away.
    """
    tally = tally or Tally()
    async with reads.read_only(url, namespace) as store:
        tally.total = await index.session_count(store) if session is None else 1
        async for batch in _batches(store, session):
            for findings in await asyncio.gather(*(_check(store, keys, tally) for keys in batch)):
                for finding in findings:
                    yield finding


async def _batches(store: Store, only: str | None) -> AsyncIterator[list[SessionKeys]]:
    if only is not None:
        keys = store.keys.of(only)
        if not await reads.has_traces(store, keys):
            await reads.existing_head(store, keys)
        yield [keys]
        return
    async for ids in session_batches(store, _AT_ONCE):
        yield list(map(store.keys.of, ids))


async def _check(store: Store, keys: SessionKeys, tally: Tally) -> list[Finding]:
    """A session that is deleted while it is read looks damaged, so it is then read again."""
    findings, seen = await _findings(store, keys, tally), None
    while findings and (last := await tombstones.last_delete(store, keys)) != seen:
        findings, seen = await _findings(store, keys, Tally()), last
    tally.sessions += 1
    return findings if not findings or await reads.has_traces(store, keys) else []


async def _findings(store: Store, keys: SessionKeys, tally: Tally) -> list[Finding]:
    findings: list[Finding] = []
    try:
        async for finding in _walk(store, keys, tally):
            findings.append(finding)
    except reads.BrokenChain as error:
        findings.append(Finding(keys.session, error.seq, "chain", str(error)))
    except StorageError as error:
        findings.append(Finding(keys.session, 0, "chain", str(error)))
    return findings


async def _lost_files(store: Store, keys: SessionKeys, sizes: Mapping[str, int], seq: int) -> list[Finding]:
    findings = []
    for name, size in sizes.items():
        try:
            await files.required(store, keys, name, size)
        except StorageError as error:
            findings.append(Finding(keys.session, seq, "chain", str(error)))
    return findings


async def _walk(store: Store, keys: SessionKeys, tally: Tally) -> AsyncIterator[Finding]:
    # The head is read last, so whatever a worker does between these reads is in the log that is walked.
    try:
        last_seq, accepted = await asyncio.gather(log.last_seq(store, keys), log.prompts(store, keys))
        is_waiting = any(not marks.start for marks in accepted.values())
        queued = await reads.queued_runs(store, keys) if is_waiting else set()
        head = await log.head(store, keys)
    except ValueError:
        raise damaged_log(keys.session, "its head cannot be read") from None
    if head is None:
        raise damaged_log(keys.session, "its head is gone")

    audit, end, is_newer = Audit(), head.position.seq, head.format > FORMAT
    async for events in reads.commits(store, keys, Position(), head.position):
        # Of a newer release's log, only the chain can be checked.
        is_newer = is_newer or has_unknown(events)
        if not is_newer:
            audit.see(events)
        tally.events += len(events)
        for finding in await _lost_files(store, keys, kept_by(events), events[-1].seq):
            yield finding
        while audit.faults:
            fault = audit.faults.pop(0)
            named = re.search(r"at seq (\d+)", fault)
            yield Finding(keys.session, int(named[1]) if named else events[-1].seq, "promise", fault)
    if last_seq > end:
        fault = f"it goes on to {last_seq}, past its head at {end}"
        raise reads.BrokenChain(last_seq, damaged_log(keys.session, fault))

    with contextlib.suppress(ValueError, LookupError, CommandError):  # Signals themselves are not checked.
        async for signal in snapshots.signals(store, keys):
            for finding in await _lost_files(store, keys, parts.files_needed(signal), end):
                yield finding

    for prompt, marks in () if is_newer else accepted.items():
        if prompt not in audit.started and prompt not in queued:
            if await delays.why_dropped(store, keys, prompt):
                continue
            fault = "was accepted, but is neither queued nor in the log"
        elif marks.end and prompt not in audit.ended:
            fault = "is marked as ended, but the log has no outcome for it"
        else:
            continue
        message = f"Prompt {prompt} {fault}. Broken promise: nothing accepted is lost."
        yield Finding(keys.session, marks.end or marks.start or end, "promise", message)
