"""Forwards the prompts stream to the sessions' inboxes. One worker does so at a time."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Sequence

from wakeline.kernel.log.commands import Decision
from wakeline.kernel.types.errors import NotFound, Refused, WakelineError
from wakeline.kernel.types.failures import Failure
from wakeline.store.connection.link import CommandError
from wakeline.store.scheduling import leases
from wakeline.store.sessions import inbox
from wakeline.store.shared import streams
from wakeline.store.shared.streams import Entry
from wakeline.workers.background import decisions
from wakeline.workers.background.dead_letters import remains_of
from wakeline.workers.background.entries import Submission, read_entry
from wakeline.workers.background.overtaking import Overtaking
from wakeline.workers.runtime.services import Services

_LOCK_SECONDS = 3
_PAUSE_SECONDS = 0.5
# These entries were well formed, and their senders asked for the refusal.
_NOT_DEAD = ("busy", "key_conflict", "deleted")


async def forward_prompts(services: Services) -> None:
    """The lock only saves work: a partition refuses an entry that it has had, whoever brings it."""
    store, worker = services.store, services.worker_id
    reader = store.with_own_connection(patience=None)
    locked_at, overtaking = -float(_LOCK_SECONDS), Overtaking(services)
    try:
        while True:
            if time.monotonic() - locked_at > _LOCK_SECONDS / 3:
                if not await leases.hold_intake(store, worker, _LOCK_SECONDS):
                    overtaking = Overtaking(services)
                    await asyncio.sleep(_PAUSE_SECONDS)
                    continue
                locked_at = time.monotonic()
            if entries := await streams.read_prompts(reader, _LOCK_SECONDS / 3):
                await _forward_page(services, entries)
                await overtaking.go_on(entries[-1].id)
    finally:
        await reader.close()
        with contextlib.suppress(WakelineError, TimeoutError):
            await asyncio.wait_for(leases.hold_intake(store, worker, 0), _PAUSE_SECONDS)


async def _forward_page(services: Services, entries: Sequence[Entry]) -> None:
    by_partition = defaultdict(list)
    for entry in entries:
        submission = read_entry(entry, services.limits)
        by_partition[services.store.keys.of(submission.session).partition].append(submission)

    async def forward_in_turn(submissions: Sequence[Submission]) -> None:
        # A later entry that overtook an earlier one would make the partition refuse it as a repeat.
        for submission in submissions:
            await _forward(services, submission)

    async with asyncio.TaskGroup() as group:
        for submissions in by_partition.values():
            group.create_task(forward_in_turn(submissions))
    await streams.drop_prompts(services.store, entries[-1].id)


async def _forward(services: Services, submission: Submission) -> None:
    store, (entry, session, address, command) = services.store, submission
    try:
        if isinstance(command, Refused):
            raise command
        if isinstance(command, Decision):
            await decisions.decide(store, store.keys.of(session), command, entry.id)
        elif command is not None:
            await inbox.accept(store, session, command, services.limits, address)
        elif await inbox.cancel(store, session, entry.id) is None:
            await inbox.pass_over(store, session, address)
        return
    except Refused as refusal:
        failure = Failure(refusal.kind, refusal.message)
    except NotFound as error:
        failure = Failure("invalid_prompt", str(error))
    except CommandError as error:
        failure = Failure("storage", f"The keys of session {session!r} are damaged. {error}")
    remains = b"" if failure.kind in _NOT_DEAD else remains_of(entry.fields)
    await inbox.pass_over(store, session, address, failure, remains)
