"""Runs the scripts that post to an inbox, and makes their keys and arguments. See `lua/lib/posting.lua`."""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec

from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.types.errors import NoRoom, OverQuota, Refused
from wakeline.kernel.types.failures import FailureKind
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.plans import RunOptions
from wakeline.store.connection.channel import Argument
from wakeline.store.keys import Partition, SessionKeys
from wakeline.store.scheduling.queues import agent_of
from wakeline.store.scheduling.tenant_queues import place_of
from wakeline.store.scripts import Script
from wakeline.store.sessions.outbox import Address
from wakeline.store.shared import streams
from wakeline.store.store import Store

_encode = msgspec.json.Encoder().encode

REFUSALS: dict[bytes, tuple[FailureKind, str]] = {
    b"busy": (
        "busy",
        'is busy, and the prompt has on_busy="reject". Send it later, or with on_busy="queue".',
    ),
    b"key_conflict": ("key_conflict", "already has a prompt with this key and other content. Use a new key."),
    b"queue_full": (
        "limit",
        "has {0.max_queued_prompts} queued prompts, the limit (max_queued_prompts). Send it later.",
    ),
    b"delays_full": (
        "limit",
        "has {0.max_queued_prompts} delayed prompts, the limit (max_queued_prompts). Cancel some first.",
    ),
    b"resends": ("limit", "got this key too many times while its run is open. Wait for the result."),
    b"deleted": ("deleted", "was deleted after this prompt was first sent. To send it anew, use a new key."),
    b"over_quota": (
        "limit",
        "takes no prompt of this tenant, which has stored all the {0.max_tenant_bytes} bytes that it may "
        "(max_tenant_bytes). Delete some of its sessions, or raise the limit.",
    ),
}


def refusal(code: bytes, subject: str, limits: Limits) -> Refused:
    """The error for a script's answer. `subject` names the session."""
    if code == b"full":
        return no_room()
    kind, reason = REFUSALS[code]
    return (OverQuota if code == b"over_quota" else Refused)(kind, f"{subject} {reason.format(limits)}")


def no_room() -> NoRoom:
    return NoRoom(
        "unavailable",
        "Redis is nearly out of memory, and keeps the last tenth for work that it has accepted. Nothing was "
        "stored. Try again later; if it lasts, raise its `maxmemory`, or delete sessions.",
    )


def partition_keys(partition: Partition) -> tuple[bytes, ...]:
    return (
        *(partition.leases, partition.wanted, partition.forwarded, partition.outbox, partition.index),
        *(partition.scratch, partition.tenant_bytes),
    )


def session_keys(
    keys: SessionKeys, due_now: str, due_next: str, *, tenant_queues: bool = True
) -> list[bytes]:
    partition = keys.partition
    names = [keys.head, keys.inbox, keys.signals, partition.due(due_now), partition.due(due_next)]
    if tenant_queues:
        names += (partition.tenant_queue(due_now), partition.tenant_queue(due_next))
    return names


def delay_keys(keys: SessionKeys) -> tuple[bytes, ...]:
    return keys.partition.delays, keys.partition.delaying, keys.delayed_times, keys.delayed_prompts


def accept_settings(store: Store, limits: Limits) -> tuple[Argument, ...]:
    return int(limits.key_seconds * 1000), limits.max_queued_prompts, store.format


def prompt_arguments(
    store: Store, prompt: Prompt, reply: Address | None, *, is_over_quota: bool
) -> tuple[Argument, ...]:
    """The arguments of `accept` in `lua/lib/accepting.lua`."""
    key, content = key_digests(prompt)
    stored = _encode(prompt.replace(decisions=()) if prompt.decisions else prompt)
    is_ephemeral = prompt.parent and prompt.parent.ephemeral
    # An ephemeral child leaves nothing behind, and workers of format 1 would not keep the count.
    is_counted = not is_ephemeral and store.format >= BASE_FORMAT
    return (
        *("over_quota" if is_over_quota else "", prompt.run, stored, prompt.on_busy, key, content),
        *(reply.encode() if reply else b"", "ephemeral" if is_ephemeral else reply.mark if reply else ""),
        *(
            place_of(prompt),
            (is_counted and prompt.tenant) or "",
            "" if prompt.at_ms is None else prompt.at_ms,
        ),
    )


def key_digests(prompt: Prompt) -> tuple[str, str]:
    """The digests of a prompt's key and of its content. Both are empty if it has no key."""
    if prompt.key is None:
        return "", ""
    content: list[object] = [prompt.agent, prompt.blocks, prompt.context, *prompt.variants]
    content += [prompt.wishes, prompt.decisions] if prompt.wishes != RunOptions() else []
    return digest(prompt.key.encode()), digest(msgspec.json.encode(content, order="sorted"))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


async def post(
    store: Store,
    script: Script,
    session: str,
    agent: str,
    entry: str,
    arguments: Sequence[Argument],
    *,
    settings: Sequence[Argument] = (),
    tenant_queues: bool = True,
    more_keys: Sequence[Argument] = (),
) -> Any:
    """Run a posting script. It needs the session's due set as a key, and answers `moved` to a wrong guess."""
    keys = store.keys.of(session)
    partition = keys.partition
    due_agent = agent
    while True:
        # A signal takes the session to its agent's own due set, where any worker can act on a cancel.
        next_agent = agent or agent_of(due_agent)
        own_keys = session_keys(keys, due_agent, next_agent, tenant_queues=tenant_queues)
        names = (*partition_keys(partition), *own_keys, *more_keys)
        shared = (
            store.topics(partition),
            partition.number,
            *settings,
            keys.name,
            entry,
            due_agent,
            next_agent,
        )
        answer = await store.link.run(script, names, (*shared, *arguments), confirm=True)
        if answer[0] == b"moved":
            due_agent = answer[1].decode()
        elif answer[0] != b"repeat" or not await streams.reset_stale_forwarded_id(store, partition):
            return answer
