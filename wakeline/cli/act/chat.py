"""The `chat` command: one prompt a line, all in one session."""

import asyncio
import contextlib
import secrets
import shlex
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from wakeline.cli.act.decisions import By, who
from wakeline.cli.arguments.options import Durability, Namespace, Url
from wakeline.cli.arguments.prompt_options import (
    NO_WISHES,
    AgentName,
    ChosenSession,
    Context,
    Priority,
    RunOptions,
    Tenant,
    context_from,
)
from wakeline.cli.arguments.target import Target, checked_session, flags_for
from wakeline.cli.following.asking import Asker, Undecided
from wakeline.cli.following.attending import exit_code, minding_workers
from wakeline.cli.following.keyboard import Keyboard
from wakeline.cli.output import parked, terminal
from wakeline.cli.output.exit_codes import CANCELLED, FAILED, INTERRUPTED, WAITING
from wakeline.cli.output.run_view import RunView
from wakeline.client.client import Client
from wakeline.client.run import Run
from wakeline.kernel.admission import checks
from wakeline.kernel.log.commands import Cancel
from wakeline.kernel.types.errors import Refused
from wakeline.projections.approvals import Approval, approvals_of
from wakeline.store.sessions import inbox, log
from wakeline.store.store import Store

_CANCEL_SECONDS = 2


def chat(
    agent: AgentName,
    /,
    *,
    session: ChosenSession = None,
    context: Context = None,
    tenant: Tenant = None,
    priority: Priority = None,
    by: By = None,
    wishes: RunOptions = NO_WISHES,
    url: Url = None,
    namespace: Namespace = None,
    durability: Durability = None,
) -> int:
    checks.check_tenant(tenant)
    checks.check_priority(priority)
    given, wished, target = context_from(context), wishes.checked(), Target.to_act_on(url, namespace)
    checks.check_name("agent", agent)
    if by:
        checks.check_name("--by", by)
    session = f"s_{secrets.token_hex(8)}" if session is None else checked_session(session)
    opened, keyboard, flags = contextlib.AsyncExitStack(), Keyboard(), flags_for(url, namespace)
    # The loop runs only during a turn. Between turns the keyboard is read plainly, with line editing.
    with asyncio.Runner() as runner:
        try:
            store = runner.run(opened.enter_async_context(target.look()))
            client = Client(target.url, namespace=target.namespace, durability=durability)
            runner.run(opened.enter_async_context(client))
            keys = store.keys.of(session)
            terminal.say(f"Session {session}" + (", continued" if runner.run(log.head(store, keys)) else ""))
            turns = _Turns(runner, store, session, Asker(runner, client, keyboard, who(by)), flags)
            send = partial(
                client.send, agent, session=session, context=given, tenant=tenant, priority=priority, **wished
            )
            code = _talk(turns, keyboard, send, partial(client.run, session))
            if runner.run(log.head(store, keys)):
                back = f"To come back: wakeline chat {shlex.join([agent, '--session', session])}{flags}"
                terminal.stderr().print(terminal.one_line(back), style="dim")
        finally:
            runner.run(opened.aclose())
    return code


def _talk(
    turns: "_Turns",
    keyboard: Keyboard,
    send: Callable[[str], Awaitable[Run]],
    find: Callable[[str], Awaitable[Run]],
) -> int:
    code = 0
    if keyboard.is_typed:
        terminal.say("Ctrl-C cancels a run. Ctrl-D leaves.")
    try:
        # A new prompt would only queue behind a run that is parked.
        if waiting := turns.waiting():
            turns.ask()
            code = turns.take(partial(find, waiting[0].run), since=waiting[0].call)
        for line in _prompts(keyboard):
            code = turns.take(partial(send, line)) or code
    except (Undecided, KeyboardInterrupt) as leaving:
        turns.say_what_waits()
        return WAITING if isinstance(leaving, Undecided) else INTERRUPTED
    # A person has seen each outcome; a script has only the exit code.
    return 0 if keyboard.is_typed else code


def _prompts(keyboard: Keyboard) -> Iterator[str]:
    while True:
        terminal.write(terminal.stderr(), "\n" if keyboard.is_typed else "")
        try:
            line = keyboard.read("> ")
        except KeyboardInterrupt:
            if not keyboard.is_typed:
                raise
            terminal.say("Ctrl-D leaves.")
        except EOFError:
            return
        else:
            if line.strip():
                yield line


class _Turns:
    def __init__(self, runner: asyncio.Runner, store: Store, session: str, asker: Asker, flags: str) -> None:
        self._runner, self._store, self._asker, self._flags = runner, store, asker, flags
        self._keys = store.keys.of(session)
        self._view: RunView | None = None

    def take(self, start: Callable[[], Awaitable[Run]], since: str | None = None) -> int:
        """Show one run to its end, and ask whenever it parks."""

        async def view() -> RunView:
            if self._view is None:
                answer = terminal.stdout()
                live = terminal.is_terminal(answer)
                self._view = RunView(await start(), terminal.stderr(), answer=answer, live=live, since=since)
            return self._view

        self._view = None
        while (code := self._runner.run(self._follow(view))) == WAITING:
            self.ask()
        return code

    def waiting(self) -> list[Approval]:
        return self._runner.run(approvals_of(self._store, self._keys))

    def ask(self) -> None:
        # Read anew each time, since others may decide too.
        while waiting := self.waiting():
            self._asker.ask(waiting[0])

    def say_what_waits(self) -> None:
        if waiting := self.waiting():
            terminal.say("The run still waits. Come back to it, or decide from anywhere:", "yellow")
        for each in waiting:
            # With several, the commands must say which call they are about.
            if len(waiting) > 1:
                parked.print_call(terminal.stderr(), each)
            parked.print_commands(terminal.stderr(), each, self._flags)

    async def _follow(self, view: Callable[[], Awaitable[RunView]]) -> int:
        """The first Ctrl-C cancels this task, so the work is in others that it only waits for."""
        opening = asyncio.ensure_future(view())

        async def show() -> int:
            shown = await opening
            async with minding_workers(self._store, shown.run.session, shown.run.id, self._flags):
                return exit_code(await shown.show())

        showing = asyncio.create_task(show())
        try:
            try:
                return await asyncio.shield(showing)
            except asyncio.CancelledError:
                return await _cancel(self._store, (await opening).run, showing)
        except Refused as refusal:
            terminal.complain(str(refusal))
            return FAILED
        finally:
            showing.cancel()
            await asyncio.gather(showing, return_exceptions=True)


async def _cancel(store: Store, run: Run, showing: asyncio.Task[int]) -> int:
    # By its id: the session's current run may be someone else's, with this one queued behind it.
    await inbox.signal(store, run.session, Cancel(run.id, "cancel"))
    with contextlib.suppress(TimeoutError):
        # It may have parked just before the cancel.
        if (code := await asyncio.wait_for(showing, _CANCEL_SECONDS)) != WAITING:
            return code
    keys = store.keys.of(run.session)
    head, marks = await log.head(store, keys), await log.run_marks(store, keys, run.id)
    if head and head.run and marks and not marks.start:
        terminal.say("The prompt is queued behind another run, and cannot be taken back.", "yellow")
    else:
        terminal.say("The cancel is stored. The run ends as soon as a worker sees it.", "yellow")
    return CANCELLED
