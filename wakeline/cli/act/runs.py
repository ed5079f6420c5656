"""The commands that start or end a run: `send`, `resume` and `cancel`."""

import asyncio
from functools import partial
from typing import Annotated

from cyclopts import CycloptsError, Parameter

from wakeline.cli.arguments import prompt_options as args
from wakeline.cli.arguments.attachments import attachments_from
from wakeline.cli.arguments.options import Json, Session
from wakeline.cli.arguments.target import WRITE_DEFAULTS, WriteTarget
from wakeline.cli.following.outcomes import follow_run, report_delay
from wakeline.cli.output import terminal
from wakeline.client.run import Run
from wakeline.client.session_handle import SessionHandle
from wakeline.kernel.log.events import WorkflowCancelled

_CANCEL_SECONDS = 2
_POLL_SECONDS = 0.02


def send(
    agent: args.AgentName,
    text: Annotated[str, Parameter(allow_leading_hyphen=True, help="The prompt, or - to read stdin.")],
    /,
    *,
    attach: args.Attachments = None,
    session: args.ChosenSession = None,
    key: args.Key = None,
    context: args.Context = None,
    on_busy: args.IfBusy = "queue",
    variant: args.Variants = None,
    at: args.At = None,
    deadline: args.Deadline = None,
    reply_to: args.ReplyTo = None,
    tenant: args.Tenant = None,
    priority: args.Priority = None,
    timeout: args.Timeout = None,
    options: args.RunOptions = args.NO_OPTIONS,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> int:
    """The answer goes to stdout. Everything else goes to stderr: tool calls and their progress, retries,
    handoffs, delegates, decisions, a router's picks, a plan's steps, and a new session's id. A terminal gets
    the tokens as they come. A pipe gets only the final answer, so it never holds the words of a failed
    attempt. A pipe also gets at most one line of a tool call's progress in 10 seconds.

    Ctrl-C and `--timeout` end the wait, not the run. If no worker serves the agent or its version, if the
    archive is away, or if the prompt is queued behind a run that waits, the command says so once and keeps
    waiting. An unknown version or resolver, or a model that the agent does not allow, fails the run before
    any model call.

    If the run stops to wait for a person, a signal, a sleep or your choice of a variant, the command shows
    what it waits for and exits with 4. In a terminal and without `--json`, it stays through a sleep of up to
    a minute.

    With `--json` there is no progress, and each line has a `type`:

    - `result` is the last line. It has `session`, `run`, `status`, `text`, `output`, `failure_kind`,
      `failure_message`, and the usage: `input_tokens`, `output_tokens`, `cached_tokens`,
      `cache_write_tokens`, `usd` and `estimated`. After a timeout, `status` is `queued` or `running`. With
      `--at` it is `delayed`, and `at` has the time. If you resend a prompt whose time has come, `at` is null
      and `status` is the run's.
    - `approval` is a call that waits for a person, with the fields of `wakeline approvals`.
    - `wait` is a sleep or a wait for a signal, with `session`, `run`, `call`, `kind`, `tool`, `name` and
      `until`.
    - `branch` is a variant, with the fields of `wakeline branches`.
    """
    fields, variants = args.prompt_fields(context, tenant, priority, deadline), args.variants_from(variant)
    if variants and on_busy != "queue":
        raise CycloptsError(
            msg=f"Variants are always queued, so --variant cannot go with --on-busy {on_busy}."
        )
    if variants and options.flags:
        raise CycloptsError(
            msg=f"Each variant has its own settings, so --variant cannot go with {options.flags[0]}."
        )
    if variants and at is not None:
        raise CycloptsError(msg="Variants cannot be delayed, so --variant cannot go with --at.")
    keywords = options.checked()
    keywords["at"] = _delay_from(at, timeout)
    target.resolve()  # A bad URL is reported before stdin is read.
    # Outside the event loop, where Ctrl-C can end a read of the keyboard.
    attached = attachments_from(attach or ())
    prompt = [args.text_from(text), *attached]

    async def start() -> int:
        async with target.read() as reader, target.client() as client:
            submit = (
                partial(client.try_variants, variants=variants, budget=keywords["budget"])
                if variants
                else partial(client.send, on_busy=on_busy, **keywords)
            )
            run = await submit(agent, prompt, session=session, key=key, reply_to=reply_to, **fields)
            handle = await reader.session(run.session, must_exist=False)
            if at is not None:
                return await report_delay(client, handle, run, json, target.flags)
            if session is None and not json:
                terminal.say(f"Session {run.session}")
            return await follow_run(handle, run, timeout, json, target.flags)

    return asyncio.run(start())


async def resume(
    session: Session,
    /,
    *,
    agent: Annotated[str | None, Parameter(help="The agent to go on as. Default: the last run's.")] = None,
    key: args.Key = None,
    context: args.Context = None,
    at: args.At = None,
    deadline: args.Deadline = None,
    reply_to: args.ReplyTo = None,
    tenant: args.Tenant = None,
    priority: args.Priority = None,
    timeout: args.Timeout = None,
    options: args.RunOptions = args.NO_OPTIONS,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> int:
    """The output and the exit codes are those of `wakeline send`."""
    fields = args.prompt_fields(context, tenant, priority, deadline) | options.checked()
    fields |= {"at": _delay_from(at, timeout), "reply_to": reply_to}
    async with target.session(session) as handle, target.client() as client:
        run = await client.resume(session, agent=agent, key=key, **fields)
        if at is not None:
            return await report_delay(client, handle, run, json, target.flags)
        return await follow_run(handle, run, timeout, json, target.flags)


async def cancel(
    session: Session,
    /,
    *,
    run: Annotated[
        str | None, Parameter(help="End the run with this id, whether it is open, queued or delayed.")
    ] = None,
    target: WriteTarget = WRITE_DEFAULTS,
) -> None:
    """Without `--run`, it ends the run that is open or next, and leaves other queued and delayed prompts
    alone. It waits up to 2 seconds to report the outcome, and exits with 0 even if there is no run.

    A delayed run ends at once, even with no worker. A queued run ends when its turn comes, and the command
    does not wait for that. A workflow may take longer to undo its steps, and a second `cancel` then ends it
    at once.
    """
    async with target.session(session) as handle, target.client() as client:
        before = (await handle.end()).seq
        found = await client.cancel(session, run=run)
        if not found:
            news = f"Run {run} has ended already." if run else f"Session {session!r} has no run to cancel."
        elif run and await handle.is_behind_another(run):
            news = f"The cancel is stored. Run {run} is queued, and ends when its turn comes."
        else:
            news = await _cancel_report(found, handle, before)
        terminal.print_line(news)
        if not run and await client.delayed(session):
            terminal.say("Its delayed prompts stay. `wakeline delayed` lists them, and --run cancels one.")


def _delay_from(at: str | None, timeout: float | None) -> float | str | None:
    if at is not None and timeout:
        raise CycloptsError(msg="With --at the command does not wait for the run. Drop --timeout.")
    return args.time_from("--at", at, may_be_now=True)


async def _cancel_report(cancelled: Run, session: SessionHandle, since: int) -> str:
    try:
        async with asyncio.timeout(_CANCEL_SECONDS):
            # A waiting run gives that as its result until a worker has seen the cancel.
            while (status := (await cancelled.result()).status) == "waiting":
                await asyncio.sleep(_POLL_SECONDS)
    except TimeoutError:
        status = "running"
    if status == "cancelled":
        return f"Run {cancelled.id} is cancelled."
    logged = [event async for commit in session.commits(since, follow=False) for event in commit]
    if any(type(each) is WorkflowCancelled and each.run == cancelled.id for each in logged):
        rest = "is cleaning up. A second cancel ends it at once" if status == "running" else f"then {status}"
        return f"The workflow of run {cancelled.id} got the cancel, and {rest}."
    if status == "running":
        return f"The cancel is stored. Run {cancelled.id} ends as soon as a worker sees it."
    return f"Run {cancelled.id} {status} before the cancel reached it."
