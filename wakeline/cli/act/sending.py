"""The commands that start or end a run: `send`, `resume` and `cancel`."""

import asyncio
from functools import partial
from typing import Annotated

from cyclopts import CycloptsError, Parameter

from wakeline.cli.arguments.options import Durability, Json, Namespace, Session, Url
from wakeline.cli.arguments.prompt_options import (
    NO_WISHES,
    AgentName,
    ChosenSession,
    Context,
    Deadline,
    Key,
    Priority,
    RunOptions,
    Tenant,
    Timeout,
    Variants,
    context_from,
    deadline_from,
    text_from,
    variants_from,
)
from wakeline.cli.arguments.target import Target, flags_for, session_keys
from wakeline.cli.following.outcomes import attend
from wakeline.cli.output import terminal
from wakeline.client.client import Client
from wakeline.client.run import Run
from wakeline.kernel.log.commands import OnBusy
from wakeline.store.inspection import reads

_CANCEL_SECONDS = 2
_POLL_SECONDS = 0.02


def send(
    agent: AgentName,
    text: Annotated[str, Parameter(allow_leading_hyphen=True, help="The prompt, or - to read stdin.")],
    /,
    *,
    session: ChosenSession = None,
    key: Key = None,
    context: Context = None,
    on_busy: Annotated[OnBusy, Parameter(help="What to do if the session has a run.")] = "queue",
    variant: Variants = None,
    deadline: Deadline = None,
    tenant: Tenant = None,
    priority: Priority = None,
    timeout: Timeout = None,
    wishes: RunOptions = NO_WISHES,
    json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    durability: Durability = None,
) -> int:
    given, ends = context_from(context), deadline_from(deadline)
    variants = variants_from(variant)
    if variants and on_busy != "queue":
        raise CycloptsError(
            msg=f"Variants wait for their turn, so --variant cannot go with --on-busy {on_busy}."
        )
    if variants and wishes.flags:
        raise CycloptsError(
            msg=f"Each variant has its own settings, so --variant cannot go with {wishes.flags[0]}."
        )
    wished, target = wishes.checked(), Target.to_act_on(url, namespace)
    # Outside the event loop, where Ctrl-C can end a read of the keyboard.
    text = text_from(text)

    async def start() -> int:
        async with (
            target.look() as store,
            Client(target.url, namespace=target.namespace, durability=durability) as client,
        ):
            submit = (
                partial(client.try_variants, variants=variants, budget=wished["budget"])
                if variants
                else partial(client.send, on_busy=on_busy, **wished)
            )
            run = await submit(
                agent,
                text,
                session=session,
                key=key,
                context=given,
                deadline=ends,
                tenant=tenant,
                priority=priority,
            )
            if session is None and not json:
                terminal.say(f"Session {run.session}")
            return await attend(store, run, timeout, json, flags_for(url, namespace))

    return asyncio.run(start())


async def resume(
    session: Session,
    /,
    *,
    agent: Annotated[str | None, Parameter(help="The agent to go on as. Default: the last run's.")] = None,
    key: Key = None,
    context: Context = None,
    deadline: Deadline = None,
    tenant: Tenant = None,
    priority: Priority = None,
    timeout: Timeout = None,
    wishes: RunOptions = NO_WISHES,
    json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    durability: Durability = None,
) -> int:
    given, ends = context_from(context), deadline_from(deadline)
    wished, target = wishes.checked(), Target.to_act_on(url, namespace)
    async with target.look() as store:
        await reads.existing_head(store, session_keys(store, session))
        async with Client(target.url, namespace=target.namespace, durability=durability) as client:
            run = await client.resume(
                session,
                agent=agent,
                key=key,
                context=given,
                deadline=ends,
                tenant=tenant,
                priority=priority,
                **wished,
            )
            return await attend(store, run, timeout, json, flags_for(url, namespace))


async def cancel(
    session: Session, /, *, url: Url = None, namespace: Namespace = None, durability: Durability = None
) -> None:
    target = Target.to_act_on(url, namespace)
    async with target.look() as store:
        await reads.existing_head(store, session_keys(store, session))
        async with Client(target.url, namespace=target.namespace, durability=durability) as client:
            run = await client.cancel(session)
            news = await _fate_of(run) if run else f"Session {session!r} has no run to cancel."
    terminal.write(terminal.stdout(), news + "\n")


async def _fate_of(cancelled: Run) -> str:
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
