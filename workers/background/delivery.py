"""Empties the outboxes, at least once: results go to their streams, and letters to their sessions."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import msgspec

from wakeline.kernel.log.commands import OutboxMessage
from wakeline.kernel.types.errors import StorageError, Unavailable
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Usage
from wakeline.projections import spending
from wakeline.projections.results import Result, result_of
from wakeline.store.connection.link import CommandError
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.deleting import tombstones
from wakeline.store.keys import Partition
from wakeline.store.sessions import log, outbox
from wakeline.store.sessions.outbox import NO_MESSAGE, Address, DeletedOutcome, OutboxEntry
from wakeline.store.shared import streams
from wakeline.store.store import Store
from wakeline.workers.background import session_messages
from wakeline.workers.background.dead_letters import bury, remains_of
from wakeline.workers.runtime.services import Services

RESULT_VERSION = "1"
_LOCK_SECONDS = 2
_POLL_SECONDS = 2


async def deliver_results(services: Services) -> None:
    store = services.store
    wakeups = {b"%d" % partition.number: Wakeup() for partition in store.keys.partitions}

    def on_notice(partition: bytes | None) -> None:
        for wakeup in [wakeups[partition]] if partition in wakeups else wakeups.values():
            wakeup.set()

    with store.notices.listening(store.keys.topic("outbox"), on_notice):
        async with asyncio.TaskGroup() as group:
            for partition, wakeup in zip(store.keys.partitions, wakeups.values(), strict=True):
                group.create_task(_watch(services, partition, wakeup))


async def empty_outbox(services: Services, partition: Partition) -> None:
    store, delivered, asked = services.store, b"", time.monotonic()
    while page := await outbox.take(store, partition, services.worker_id, _LOCK_SECONDS, delivered):
        outcomes = [owed for owed in page if isinstance(owed.outcome, int | Failure | DeletedOutcome)]
        results = await asyncio.gather(*(_result(store, owed) for owed in outcomes))
        by_id = {owed.id: result for owed, result in zip(outcomes, results, strict=True)}
        delivered = page[-1].id
        # A log that was deleted since the page was taken reads as damaged, or in time as a new session's.
        if _is_overdue(asked) or any(each.failure and each.failure.kind == "storage" for each in results):
            page = await outbox.still_owed(store, partition, page)
        await _deliver(services, page, by_id)
        for owed in page:
            if owed.outcome is None:
                keys = store.keys.of(owed.session)
                await log.forget(store, keys, await spending.of_whole_log(store, keys))
            elif owed.id in by_id and (type(owed.outcome) is DeletedOutcome or _is_overdue(asked)):
                # Its text may have been posted after the delete had looked for it.
                await tombstones.reopen(store, owed.session)
        asked = time.monotonic()


async def _deliver(services: Services, page: Sequence[OutboxEntry], results: Mapping[bytes, Result]) -> None:
    for owed in page:
        if owed.remains and isinstance(owed.outcome, Failure):
            await bury(services, owed.session, owed.addresses[0].entry, owed.outcome, owed.remains)
    # Results go out on one connection in this order, which is each session's.
    await asyncio.gather(
        *(
            _post(services, to, results[owed.id], is_blank=type(owed.outcome) is DeletedOutcome)
            for owed in page
            for to in owed.addresses
            if not to.parent
        ),
        *(_send_in_turn(services, each) for each in _letters_by_receiver(services, page, results)),
    )


def _is_overdue(asked: float) -> bool:
    """Whether another worker may have taken the same page."""
    return time.monotonic() - asked >= _LOCK_SECONDS


def _letters_by_receiver(
    services: Services, page: Sequence[OutboxEntry], results: Mapping[bytes, Result]
) -> Iterable[list[tuple[str, OutboxMessage]]]:
    """With their senders. A parent hears of a child's waits by letter, and of its outcome from here."""
    found = defaultdict(list)
    for owed in page:
        made = [owed.outcome] if isinstance(owed.outcome, OutboxMessage) else []
        if type(owed.outcome) is DeletedOutcome:
            made = [session_messages.of_deletion(to, owed.outcome) for to in owed.addresses if to.parent]
        elif owed.id in results and results[owed.id].status != "waiting":
            made = [
                session_messages.of_result(services, to, results[owed.id])
                for to in owed.addresses
                if to.parent
            ]
        for letter in made:
            found[letter.to].append((owed.session, letter))
    return found.values()


async def _send_in_turn(services: Services, addressed: Sequence[tuple[str, OutboxMessage]]) -> None:
    for sender, letter in addressed:
        await session_messages.deliver(services, sender, letter)


async def _watch(services: Services, partition: Partition, wakeup: Wakeup) -> None:
    while True:
        with contextlib.suppress(Unavailable):  # The whole page is posted again.
            await empty_outbox(services, partition)
        await wakeup.wait(_POLL_SECONDS)


async def _result(store: Store, owed: OutboxEntry) -> Result:
    if type(blank := owed.outcome) is DeletedOutcome:
        cause, usage = Failure(blank.kind, NO_MESSAGE) if blank.kind else None, blank.usage or Usage()
        return Result(
            session=owed.session, run=blank.run, status=blank.status, text="", failure=cause, usage=usage
        )
    failure = owed.outcome
    if isinstance(failure, int):
        try:
            return result_of(await log.outcome_at(store, store.keys.of(owed.session), failure))
        except StorageError as error:
            failure = Failure("storage", str(error))
    assert isinstance(failure, Failure)
    return Result(session=owed.session, run="", status="failed", text="", failure=failure)


async def _post(services: Services, address: Address, result: Result, *, is_blank: bool) -> None:
    fields = {"v": RESULT_VERSION, "prompt": address.entry, "session": result.session}
    fields |= {name: value for name, value in (("run", result.run), ("key", address.key)) if value}
    fields |= {"status": result.status, "text": result.text}
    if is_blank:
        fields["deleted"] = "1"
    if result.output is not None:
        fields["output"] = msgspec.json.encode(result.output).decode()
    if result.run:
        fields["usage"] = msgspec.json.encode(msgspec.structs.asdict(result.usage)).decode()
    if result.waiting_for:
        calls = [
            {"call": each.id, "kind": each.kind, "tool": each.tool, "arguments": each.arguments}
            for each in result.waiting_for
        ]
        fields["calls"] = msgspec.json.encode(calls).decode()
    if result.artifacts:
        fields["artifacts"] = msgspec.json.encode(result.artifacts).decode()
    if result.failure:
        fields |= {"failure_kind": result.failure.kind, "failure_message": result.failure.message}
    try:
        await streams.post_result(services.store, address.reply_to, fields, services.limits)
    except CommandError as error:
        failure = Failure("storage", f"Its result could not be posted. {error}")
        remains = remains_of([text.encode() for text in chain(*fields.items())])
        await bury(services, result.session, address.entry, failure, remains)
