"""The commands that start or end a run: `send`, `resume` and `cancel`."""

import asyncio
from functools import partial
from typing import Annotated

from cyclopts import CycloptsError, Parameter

from wakeline.cli.arguments import prompt_options as args
from wakeline.cli.arguments.options import Json, Session
from wakeline.cli.arguments.target import WRITE_DEFAULTS, WriteTarget
from wakeline.cli.following.outcomes import follow_run
from wakeline.cli.output import terminal
from wakeline.client.run import Run
from wakeline.kernel.log.commands import OnBusy

_CANCEL_SECONDS = 2
_POLL_SECONDS = 0.02


def send(
    agent: args.AgentName,
    text: Annotated[str, Parameter(allow_leading_hyphen=True, help="The prompt, or - to read stdin.")],
    /,
    *,
    session: args.ChosenSession = None,
    key: args.Key = None,
    context: args.Context = None,
    on_busy: Annotated[OnBusy, Parameter(help="What to do if the session has a run.")] = "queue",
    variant: args.Variants = None,
    deadline: args.Deadline = None,
    tenant: args.Tenant = None,
    priority: args.Priority = None,
    timeout: args.Timeout = None,
    options: args.RunOptions = args.NO_OPTIONS,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> int:
    fields, variants = args.prompt_fields(context, tenant, priority, deadline), args.variants_from(variant)
    if variants and on_busy != "queue":
        raise CycloptsError(
            msg=f"Variants are always queued, so --variant cannot go with --on-busy {on_busy}."
        )
    if variants and options.flags:
        raise CycloptsError(
            msg=f"Each variant has its own settings, so --variant cannot go with {options.flags[0]}."
        )
    keywords = options.checked()
    target.resolve()  # A bad URL is reported before stdin is read.
    # Outside the event loop, where Ctrl-C can end a read of the keyboard.
    text = args.text_from(text)

    async def start() -> int:
        async with target.read() as reader, target.client() as client:
            submit = (
                partial(client.try_variants, variants=variants, budget=keywords["budget"])
                if variants
                else partial(client.send, on_busy=on_busy, **keywords)
            )
            run = await submit(agent, text, session=session, key=key, **fields)
            if session is None and not json:
                terminal.say(f"Session {run.session}")
            handle = await reader.session(run.session, must_exist=False)
            return await follow_run(handle, run, timeout, json, target.flags)

    return asyncio.run(start())


async def resume(
    session: Session,
    /,
    *,
    agent: Annotated[str | None, Parameter(help="The agent to go on as. Default: the last run's.")] = None,
    key: args.Key = None,
    context: args.Context = None,
    deadline: args.Deadline = None,
    tenant: args.Tenant = None,
    priority: args.Priority = None,
    timeout: args.Timeout = None,
    options: args.RunOptions = args.NO_OPTIONS,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> int:
    fields = args.prompt_fields(context, tenant, priority, deadline) | options.checked()
    async with target.session(session) as handle, target.client() as client:
        run = await client.resume(session, agent=agent, key=key, **fields)
        return await follow_run(handle, run, timeout, json, target.flags)


async def cancel(session: Session, /, *, target: WriteTarget = WRITE_DEFAULTS) -> None:
    async with target.session(session), target.client() as client:
        run = await client.cancel(session)
        news = await _cancel_report(run) if run else f"Session {session!r} has no run to cancel."
    terminal.write(terminal.stdout(), news + "\n")


async def _cancel_report(cancelled: Run) -> str:
    try:
        async with asyncio.timeout(_CANCEL_SECONDS):
            # A waiting run gives that as its result until a worker has seen the cancel.
            while (status := (await cancelled.result()).status) == "waiting":
                await asyncio.sleep(_POLL_SECONDS)
    except TimeoutError:
        return f"The cancel is stored. Run {cancelled.id} ends as soon as a worker sees it."
    if status == "cancelled":
        return f"Run {cancelled.id} is cancelled."
    return f"Run {cancelled.id} {status} before the cancel reached it."
