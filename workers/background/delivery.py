"""Delivers outbox entries, at least once: results to their streams, and outbox messages to their sessions."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain

import msgspec

from wakeline.kernel.log.commands import TOOL_WAITS, OutboxMessage
from wakeline.kernel.log.events import Wait
from wakeline.kernel.types.errors import NewerFormat, StorageError, Unavailable
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Usage
from wakeline.projections import ephemeral
from wakeline.projections.results import Result, result_of
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.connection.link import CommandError
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.deleting import tombstones
from wakeline.store.keys import Partition
from wakeline.store.sessions import log, outbox
from wakeline.store.sessions.outbox import BUSY_WHEN_DUE, NO_MESSAGE, Address, DeletedOutcome, OutboxEntry
from wakeline.store.shared import results as results_streams
from wakeline.store.shared.streams import Entry
from wakeline.store.store import Store
from wakeline.workers.background import session_messages
from wakeline.workers.background.dead_letters import dead_fields_of, post_dead_entry
from wakeline.workers.background.partition_loops import watch_partitions
from wakeline.workers.runtime.services import Services

RESULT_VERSION = "1"
_LOCK_SECONDS = 2
_POLL_SECONDS = 2
_FIRST = b"0-0"
_DAMAGED = Failure("storage", "An entry of an outbox was damaged, and could not be delivered.")


async def deliver_results(services: Services) -> None:
    await watch_partitions(services.store, "outbox", partial(_watch, services))


async def empty_outbox(services: Services, partition: Partition, start: bytes = _FIRST) -> bytes:
    """Returns the id after which the next pass may start, which skips entries left for a newer worker."""
    store, after, asked = services.store, start, time.monotonic()
    done: list[bytes] = []
    while page := await outbox.take(store, partition, services.worker_id, _LOCK_SECONDS, after, done):
        for entry in page.damaged:
            await post_dead_entry(services, _session_of(entry), "", _DAMAGED, dead_fields_of(entry.fields))
        done = [entry.id.encode() for entry in page.damaged]
        done += await _deliver_page(services, partition, page.entries, asked)
        if len(done) < page.size:
            start = after = page.last
        asked = time.monotonic()
    return start


async def _deliver_page(
    services: Services, partition: Partition, page: list[OutboxEntry], asked: float
) -> list[bytes]:
    """Returns the ids of the entries that can be dropped from the outbox."""
    store = services.store
    outcomes = [entry for entry in page if isinstance(entry.outcome, int | Failure | DeletedOutcome)]
    found = await asyncio.gather(*(_result(store, entry) for entry in outcomes))
    read = {entry.id: result for entry, result in zip(outcomes, found, strict=True)}
    results = {entry_id: result for entry_id, result in read.items() if result}
    page = [entry for entry in page if entry.id in results or entry.id not in read]
    done = [entry.id for entry in page]
    children = {each.session: None for each in outcomes if any(to.parent for to in each.addresses)}
    await asyncio.gather(*(ephemeral.index_runs(store, each) for each in children))
    # A log that was deleted since the page was taken reads as damaged, or later as a new session's log.
    is_doubtful = any(each.failure and each.failure.kind == "storage" for each in results.values())
    if page and (is_doubtful or _is_overdue(asked)):
        page = await outbox.still_pending(store, partition, page)
    await _deliver(services, page, results)
    # A text may have been posted after its session's delete had looked for it.
    is_late = _is_overdue(asked)
    to_search = (each for each in page if each.id in results and (is_late or _is_deleted(each)))
    await asyncio.gather(
        *(tombstones.reopen(store, each) for each in dict.fromkeys(each.session for each in to_search))
    )
    left = await asyncio.gather(*(_forget(store, entry) for entry in page if entry.outcome is None))
    return [each for each in done if each not in left]


async def _forget(store: Store, entry: OutboxEntry) -> bytes | None:
    """Remove an ephemeral child. Returns the entry's id if a newer worker has yet to read its outcome."""
    keys = store.keys.of(entry.session)
    try:
        await log.forget(store, keys, await ephemeral.project(store, keys))
    except NewerFormat:
        return entry.id
    return None


def _session_of(entry: Entry) -> str:
    return entry.fields[1].decode(errors="replace") if entry.fields[0] == b"session" else ""


async def _deliver(services: Services, page: Sequence[OutboxEntry], results: Mapping[bytes, Result]) -> None:
    await asyncio.gather(
        *(
            post_dead_entry(
                services, entry.session, entry.addresses[0].entry, entry.outcome, entry.dead_fields
            )
            for entry in page
            if entry.dead_fields and entry.addresses and isinstance(entry.outcome, Failure)
        )
    )
    # Results go out on one connection in this order, which is each session's.
    await asyncio.gather(
        *(
            _post(services, to, results[entry.id], entry)
            for entry in page
            for to in entry.addresses
            if not to.parent
        ),
        *(_send_in_order(services, each) for each in _messages_by_receiver(services, page, results)),
    )


def _is_deleted(entry: OutboxEntry) -> bool:
    return type(entry.outcome) is DeletedOutcome and not entry.outcome.is_dropped


def _is_overdue(asked: float) -> bool:
    """Whether another worker may have taken the same page."""
    return time.monotonic() - asked >= _LOCK_SECONDS


def _messages_by_receiver(
    services: Services, page: Sequence[OutboxEntry], results: Mapping[bytes, Result]
) -> Iterable[list[tuple[str, OutboxMessage]]]:
    """The outbox messages with their senders, by receiver. A child's outcome becomes a message here."""
    found = defaultdict(list)
    for entry in page:
        made = [entry.outcome] if isinstance(entry.outcome, OutboxMessage) else []
        if type(entry.outcome) is DeletedOutcome:
            made = [session_messages.of_deletion(to, entry.outcome) for to in entry.addresses if to.parent]
        elif entry.id in results and results[entry.id].status != "waiting":
            result = results[entry.id]
            made = [session_messages.of_result(services, to, result) for to in entry.addresses if to.parent]
        for message in made:
            found[message.to].append((entry.session, message))
    return found.values()


async def _send_in_order(services: Services, addressed: Sequence[tuple[str, OutboxMessage]]) -> None:
    for sender, message in addressed:
        await session_messages.deliver(services, sender, message)


async def _watch(services: Services, partition: Partition, wakeup: Wakeup) -> None:
    start, began = _FIRST, time.monotonic()
    while True:
        # Ids can go back in a failover, so the whole outbox is read now and then.
        if time.monotonic() - began >= _POLL_SECONDS:
            start, began = _FIRST, time.monotonic()
        with contextlib.suppress(Unavailable):  # The whole page is posted again.
            start = await empty_outbox(services, partition, start)
        await wakeup.wait(_POLL_SECONDS)


async def _result(store: Store, entry: OutboxEntry) -> Result | None:
    """The result that an outbox entry stands for. None if it needs a newer release, or the archive."""
    if type(deleted := entry.outcome) is DeletedOutcome:
        message = BUSY_WHEN_DUE if deleted.is_dropped else NO_MESSAGE
        cause, usage = Failure(deleted.kind, message) if deleted.kind else None, deleted.usage or Usage()
        return Result(
            session=entry.session, run=deleted.run, status=deleted.status, text="", failure=cause, usage=usage
        )
    failure = entry.outcome
    if isinstance(failure, int):
        try:
            return result_of(await log.outcome_at(store, store.keys.of(entry.session), failure))
        except (NewerFormat, ArchiveAway):
            return None
        except StorageError as error:
            failure = Failure("storage", str(error))
    assert isinstance(failure, Failure)
    return Result(session=entry.session, run="", status="failed", text="", failure=failure)


def _described(wait: Wait) -> dict[str, object]:
    fields: dict[str, object] = {
        "call": wait.id,
        "kind": wait.kind,
        "tool": wait.tool,
        "arguments": wait.arguments,
    }
    fields |= {"until": wait.until} if wait.kind in TOOL_WAITS else {}
    return fields | ({"name": wait.name} if wait.name else {})


async def _post(services: Services, address: Address, result: Result, entry: OutboxEntry) -> None:
    fields = {"v": RESULT_VERSION, "prompt": address.entry or address.run, "session": result.session}
    fields |= {name: value for name, value in (("run", result.run), ("key", address.key)) if value}
    fields |= {"status": result.status, "text": result.text}
    if _is_deleted(entry):
        fields["deleted"] = "1"
    if result.output is not None:
        fields["output"] = msgspec.json.encode(result.output).decode()
    if result.run:
        fields["usage"] = msgspec.json.encode(msgspec.structs.asdict(result.usage)).decode()
    if result.waiting_for:
        fields["seq"] = str(entry.outcome)
        fields["calls"] = msgspec.json.encode(list(map(_described, result.waiting_for))).decode()
    if result.artifacts:
        fields["artifacts"] = msgspec.json.encode(result.artifacts).decode()
    if result.files_withheld:
        fields["files_withheld"] = str(result.files_withheld)
    if result.failure:
        fields |= {"failure_kind": result.failure.kind, "failure_message": result.failure.message}
    try:
        await results_streams.post(services.store, address.reply_to, fields, services.limits)
    except CommandError as error:
        failure = Failure("storage", f"Its result could not be posted. {error}")
        dead_fields = dead_fields_of([text.encode() for text in chain(*fields.items())])
        await post_dead_entry(services, result.session, address.entry, failure, dead_fields)
