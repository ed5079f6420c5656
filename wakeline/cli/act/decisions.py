"""The commands that decide on a call that waits: `approve`, `deny` and `answer`."""

import asyncio
import contextlib
import getpass
import shlex
from dataclasses import dataclass
from typing import Annotated, TypeAlias

from cyclopts import CycloptsError, Parameter

from wakeline.admin.wording import counted
from wakeline.cli.arguments.options import Json, Session
from wakeline.cli.arguments.prompt_options import Timeout, object_from, text_from
from wakeline.cli.arguments.target import WriteTarget
from wakeline.cli.following.outcomes import follow_run
from wakeline.cli.following.stalls import warn_if_no_worker
from wakeline.cli.output import terminal
from wakeline.cli.output.parked import command_line
from wakeline.cli.output.render import EXCERPT, decision_text, use_text
from wakeline.client import call_decisions
from wakeline.client.call_decisions import FirstDecision
from wakeline.client.session_handle import SessionHandle
from wakeline.kernel.admission.run_options import decision_of
from wakeline.kernel.log.commands import Decision
from wakeline.kernel.log.events import ApprovalRequested
from wakeline.kernel.run.result_size import cut
from wakeline.kernel.types.errors import NotFound, Refused
from wakeline.projections.approvals import Approval
from wakeline.workers.common import settings

_CALLS_SHOWN = 10

CallId: TypeAlias = Annotated[
    str, Parameter(allow_leading_hyphen=True, help="The call's id, as `wakeline approvals` lists it.")
]
By: TypeAlias = Annotated[
    str | None,
    Parameter(
        help="Who decides, for the log. It is not authenticated, and '' names nobody. Default: your login "
        "name."
    ),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class _Common(WriteTarget):
    by: By = None
    wait: Annotated[
        bool,
        Parameter(
            show_default=False,
            help="Show the rest of the run, with the output and exit codes of `send`. --timeout bounds this "
            "wait.",
        ),
    ] = False
    timeout: Timeout = None
    json: Json = False


_DEFAULTS = _Common()


def approve(
    session: Session,
    call: CallId,
    /,
    *,
    arguments: Annotated[
        str | None, Parameter(help="A JSON object that replaces all the call's arguments.")
    ] = None,
    common: _Common = _DEFAULTS,
) -> int:
    """The command returns once the decision is stored. The first decision stands: the same one again changes
    nothing and exits with 0, and a different one exits with 1 and says what the first was. It also exits with
    1 if the call is unknown or has expired, or if its run has ended.

    Arguments that do not fit the tool's schema are refused, and the call still waits. A workflow's
    `flow.approval` takes no `--arguments`. For a question or a client tool, use `wakeline answer`. A call
    that sleeps or waits for a signal cannot be approved, denied or answered.

    `--json` prints a line of `type` `decision`, with `session`, `run`, `call`, `tool`, `decision`, `by` and
    `status`, which is `decided` or `repeated`. With `--wait`, the lines of `wakeline send` follow.
    """
    edited = None if arguments is None else object_from("--arguments", arguments, '{"cents": 500}')
    decision = decision_of(call, "approve", settings.limits_from(None), by=who(common.by), arguments=edited)
    return asyncio.run(_decide(session, decision, common))


def deny(
    session: Session,
    call: CallId,
    /,
    *,
    reason: Annotated[
        str | None, Parameter(allow_leading_hyphen=True, help="Why it is denied. The model reads this.")
    ] = None,
    common: _Common = _DEFAULTS,
) -> int:
    """Repeats, errors and `--json` work as for `wakeline approve`."""
    decision = decision_of(call, "deny", settings.limits_from(None), by=who(common.by), reason=reason)
    return asyncio.run(_decide(session, decision, common))


def answer(
    session: Session,
    call: CallId,
    text: Annotated[str, Parameter(allow_leading_hyphen=True, help="The call's result, or - to read stdin.")],
    /,
    *,
    common: _Common = _DEFAULTS,
) -> int:
    """Repeats, errors and `--json` work as for `wakeline approve`. But if a hook has acted on the first
    answer, or the call was a delegate's, the session's log lacks that answer as it was given. Any second
    answer then counts as a repeat.
    """
    decision = call_decisions.answer_of(
        call, text_from(text, "answer"), settings.limits_from(None), who(common.by)
    )
    return asyncio.run(_decide(session, decision, common))


def who(by: str | None) -> str:
    if by is None:
        # A container's user may have no name.
        with contextlib.suppress(KeyError, OSError):
            return getpass.getuser()
    return by or ""


async def _decide(session: str, decision: Decision, options: _Common) -> int:
    if options.timeout is not None and not options.wait:
        raise CycloptsError(msg="--timeout bounds the wait for the rest of the run, so it needs --wait.")
    flags = options.flags
    async with options.session(session) as reader, options.write() as connection:
        writer = await connection.session(session, must_exist=False)
        asked, earlier = await _post(writer, decision, flags)
        if options.json:
            terminal.print_json(_json_row(session, asked, earlier or decision, repeated=bool(earlier)))
        elif earlier:
            terminal.say(f"Call {decision.call} was already {_text(earlier)}. Nothing changed.")
        elif not options.wait:
            await _report(reader, asked, decision, flags)
        if not options.wait:
            return 0
        run = writer.run(asked.run or "")
        return await follow_run(reader, run, options.timeout, options.json, flags, since=decision.call)


async def _post(
    session: SessionHandle, decision: Decision, flags: str
) -> tuple[Approval | ApprovalRequested, FirstDecision | None]:
    """Posts it. Returns the request, and the earlier decision if this one repeats it."""
    call, waiting = decision.call, await session.approvals()
    asked = next((each for each in waiting if each.call == call), None)
    if asked and asked.kind != "approval" and decision.decision == "approve":
        way = command_line("answer", [session.id, call, "TEXT"], flags)
        raise Refused("invalid_prompt", f"Call {call} waits for an answer, not an approval. Use `{way}`.")
    try:
        is_first = await session.decide(decision)
    except NotFound:
        raise _unknown(session.id, call, waiting) from None
    if is_first and asked:
        return asked, None
    earlier = await session.first_decision(call)
    if not is_first and (other := _difference(earlier, decision)) is not None:
        raise Refused(
            "key_conflict", f"Call {call} was already {_text(earlier)}{other}. The first decision stands."
        )
    return earlier.request, None if is_first else earlier


def _text(first: FirstDecision) -> str:
    return decision_text(first.decision, first.by, first.arguments, first.reason)


def _difference(first: FirstDecision, second: Decision) -> str | None:
    """None for a repeat. Otherwise, words that name any difference which `_text(first)` does not show."""
    if first.decision != second.decision:
        return ""
    if first.decision == "answer":
        logged = cut(second.result, settings.limits_from(None).max_tool_result_bytes)
        return None if first.result in (None, second.result, logged) else ", with another text"
    own = first.request.arguments
    ran, wanted = (own if each.arguments is None else each.arguments for each in (first, second))
    return None if ran == wanted else ", with its own arguments" if first.arguments is None else ""


def _unknown(session: str, call: str, waiting: list[Approval]) -> NotFound:
    known = ", ".join(f"{each.call} ({each.tool})" for each in waiting[:_CALLS_SHOWN])
    more = ", ..." if len(waiting) > _CALLS_SHOWN else ""
    others = f"These wait: {known}{more}." if waiting else "None waits there now. See `wakeline approvals`."
    return NotFound(f"No call {call!r} has waited in session {session!r}. {others}")


def _json_row(
    session: str, asked: Approval | ApprovalRequested, first: FirstDecision | Decision, *, repeated: bool
) -> dict[str, object]:
    return {
        "type": "decision",
        "session": session,
        "run": asked.run,
        "call": asked.call,
        "tool": asked.tool,
        "decision": first.decision,
        "by": first.by,
        "status": "repeated" if repeated else "decided",
    }


async def _report(
    session: SessionHandle, asked: Approval | ApprovalRequested, decision: Decision, flags: str
) -> None:
    arguments = asked.arguments if decision.arguments is None else decision.arguments
    decided = decision_text(decision.decision, decision.by)
    terminal.write(terminal.stdout(), f"{use_text(asked.tool, arguments, EXCERPT)} is {decided}.\n")
    await warn_if_no_worker(session, "The decision is stored")
    if left := len(await session.approvals()):
        lead = counted(left, "more call waits", "more calls wait")
        command = terminal.one_line(f"wakeline approvals --session={shlex.quote(session.id)}{flags}")
    else:
        lead, command = "To watch the run", command_line("events", [session.id], f" --follow{flags}")
    terminal.stderr().print(f"{lead}: {command}", style="dim")
