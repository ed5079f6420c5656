"""A session's inbox: senders post commands to it, and the lease holder reads them."""

import secrets
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import msgspec

from wakeline.kernel.log.commands import PERSON_WAITS, Cancel, Choice, NamedSignal, Prompt, Settlement, Signal
from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.formats import FORMAT, is_newer
from wakeline.kernel.types.errors import NotFound, Refused
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import File
from wakeline.store.archive.segments import Stub
from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling import tenant_usage
from wakeline.store.scheduling.queues import version_in
from wakeline.store.scripts import Script
from wakeline.store.sessions import delays, lineage, log, posting
from wakeline.store.sessions.outbox import Address
from wakeline.store.store import Store

_ACCEPT = Script("sessions/accept")
_SIGNAL = Script("sessions/signal")
_FIRE_TIMER = Script("sessions/fire_timer")
_FIND_RUN = Script("sessions/find_run")
_READ = Script("sessions/read_inbox")

_encode = msgspec.json.Encoder().encode
_decode_prompt = msgspec.json.Decoder(Prompt).decode
_decode_choice = msgspec.json.Decoder(Choice).decode
_decode_signal = msgspec.json.Decoder(Signal).decode


class InboxPage(NamedTuple):
    """The head and the inbox at one moment. `prompts` and `signals` come with their ids in the inbox."""

    posted: int
    format: int
    """The oldest format whose workers can read the session and these commands."""
    position: Position
    crashes: int
    run: str
    prompts: list[tuple[int, Prompt]]
    more_prompts: bool
    signals: list[tuple[int, Signal]]
    newest: dict[str, str]
    is_deleted: bool
    is_overdrawn: bool
    """Redis is so far over `maxmemory` that no further prompt may start."""
    stub: Stub = Stub()


async def accept(
    store: Store,
    session: str,
    prompt: Prompt,
    limits: Limits,
    reply: Address | None = None,
    over_quota: Collection[str] | None = None,
) -> str:
    """Queue a prompt and return its run's id: the earlier run's, if the key was used before.

    A caller with many prompts reads `over_quota`, the tenants at `max_tenant_bytes`, once for all of them.
    """
    if prompt.wishes.overrides and prompt.wishes.overrides.reasoning_effort:
        await store.require_format(2, "The override `reasoning_effort`")
    await check_format(store, prompt, *prompt.decisions)
    is_over_quota = False
    if limits.max_tenant_bytes and prompt.tenant and not prompt.parent:
        await store.require_format(2, "The limit max_tenant_bytes")
        if over_quota is None:
            over_quota = await tenant_usage.over(store, [prompt.tenant], limits.max_tenant_bytes)
        is_over_quota = prompt.tenant in over_quota
    is_delayed = prompt.at_ms is not None
    if is_delayed or (reply and reply.run):
        await store.require_format(2, "`at`" if is_delayed else "A client's `reply_to`")
    post = partial(
        posting.post,
        store,
        _ACCEPT,
        session,
        prompt.agent,
        reply.entry if reply else "",
        posting.prompt_arguments(store, prompt, reply, is_over_quota=is_over_quota),
        settings=posting.accept_settings(store, limits),
        tenant_queues=bool(prompt.tenant or prompt.priority or prompt.on_busy == "interrupt" or is_delayed),
        more_keys=posting.delay_keys(store.keys.of(session)) if is_delayed else (),
    )
    while (answer := await post())[0] == b"overdue":
        await delays.queue_due(store, session, prompt.agent)
    if answer[0] == b"repeat":
        return prompt.run
    if answer[0] != b"accepted":
        raise posting.refusal(answer[0], f"Session {session!r}", limits)
    return str(answer[1].decode())


async def check_format(store: Store, *records: object) -> None:
    """Workers of format 1 cannot decode a command or an event that holds a File."""
    fields = ("blocks", "content", "result")
    if store.format < 2 and any(
        File in map(type, getattr(each, name, None) or ()) for each in records for name in fields
    ):
        await store.require_format(2, "A File")


async def signal(store: Store, session: str, command: Signal, sender: str = "") -> bool:
    """Post a signal. False if the session does not exist, or the run or child (`sender`) was deleted."""
    run = getattr(command, "run", "")
    arguments = (_encode(command), run if type(command) is Cancel else "", run or sender)
    return bool((await posting.post(store, _SIGNAL, session, "", "", arguments))[0] != b"missing")


async def choose(store: Store, session: str, choice: Choice) -> Choice | None:
    """Post a choice, or else return the pending one that rules it out."""
    answer = await posting.post(store, _SIGNAL, session, "", "", (_encode(choice), "", choice.run))
    return _decode_choice(answer[1]) if answer[0] == b"chosen" else None


async def pending_choices(store: Store, keys: SessionKeys) -> list[Choice]:
    """The choices among variants that no worker has acted on yet."""
    posted = await store.link.call("XRANGE", keys.signals, "-", "+")
    return [_decode_choice(each) for _, (_, each) in posted if each.startswith(b'{"type":"choice"')]


async def settle(store: Store, session: str, command: Settlement, entry: str = "") -> bool:
    """End a call's wait; False if it is over. A child's call is settled in the child first, so one wins."""
    await check_format(store, command)
    is_over = "1" if await lineage.is_open_run_ending(store, session) else ""
    kinds, nonce = " ".join(command.kinds), secrets.token_hex(4)
    arguments = (_encode(command), "", "", command.call, kinds, nonce, is_over)
    answer, *child = await posting.post(store, _SIGNAL, session, "", entry, (*arguments, ""))
    if answer == b"unknown" and not await log.has_asked(store, store.keys.of(session), command.call):
        raise unknown_call(session, command.call)
    if answer == b"other_kind":
        raise wrong_kind(command.call, child[0].decode())
    if answer != b"below":
        return bool(answer == b"accepted")
    try:
        is_first = await settle(store, child[0].decode(), command)
    except NotFound:  # An ephemeral child has ended, and its parent has not heard yet.
        return False
    if is_first:
        # The child reports this too, but the parent's wait must end now, even if no worker is up.
        await posting.post(store, _SIGNAL, session, "", entry, (*arguments, "1"))
    return is_first


async def fire_timer(store: Store, session: str) -> None:
    await posting.post(
        store, _FIRE_TIMER, session, "", "", (), more_keys=(store.keys.of(session).partition.timers,)
    )


def unknown_call(session: str, call: str) -> NotFound:
    return NotFound(f"No call {call!r} has waited in session {session!r}. List its approvals.")


def wrong_kind(call: str, kind: str) -> Refused:
    if kind in PERSON_WAITS:
        return Refused("invalid_prompt", f"Call {call!r} waits for an answer. Answer it, or deny it.")
    way_out = "Send its signal" if kind == "signal" else "Send a prompt that steers"
    message = f"Call {call!r} has a wait of the kind `{kind}`, which no decision ends."
    return Refused("invalid_prompt", f"{message} {way_out}, or cancel the run.")


async def cancel(store: Store, session: str, entry: str = "", run: str = "") -> tuple[str | None, bool]:
    """Cancel `run`, or else the open run, or else the next. It goes by id, so a resend hits no other.

    Returns that run, if any, and whether it was this cancel that ended it.
    """
    keys = store.keys.of(session)
    if not run:
        run = (await store.link.run(_FIND_RUN, (keys.head, keys.inbox), ()) or b"").decode()
    elif (is_first := await delays.drop(store, session, run)) is not None:
        return run, is_first
    elif (marks := await log.run_marks(store, keys, run)) is None:
        raise log.unknown_run(session, run)
    elif marks.end:
        return None, False
    if not run:
        return None, False
    command = Cancel(run, "cancel", entry or secrets.token_hex(4))
    answer = await posting.post(store, _SIGNAL, session, "", entry, (_encode(command), run, run))
    return run, answer[0] == b"accepted"


async def run_with_key(store: Store, session: str, key: str) -> str:
    held = await store.link.call("HGET", store.keys.of(session).head, f"key:{posting.digest(key.encode())}")
    if held is None:
        raise NotFound(f"Session {session!r} remembers no prompt with the key {key!r}. Check both.")
    return str(held.split()[0].decode())


async def read(
    store: Store, keys: SessionKeys, agent: str, after: int, room: int, crash: str = "", after_signal: int = 0
) -> InboxPage:
    """Up to `room` prompts after inbox id `after`. With `crash`, a claim's token, also count a takeover."""
    head, entries, more, waiting, is_overdrawn = await store.link.run(
        _READ,
        (keys.head, keys.inbox, keys.signals, keys.partition.newest, keys.partition.index),
        (f"{after}-0", room, crash, f"{after_signal}-0"),
    )
    posted, stored_format, seq, commit, crashes, run, stub = head
    least = int(stored_format or 0)
    prompts: list[tuple[int, Prompt]] = []
    signals: list[tuple[int, Signal]] = []
    newest: dict[str, str] = {}
    for inbox_id, prompt_run, at, payload, cancelled, stamped in entries:
        try:
            prompt = _decode_prompt(payload)
        except (ValueError, msgspec.DecodeError) as error:
            least = max(least, FORMAT + 1) if is_newer(error) else least
            damage = f"A queued prompt of session {keys.session!r} is damaged ({error}). Send it again."
            prompt = Prompt(run=prompt_run.decode(), agent=agent, damage=damage)
        newest[prompt.agent] = version_in(stamped, keys.session)
        prompt = prompt.replace(accepted_ms=int(at), cancelled=cancelled and cancelled.decode())
        prompts.append((int(inbox_id[:-2]), prompt))
    for inbox_id, (_, payload) in waiting:
        try:
            number, decoded = int(inbox_id[:-2]), _decode_signal(payload)
            signals.append(
                (number, decoded.replace(number=number) if type(decoded) is NamedSignal else decoded)
            )
        except (ValueError, msgspec.DecodeError) as error:
            least = max(least, FORMAT + 1) if is_newer(error) else least
            # A damaged signal names no run to fail, so it becomes a command that does nothing.
            signals.append((int(inbox_id[:-2]), Cancel("", "cancel")))
    position = Position(int(seq or 0), (commit or b"").decode())
    facts = int(posted or 0), least, position, int(crashes or 0), (run or b"").decode()
    more_facts = stored_format == b"0", bool(is_overdrawn), Stub.read(stub)
    return InboxPage(*facts, prompts, bool(more), signals, newest, *more_facts)
