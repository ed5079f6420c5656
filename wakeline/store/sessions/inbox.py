"""Commands into a session's inbox, and out of it to the lease holder."""

import hashlib
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from wakeline.kernel.log.commands import Cancel, Decision, Prompt, Signal
from wakeline.kernel.log.commits import Position
from wakeline.kernel.types.errors import NotFound, Refused
from wakeline.kernel.types.failures import Failure, FailureKind
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.plans import RunOptions
from wakeline.store.connection.channel import Argument
from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling.queues import agent_of
from wakeline.store.scheduling.tenant_queues import place_of
from wakeline.store.scripts import Script
from wakeline.store.sessions import lineage
from wakeline.store.sessions.outbox import Address
from wakeline.store.shared import streams
from wakeline.store.shared.agents import version_in
from wakeline.store.store import FORMAT, Store

_ACCEPT = Script("sessions/accept")
_SIGNAL = Script("sessions/signal")
_DECIDE = Script("sessions/decide")
_PASS_OVER = Script("sessions/pass_over")
_FIND_RUN = Script("sessions/find_run")
_READ = Script("sessions/read_inbox")

_encode = msgspec.json.Encoder().encode
_decode_prompt = msgspec.json.Decoder(Prompt).decode
_decode_signal = msgspec.json.Decoder(Signal).decode

_REFUSALS: dict[bytes, tuple[FailureKind, str]] = {
    b"busy": (
        "busy",
        'is busy, and the prompt has on_busy="reject". Send it later, or with on_busy="queue".',
    ),
    b"key_conflict": ("key_conflict", "already has a prompt with this key and other content. Use a new key."),
    b"queue_full": ("limit", "has {limit} queued prompts, the limit (max_queued_prompts). Send it later."),
    b"resends": ("limit", "got this key too many times while its run is open. Wait for the result."),
    b"deleted": ("deleted", "was deleted after this prompt was first sent. To send it anew, use a new key."),
    b"format": ("storage", "was written by a newer release. Upgrade Wakeline."),
}


class InboxPage(NamedTuple):
    """The head and the inbox at one moment. `prompts` and `signals` come with their ids in the inbox."""

    posted: int
    is_newer_format: bool
    position: Position
    crashes: int
    run: str
    prompts: list[tuple[int, Prompt]]
    more_prompts: bool
    signals: list[tuple[int, Signal]]
    newest: dict[str, str]
    is_deleted: bool


async def accept(
    store: Store,
    session: str,
    prompt: Prompt,
    limits: Limits,
    reply: Address | None = None,
    *,
    overtakes: bool = False,
) -> str:
    """Queue a prompt and return its run's id: an earlier one's, if the key was seen before."""
    key = digest = ""
    if prompt.key is not None:
        key = _digest(prompt.key.encode())
        content: list[object] = [prompt.agent, prompt.blocks, prompt.context, *prompt.variants]
        content += [prompt.wishes, prompt.decisions] if prompt.wishes != RunOptions() else []
        digest = _digest(msgspec.json.encode(content, order="sorted"))
    stored = _encode(prompt.replace(decisions=()) if prompt.decisions else prompt)
    arguments = (
        *(prompt.run, stored, prompt.on_busy, key, digest, int(limits.key_seconds * 1000)),
        *(limits.max_queued_prompts, reply.encode() if reply else b"", FORMAT),
        "ephemeral" if prompt.parent and prompt.parent.ephemeral else reply.mark if reply else "",
    )
    place, entry = place_of(prompt), "+" * overtakes + reply.entry if reply else ""
    if place or prompt.on_busy == "interrupt":
        answer = await _post(store, _ACCEPT, session, prompt.agent, entry, (*arguments, place))
    else:
        answer = await _post(store, _ACCEPT, session, prompt.agent, entry, arguments, lines=False)
    if answer[0] == b"repeat":
        return prompt.run
    if answer[0] != b"accepted":
        kind, reason = _REFUSALS[answer[0]]
        raise Refused(kind, f"Session {session!r} {reason.format(limit=limits.max_queued_prompts)}")
    return str(answer[1].decode())


async def signal(store: Store, session: str, command: Signal, entry: str = "", sender: str = "") -> bool:
    """False if there is no such session, or if its run or its `sender`, a child, was a deleted one's."""
    run = getattr(command, "run", "")
    arguments = (_encode(command), run if type(command) is Cancel else "", run or sender)
    return bool((await _post(store, _SIGNAL, session, "", entry, arguments))[0] != b"missing")


async def decide(store: Store, session: str, decision: Decision, entry: str = "") -> bool:
    """False if the call waits no more. A child's call is decided there first, so that only one can win."""
    is_over = "1" if await lineage.is_open_run_called_off(store, session) else ""
    arguments = (_encode(decision), decision.call, decision.decision, secrets.token_hex(4), is_over)
    answer, *child = await _post(store, _DECIDE, session, "", entry, (*arguments, ""))
    if answer == b"unknown":
        raise unknown_call(session, decision.call)
    if answer == b"needs_answer":
        raise needs_answer(decision.call)
    if answer != b"below":
        return bool(answer == b"first")
    try:
        is_first = await decide(store, child[0].decode(), decision)
    except NotFound:  # An ephemeral child has ended, and its parent has not heard yet.
        return False
    if is_first:
        # The child will say so too, but the wait must end here now, with no worker.
        await _post(store, _DECIDE, session, "", entry, (*arguments, "1"))
    return is_first


def unknown_call(session: str, call: str) -> NotFound:
    return NotFound(f"No call {call!r} has waited in session {session!r}. List its approvals.")


def needs_answer(call: str) -> Refused:
    return Refused("invalid_prompt", f"Call {call!r} waits for an answer. Answer it, or deny it.")


async def cancel(store: Store, session: str, entry: str = "") -> str | None:
    """Cancel the run that is on or next. It is named first, so a resend cannot hit the run after it."""
    keys = store.keys.of(session)
    found = await store.link.run(_FIND_RUN, (keys.head, keys.inbox), ())
    if found is None:
        return None
    run = str(found.decode())
    await signal(store, session, Cancel(run, "cancel"), entry)
    return run


async def pass_over(
    store: Store, session: str, reply: Address, failure: Failure | None = None, remains: bytes = b""
) -> None:
    """Settle an entry of the prompts stream that starts nothing. `remains` are for the dead stream."""
    arguments = (reply.encode(), _encode(failure) if failure else b"", remains)
    await _post(store, _PASS_OVER, session, "", reply.entry, arguments)


async def read(
    store: Store, keys: SessionKeys, agent: str, after: int, room: int, crash: str = "", after_signal: int = 0
) -> InboxPage:
    """Up to `room` prompts after inbox id `after`. With `crash`, a claim's token, also count a takeover."""
    head, entries, more, waiting = await store.link.run(
        _READ,
        (keys.head, keys.inbox, keys.signals, keys.partition.newest),
        (f"{after}-0", room, crash, f"{after_signal}-0"),
    )
    posted, stored_format, seq, commit, crashes, run = head
    prompts: list[tuple[int, Prompt]] = []
    signals: list[tuple[int, Signal]] = []
    newest: dict[str, str] = {}
    for inbox_id, prompt_run, at, payload, cancelled, offer in entries:
        try:
            prompt = _decode_prompt(payload)
        except (ValueError, msgspec.DecodeError) as error:
            damage = f"A queued prompt of session {keys.session!r} is damaged ({error}). Send it again."
            prompt = Prompt(run=prompt_run.decode(), agent=agent, damage=damage)
        newest[prompt.agent] = version_in(offer)
        prompts.append(
            (
                int(inbox_id[:-2]),
                prompt.replace(accepted_ms=int(at), cancelled=cancelled and cancelled.decode()),
            )
        )
    for inbox_id, (_, payload) in waiting:
        try:
            signals.append((int(inbox_id[:-2]), _decode_signal(payload)))
        except (ValueError, msgspec.DecodeError):
            # It names no run that could be told, so it is taken as a command that does nothing.
            signals.append((int(inbox_id[:-2]), Cancel("", "cancel")))
    return InboxPage(
        int(posted or 0),
        int(stored_format or FORMAT) > FORMAT,
        Position(int(seq or 0), (commit or b"").decode()),
        int(crashes or 0),
        (run or b"").decode(),
        prompts,
        bool(more),
        signals,
        newest,
        stored_format == b"0",
    )


async def _post(
    store: Store,
    script: Script,
    session: str,
    agent: str,
    entry: str,
    arguments: Sequence[Argument],
    *,
    lines: bool = True,
) -> Any:
    """A script must be given the due set that the session is in, and answers `moved` to a wrong guess."""
    keys = store.keys.of(session)
    partition = keys.partition
    due_agent = agent
    while True:
        # A signal takes the session to its agent's own queue, where any worker can act on a cancel.
        next_agent = agent or agent_of(due_agent)
        answer = await store.link.run(
            script,
            (
                *(
                    keys.head,
                    keys.inbox,
                    keys.signals,
                    partition.leases,
                    partition.wanted,
                    partition.forwarded,
                ),
                *(partition.outbox, partition.index, partition.due(due_agent), partition.due(next_agent)),
                *((partition.line(due_agent), partition.line(next_agent)) if lines else ()),
            ),
            (keys.name, store.keys.prefix, partition.number, entry, due_agent, next_agent, *arguments),
            confirm=True,
        )
        if answer[0] == b"moved":
            due_agent = answer[1].decode()
        elif answer[0] != b"repeat" or not await streams.forget_void_mark(store, partition):
            return answer


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]
