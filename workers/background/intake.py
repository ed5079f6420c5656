"""Forwards the prompts stream to the sessions' inboxes. One worker does so at a time."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Sequence

from wakeline.kernel.log.commands import Decision
from wakeline.kernel.log.formats import FORMAT
from wakeline.kernel.types.errors import NotFound, Refused, WakelineError
from wakeline.kernel.types.failures import Failure
from wakeline.store.connection.link import CommandError
from wakeline.store.scheduling import leases
from wakeline.store.sessions import inbox
from wakeline.store.shared import agents, streams
from wakeline.workers.background import decisions
from wakeline.workers.background.dead_letters import dead_fields_of
from wakeline.workers.background.entries import Submission, read_entry
from wakeline.workers.background.overtaking import Overtaking
from wakeline.workers.runtime.services import Services

_LOCK_SECONDS = 3
_PAUSE_SECONDS = 0.5
# These entries were well formed, and their senders asked for the refusal.
_NOT_DEAD = ("busy", "key_conflict", "deleted")


async def forward_prompts(services: Services) -> None:
    """The lock only saves work: a partition ignores an entry that any worker has forwarded before."""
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
                submissions = [read_entry(entry, services.limits) for entry in entries]
                if await _is_for_a_newer_worker(services, submissions):
                    await leases.hold_intake(store, worker, 0)
                    await asyncio.sleep(_LOCK_SECONDS)
                    continue
                await _forward_page(services, submissions)
                await overtaking.forward_early(entries[-1].id)
    finally:
        await reader.close()
        with contextlib.suppress(WakelineError, TimeoutError):
            await asyncio.wait_for(leases.hold_intake(store, worker, 0), _PAUSE_SECONDS)


async def _is_for_a_newer_worker(services: Services, page: Sequence[Submission]) -> bool:
    """An entry that this release would refuse may use a field or an `op` that a later one has added."""
    if not any(isinstance(each.command, Refused) for each in page):
        return False
    pool = (await agents.workers(services.store)).values()
    return any(each.format > FORMAT and each.reads_prompts and not each.draining for each in pool)


async def _forward_page(services: Services, page: Sequence[Submission]) -> None:
    by_partition = defaultdict(list)
    for submission in page:
        by_partition[services.store.keys.of(submission.session).partition].append(submission)

    async def forward_in_order(submissions: Sequence[Submission]) -> None:
        # A later entry that overtook an earlier one would make the partition refuse it as a repeat.
        for submission in submissions:
            await _forward(services, submission)

    async with asyncio.TaskGroup() as group:
        for submissions in by_partition.values():
            group.create_task(forward_in_order(submissions))
    await streams.drop_prompts(services.store, page[-1].entry.id)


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
            await inbox.skip_entry(store, session, address)
        return
    except Refused as refusal:
        failure = Failure(refusal.kind, refusal.message)
    except NotFound as error:
        failure = Failure("invalid_prompt", str(error))
    except CommandError as error:
        failure = Failure("storage", f"The keys of session {session!r} are damaged. {error}")
    dead_fields = b"" if failure.kind in _NOT_DEAD else dead_fields_of(entry.fields)
    await inbox.skip_entry(store, session, address, failure, dead_fields)
