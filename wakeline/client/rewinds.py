"""The client's calls for going back in a session."""

import asyncio
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from wakeline.client.connection import Connection
from wakeline.client.rewind_plans import rewind_to
from wakeline.client.rewind_records import ChildAtWork, read_log
from wakeline.client.run import Run
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.checks import invalid
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.events import Event, RunStarted, SessionForked, SessionRewound, UserMessage
from wakeline.kernel.log.rewinds import standing
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.state import State
from wakeline.kernel.types.errors import NotFound, Refused, SetupError
from wakeline.kernel.types.messages import Text
from wakeline.kernel.types.plans import NO_OPTIONS
from wakeline.store.sessions import log as logs
from wakeline.store.sessions import rewinding
from wakeline.store.sessions.outbox import Address
from wakeline.workers.background.entries import new_run_id

_MAX_REWIND_BYTES = 64 << 20
_SETTLE_SECONDS, _POLL_SECONDS = 5, 0.05


class _Target(NamedTuple):
    """Where to go back to. For a retry, `prompt` is sent again in the place of the run `retried`."""

    to: int
    prompt: Prompt | None = None
    retried: str | None = None


class Rewind(NamedTuple):
    """`events` are to follow `parent`, and `prompt` is to be accepted with them."""

    parent: Position
    event: SessionRewound
    events: list[Event]
    prompt: Prompt | None

    @property
    def size(self) -> int:
        return len(msgspec.json.encode((self.events, self.prompt)))


class RewindCalls:
    _connection: Connection

    async def rewind(self, session: str, *, at: int) -> None:
        """Let the session go on from an earlier event. The log keeps everything, and no worker is needed.

        The messages, the context, the agent and its state are as they were then, even if a summary has
        replaced messages since. Calls that were open there get error results. The runs that are left keep
        their results, keys and usage, and a later rewind may return to them.

        Each `write` or `idempotent` call in the part that is left becomes a record. A new call that is the
        same as a successful record gets its result, once, and no hook or approver sees it. A new call that
        might repeat an effect waits for approval. In detail:

        - Records serve the first prompt after the rewind, even a delayed one, and a `resume` of it. Going
          back again brings them all back. From that prompt on, requests hold a note of the effects that
          stand, with the first 50 calls. The note is not in the transcript.
        - Calls are the same if their tool and parsed arguments are. Order, mended slips and the schema's
          defaults make no difference, but an explicit null does. Edited arguments count as they ran. A call
          by another agent or with another `context` waits for approval.
        - A call has definitely failed, and so may run again, only if it raised `ToolError` on its only
          attempt and no hook changed its outcome or, for an `idempotent` one, its error. It counts as a
          different call if the model or the same workflow task then called its tool with effect.
        - An `idempotent` call that runs again has a new idempotency key.
        - The calls of a supplied history are records too, unless their tool is a `read` one. Tools that run
          at the model's provider are not covered. Questions and client tools ask again.
        - A delegate runs again, and its calls are compared with the same records. One that is ephemeral,
          remote or deleted has left no calls. Unless it only reads, it counts as one `write` call whose
          argument is its task, so its calls are not recognised if another agent makes them.
        - A workflow runs from its start on the newest code, and cannot be resumed after a rewind. A rewind
          into its run leaves all its steps. Its sleeps and approvals happen again, and the signals that the
          session had used are there again, within their 7 days.

        Args:
            at: The seq of the event to go on from, or 0 for the start.

        Raises:
            NotFound: There is no such session or event.
            Refused: Nothing was stored. Its `kind` is `busy` if the session or a delegate has an open or
                queued run. It is `capability_mismatch` if the part to leave has a remote agent's run, or one
                that was `restored` from a backup, since no log says what that did. It is `limit` if the
                records and the messages to bring back are over 64 MiB.
        """
        await rewind(self, session, at)

    async def retry(
        self, session: str, run: "str | Run | None" = None, *, reply_to: str | None = None
    ) -> Run:
        """Rewind to before a run's prompt and send it again, in one step. Returns the new run.

        That has the old prompt's text, with any prompts that joined it, and its agent, context, tenant,
        priority and options. It has no key and no deadline. See `rewind` for effects and errors.

        Args:
            run: The run to answer again. The default is the last.
            reply_to: As in `send`. The old run's is not kept.
        """
        return (await retry(self, session, run, reply_to))[0]

    async def _append(self, session: str, rewind: Rewind, reply: Address | None) -> bool:
        store, keys = await self._connection.locate(session)
        agent, limits = rewind.event.agent or "", self._connection.limits
        return await rewinding.append(
            store, keys, rewind.parent, rewind.events, agent, limits, rewind.prompt, reply
        )


async def retry(
    client: RewindCalls,
    session: str,
    run: "str | Run | None",
    reply_to: str | None = None,
    *,
    is_unattended: bool = False,
    adapt: Callable[[Prompt], Prompt] = lambda prompt: prompt,
) -> tuple[Run, SessionRewound]:
    """`adapt` may change the prompt, or refuse it. `is_unattended`: nobody has looked at this run."""
    named = None if run is None else checks.check_name("run", getattr(run, "id", run))
    new, traceparent = new_run_id(), client._connection.traceparent()
    reply = None if reply_to is None else Address("", checks.check_name("reply_to", reply_to), run=new)

    def choose(log: Sequence[Event], agent: str | None) -> _Target:
        if is_unattended:
            _check_unattended(session, log, named)
        to, prompt = _prompt_of(session, log, named, agent)
        return _Target(
            to, adapt(prompt.replace(run=new, traceparent=traceparent)), named or prompt.run or None
        )

    event = await _go_back(client, session, choose, reply)
    return Run(await client._connection.store(), session, new), event


async def replace_prompt(
    client: RewindCalls, session: str, seq: int, agent: str, adapt: Callable[[Prompt], Prompt]
) -> None:
    """Go back to before the user's message at `seq`, and send what `adapt` makes of its run's prompt.

    It is refused if a rewind has left that message, so of two that come at once, one counts.
    """
    new, traceparent = new_run_id(), client._connection.traceparent()

    def choose(log: Sequence[Event], _: str | None) -> _Target:
        if all(each.seq != seq for each in standing(log)):
            raise Refused("busy", f"Session {session!r} has been rewound to before event {seq}.")
        # The next event starts its run, if it has one of its own.
        old = _prompt_of(session, log[: seq + 1], None, agent)[1]
        prompt = adapt(old.replace(run=new, traceparent=traceparent))
        # Its new parts and those that it keeps may each be within the limits, and their sum not.
        kept: dict[str, Any] = {name: getattr(prompt, name) for name in ("context", "variants", "wishes")}
        checks.admit(new, prompt.agent, prompt.blocks, client._connection.limits, **kept)
        return _Target(seq - 1, prompt, (prompt.blocks == old.blocks and old.run) or None)

    await _go_back(client, session, choose)


async def rewind(client: RewindCalls, session: str, at: int) -> SessionRewound:
    if type(at) is not int or at < 0:
        raise SetupError(f"`at` is {at!r:.60}. Give the seq of an event, or 0 for the session's start.")

    def choose(log: Sequence[Event], agent: str | None) -> _Target:
        if at > len(log):
            raise NotFound(f"Session {session!r} has no event {at}. Its last is {len(log)}.")
        return _Target(at)

    return await _go_back(client, session, choose)


async def _go_back(
    client: RewindCalls,
    session: str,
    choose: Callable[[Sequence[Event], str | None], _Target],
    reply: Address | None = None,
) -> SessionRewound:
    """`choose` gets the log and the session's agent, again whenever the session has changed meanwhile."""
    connection, gives_up = client._connection, time.monotonic() + _SETTLE_SECONDS
    await (await connection.store()).require_format(2, "A rewind or a retry")
    while True:
        try:
            planned = await _planned(connection, session, choose)
            if await client._append(session, planned, reply):
                return planned.event
            # A worker may be about to log a signal or a late result, or to end a shadow.
            why = "is waiting for a worker, or is being worked on"
        except ChildAtWork as child:
            why = f"has a delegate that is still at work, in session {child.args[0]}"
        if time.monotonic() >= gives_up:
            raise Refused("busy", f"Session {session!r} {why}. Check that a worker runs, and try again.")
        await asyncio.sleep(_POLL_SECONDS)


async def _planned(
    connection: Connection, session: str, choose: Callable[[Sequence[Event], str | None], _Target]
) -> Rewind:
    store, keys, head = await connection.existing(session)
    if head.run or (await logs.waiting(store, keys))[0]:
        raise Refused("busy", f"Session {session!r} has an open or queued run. Wait for it, or cancel it.")
    if not (log := await read_log(store, keys, head)):
        raise invalid(f"Session {session!r} has no event to go back from. Send a prompt.")
    if parent := next((each.parent for each in log if type(each) is RunStarted), None):
        raise invalid(f"Session {session!r} is a delegate's. Go back in its parent, {parent.session!r}.")
    target = choose(log, head.agent)
    event, signals = await rewind_to(store, log, target.to, head.agent)
    event.retried = target.retried
    rewind = Rewind(logs.end_of(log), event, [event, *signals], target.prompt)
    if rewind.size > _MAX_REWIND_BYTES:
        raise Refused(
            "limit",
            f"The results and messages that this rewind must keep are over {_MAX_REWIND_BYTES >> 20} MiB. "
            "Go back less far, or go on in a new session.",
        )
    return rewind


def _check_unattended(session: str, log: Sequence[Event], run: str | None) -> None:
    last = next((each for each in reversed(log) if type(each) in (RunStarted, SessionRewound)), None)
    if last is None or last.run != run:
        raise Refused("busy", f"Session {session!r} has moved on since run {run}.")
    workflow = functools.reduce(apply, log, State()).workflow
    if workflow and workflow.is_final:
        raise invalid(
            f"The workflow of session {session!r} took steps after it had failed or was cancelled. They may "
            "have undone earlier ones, which a retry would not make again. Look at it, and retry it by name."
        )


def _prompt_of(session: str, log: Sequence[Event], run: str | None, agent: str | None) -> tuple[int, Prompt]:
    """The seq before the prompt that `run` answered, and that prompt with those that joined it."""
    if run:
        run = next((each.run for each in log if type(each) is UserMessage and each.prompt == run), run)
        own = [each.seq for each in log if each.run == run and isinstance(each, UserMessage | RunStarted)]
        if not own:
            raise logs.unknown_run(session, run or "")
        log = log[: own[-1]]
    path = [each for each in standing(log) if not each.branch]
    said = [each for each in path if type(each) is UserMessage and not (each.correction or each.step)]
    if (first := next((each for each in reversed(said) if not each.prompt), None)) is None:
        raise invalid(f"Session {session!r} has no prompt to answer again. Send one.")
    blocks = [block for each in said if each.seq > first.seq for block in (Text("\n\n"), *each.blocks)]
    started = next((each for each in path if type(each) is RunStarted and each.seq > first.seq), None)
    if not (started or agent):
        raise invalid(f"Session {session!r} has had no run yet. Resume it, and name the agent.")
    started = started or RunStarted(agent=agent or "", version=None, role="root")
    forked = log[0].context if type(log[0]) is SessionForked else None
    return first.seq - 1, Prompt(
        run=started.run or "",
        agent=started.agent,
        blocks=(*first.blocks, *blocks),
        context=first.context if first.run else started.context or forked or None,
        variants=started.variants,
        wishes=(started.wishes or NO_OPTIONS).replace(decided=()),
        tenant=started.tenant,
        priority=started.priority,
    )
