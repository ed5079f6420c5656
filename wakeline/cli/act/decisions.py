"""The commands that decide on a call that waits: `approve`, `deny` and `answer`."""

import asyncio
import contextlib
import getpass
import shlex
from dataclasses import dataclass
from typing import Annotated, TypeAlias

from cyclopts import CycloptsError, Parameter

from wakeline.cli.arguments.options import Durability, Json, Namespace, Session, Url
from wakeline.cli.arguments.prompt_options import Timeout, object_from, text_from
from wakeline.cli.arguments.target import Target, flags_for, session_keys
from wakeline.cli.following.attending import tell_of_no_worker
from wakeline.cli.following.outcomes import attend
from wakeline.cli.following.verdicts import Standing, standing_decision
from wakeline.cli.output import terminal
from wakeline.cli.output.parked import command_line
from wakeline.cli.output.render import EXCERPT, use_text, verdict_text
from wakeline.client import call_decisions
from wakeline.client.run import Run
from wakeline.kernel.admission.run_options import decision_of
from wakeline.kernel.log.commands import Decision
from wakeline.kernel.log.events import ApprovalRequested
from wakeline.kernel.types.errors import NotFound, Refused
from wakeline.projections.approvals import Approval, approvals_of
from wakeline.store.inspection import reads
from wakeline.store.keys import SessionKeys
from wakeline.store.store import Store
from wakeline.workers.background.decisions import decide
from wakeline.workers.common import settings

_CALLS_SHOWN = 10

CallId: TypeAlias = Annotated[
    str, Parameter(allow_leading_hyphen=True, help="The call's id, as `wakeline approvals` lists it.")
]
By: TypeAlias = Annotated[str | None, Parameter(help="Who decides, for the log. Default: your login name.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class _Common:
    by: By = None
    wait: Annotated[bool, Parameter(show_default=False, help="Show the rest of the run, as `send` does.")] = (
        False
    )
    timeout: Timeout = None
    json: Json = False
    url: Url = None
    namespace: Namespace = None
    durability: Durability = None


_DEFAULTS = _Common()


def approve(
    session: Session,
    call: CallId,
    /,
    *,
    arguments: Annotated[
        str | None, Parameter(help="A JSON object to run the call with, in the place of all its arguments.")
    ] = None,
    common: _Common = _DEFAULTS,
) -> int:
    edited = None if arguments is None else object_from("--arguments", arguments, '{"cents": 500}')
    decision = decision_of(call, "approve", settings.limits_from(None), by=who(common.by), arguments=edited)
    return asyncio.run(_decide(session, decision, common))


def deny(
    session: Session,
    call: CallId,
    /,
    *,
    reason: Annotated[str | None, Parameter(allow_leading_hyphen=True, help="The model reads it.")] = None,
    common: _Common = _DEFAULTS,
) -> int:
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
    target, flags = (
        Target.to_act_on(options.url, options.namespace),
        flags_for(options.url, options.namespace),
    )
    async with target.look() as store:
        await reads.existing_head(store, keys := session_keys(store, session))
        async with target.act(options.durability) as acting:
            asked, standing = await _post(acting, keys, decision, flags)
            if options.json:
                terminal.print_json(_json_row(session, asked, standing or decision, repeated=bool(standing)))
            elif standing:
                terminal.say(f"Call {decision.call} was already {standing.text}. Nothing changed.")
            elif not options.wait:
                await _report(store, keys, asked, decision, flags)
            if not options.wait:
                return 0
            run = Run(acting, session, asked.run or "")
            return await attend(store, run, options.timeout, options.json, flags, since=decision.call)


async def _post(
    store: Store, keys: SessionKeys, decision: Decision, flags: str
) -> tuple[Approval | ApprovalRequested, Standing | None]:
    """The request, and for a repeat the decision that came first."""
    session, call, waiting = keys.session, decision.call, await approvals_of(store, keys)
    asked = next((each for each in waiting if each.call == call), None)
    if asked and asked.kind != "approval" and decision.decision == "approve":
        way = command_line("answer", [session, call, "TEXT"], flags)
        raise Refused("invalid_prompt", f"Call {call} waits for an answer, not an approval. Use `{way}`.")
    try:
        is_first = await decide(store, keys, decision)
    except NotFound:
        raise _unknown(session, call, waiting) from None
    if is_first and asked:
        return asked, None
    standing = await standing_decision(store, keys, call)
    if not is_first and (other := _difference(standing, decision)) is not None:
        raise Refused(
            "key_conflict", f"Call {call} was already {standing.text}{other}. The first decision stands."
        )
    return standing.request, None if is_first else standing


def _difference(first: Standing, second: Decision) -> str | None:
    """None for a repeat, or else what the first's own words leave unsaid."""
    if first.decision != second.decision:
        return ""
    if first.decision == "answer":
        return None if first.result in (None, second.result) else ", with another text"
    own = first.request.arguments
    ran, wanted = (own if each.arguments is None else each.arguments for each in (first, second))
    return None if ran == wanted else ", with its own arguments" if first.arguments is None else ""


def _unknown(session: str, call: str, waiting: list[Approval]) -> NotFound:
    known = ", ".join(f"{each.call} ({each.tool})" for each in waiting[:_CALLS_SHOWN])
    more = ", ..." if len(waiting) > _CALLS_SHOWN else ""
    others = f"These wait: {known}{more}." if waiting else "None waits there now. See `wakeline approvals`."
    return NotFound(f"No call {call!r} has waited in session {session!r}. {others}")


def _json_row(
    session: str, asked: Approval | ApprovalRequested, first: Standing | Decision, *, repeated: bool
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
    store: Store, keys: SessionKeys, asked: Approval | ApprovalRequested, decision: Decision, flags: str
) -> None:
    arguments = asked.arguments if decision.arguments is None else decision.arguments
    verdict = verdict_text(decision.decision, decision.by)
    terminal.write(terminal.stdout(), f"{use_text(asked.tool, arguments, EXCERPT)} is {verdict}.\n")
    await tell_of_no_worker(store, keys, "The decision is stored")
    if left := len(await approvals_of(store, keys)):
        lead = terminal.counted(left, "more call waits", "more calls wait")
        command = terminal.one_line(f"wakeline approvals --session={shlex.quote(keys.session)}{flags}")
    else:
        lead, command = "To watch the run", command_line("events", [keys.session], f" --follow{flags}")
    terminal.stderr().print(f"{lead}: {command}", style="dim")
