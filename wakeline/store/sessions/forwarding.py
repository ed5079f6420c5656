"""Takes entries of the prompts stream into one partition, in one script for a whole batch."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import msgspec

from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.types.errors import Unavailable
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.limits import Limits
from wakeline.store.connection.channel import Argument
from wakeline.store.connection.link import CommandError
from wakeline.store.keys import Partition
from wakeline.store.scripts import Script
from wakeline.store.sessions import delays, posting
from wakeline.store.sessions.outbox import Address
from wakeline.store.shared import streams
from wakeline.store.store import Store

_FORWARD = Script("sessions/forward")
# These entries were well formed, and their senders asked for the refusal, or may store no more.
_NOT_DEAD = (b"busy", b"key_conflict", b"deleted", b"over_quota")


class Item(NamedTuple):
    """An entry's prompt, the failure that it gets instead, or None if it only has to be passed.

    `dead_fields` goes to the dead stream if the entry is refused.
    """

    session: str
    address: Address
    outcome: Prompt | Failure | None
    dead_fields: bytes = b""


class Progress(NamedTuple):
    """How many entries are done, and what the next waits for: memory, workers, or delivery."""

    done: int
    waits_for: Literal["", "full", "backlog", "outbox"] = ""


async def forward(
    store: Store,
    partition: Partition,
    items: Sequence[Item],
    limits: Limits,
    over_quota: Collection[str],
    after: str = "0-0",
) -> Progress:
    """`over_quota` has the tenants that may store no more.

    `after` is the last entry that the caller has forwarded here. Raises Unavailable if Redis has lost it.
    """
    left, due_sets, stream_bytes = list(items), dict[str, str](), None
    while left:
        try:
            batch = _batch(store, partition, left, limits, over_quota, due_sets, stream_bytes or 0, after)
            done, why, *more = await store.link.run(_FORWARD, *batch, confirm=True)
        except CommandError as error:
            left = await _fail_first(store, partition, left, error)
            continue
        if why == b"undone":
            raise Unavailable(
                "Redis has lost recent writes, so the prompts stream is read again from its start."
            )
        if why == b"repeat" and await streams.reset_stale_forwarded_id(store, partition):
            after = "0-0"
            continue
        left = left[done:]
        if why == b"moved":
            due_sets = {item.session: due.decode() for item, due in zip(left, more[0], strict=True) if due}
        elif why == b"overdue":
            await delays.queue_due(store, left[0].session, "")
        elif why == b"full" and stream_bytes is None:
            if not (stream_bytes := await streams.prompts_bytes_beside(store, partition)):
                return Progress(len(items) - len(left), "full")
        elif left:
            return Progress(len(items) - len(left), why.decode())
    return Progress(len(items))


def _batch(
    store: Store,
    partition: Partition,
    items: Sequence[Item],
    limits: Limits,
    over_quota: Collection[str],
    due_sets: dict[str, str],
    stream_bytes: int,
    after: str,
) -> tuple[list[Argument], list[Argument]]:
    """The script's keys and arguments. A session that is not in `due_sets` is guessed to be its agent's."""
    names: list[Argument] = [*posting.partition_keys(partition), partition.clock]
    entries: list[Argument] = []
    size, delay_keys = 0, list[bytes]()
    for session, address, outcome, dead_fields in items:
        keys, agent, due, failure = store.keys.of(session), "", "", b""
        if isinstance(outcome, Prompt):
            agent, due = outcome.agent, due_sets.setdefault(session, outcome.agent)
            prompt = posting.prompt_arguments(
                store, outcome, address, is_over_quota=outcome.tenant in over_quota
            )
            delay_keys += () if outcome.at_ms is None else posting.delay_keys(keys)
        else:
            prompt = ("",) * 6 + (address.encode(),) + ("",) * 4
            failure = msgspec.json.encode(outcome) if outcome else b""
        names += posting.session_keys(keys, due, agent)
        entries += (keys.name, address.entry, due, agent, *prompt, failure, dead_fields)
        size += sum(len(each) for each in (*prompt, dead_fields) if isinstance(each, bytes))
    arguments: list[Argument] = [store.topics(partition), partition.number]
    arguments += (*posting.accept_settings(store, limits), size, stream_bytes)
    arguments += (len(store.keys.partitions), after, len(posting.REFUSALS))
    for code in posting.REFUSALS:
        refused = posting.refusal(code, "The session", limits)
        arguments += (code, msgspec.json.encode(Failure(refused.kind, refused.message)))
        arguments.append("" if code in _NOT_DEAD else "dead")
    return [*names, *delay_keys], arguments + entries


async def _fail_first(
    store: Store, partition: Partition, items: Sequence[Item], error: CommandError
) -> list[Item]:
    """The script stopped at a session with damaged keys. That is the first entry that it has not passed."""
    last = streams.id_of(await store.link.call("GET", partition.forwarded) or b"0-0")
    left = [item for item in items if streams.id_of(item.address.entry) > last]
    if not left or not isinstance(left[0].outcome, Prompt):
        raise error
    failure = Failure("storage", f"The keys of session {left[0].session!r} are damaged. {error}")
    return [left[0]._replace(outcome=failure), *left[1:]]
