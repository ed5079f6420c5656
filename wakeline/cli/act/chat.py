"""The `chat` command: one prompt a line, all in one session."""

import asyncio
import contextlib
import shlex
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import NoReturn

from wakeline.cli.act.decisions import By, who
from wakeline.cli.arguments import prompt_options as args
from wakeline.cli.arguments.target import WRITE_DEFAULTS, WriteTarget, checked_session
from wakeline.cli.following.chat_input import DecisionPrompt, Keyboard, Undecided
from wakeline.cli.following.stalls import exit_code, reporting_stalls, sleeping_run
from wakeline.cli.output import parked, terminal, tool_waits
from wakeline.cli.output.exit_codes import CANCELLED, FAILED, INTERRUPTED, WAITING
from wakeline.cli.output.run_view import RunView, terminal_view
from wakeline.client.client import new_session_id
from wakeline.client.run import Run
from wakeline.client.session_handle import SessionHandle
from wakeline.kernel.admission import checks
from wakeline.kernel.types.errors import Refused
from wakeline.kernel.types.steps import SLEEP
from wakeline.projections.approvals import Approval
from wakeline.projections.results import Result

_CANCEL_SECONDS = 2


def chat(
    agent: args.AgentName,
    /,
    *,
    session: args.ChosenSession = None,
    context: args.Context = None,
    tenant: args.Tenant = None,
    priority: args.Priority = None,
    by: By = None,
    options: args.RunOptions = args.NO_OPTIONS,
    target: WriteTarget = WRITE_DEFAULTS,
) -> int:
    """Each line is a prompt, and all of them go to one session, which is named at the start and at the end.
    The options apply to each prompt. Ctrl-C cancels the run, and Ctrl-D leaves. A cancelled prompt that is
    queued behind someone else's run ends when its turn comes.

    When calls wait for a person, also from before the chat began, the chat asks about each and then goes on:

    - `y` approves.
    - `n` or `n REASON` denies. After a bare `n`, a terminal asks for the reason.
    - `e JSON` approves with other arguments. After a bare `e` they are the next line, which a terminal fills
      with the call's own. A workflow's `flow.approval` cannot be edited.
    - Any text answers a question or a client tool. A terminal drops what you typed before the question
      appeared.
    - Ctrl-D (exit code 4) and Ctrl-C (130) leave the run waiting, and print the commands that decide it.

    The chat keeps following a run that sleeps or waits for a signal. A line that you type meanwhile ends the
    sleep, or is read after the signal. Ctrl-D leaves the run waiting, with exit code 4.

    With piped input, the exit code is that of the last prompt that did not succeed. The next line that is not
    blank decides a call that waits. The chat exits with 4 if that line is missing or is no decision, and at
    any other wait but a sleep of up to a minute.
    """
    checks.check_tenant(tenant)
    checks.check_priority(priority)
    fields = args.prompt_fields(context, tenant, priority) | options.checked()
    checks.check_name("agent", agent)
    if by:
        checks.check_name("--by", by)
    session = new_session_id() if session is None else checked_session(session)
    opened, keyboard, flags = contextlib.AsyncExitStack(), Keyboard(), target.flags
    # The loop runs only during a turn. Between turns the keyboard is read plainly, with line editing.
    with asyncio.Runner() as runner:
        try:
            reader = runner.run(opened.enter_async_context(target.read()))
            client = runner.run(opened.enter_async_context(target.client()))
            handle = runner.run(reader.session(session, must_exist=False))
            terminal.say(f"Session {session}" + (", continued" if runner.run(handle.exists()) else ""))
            send = partial(client.send, agent, session=session, **fields)
            prompt = DecisionPrompt(runner, client, keyboard, who(by))
            turns = _Turns(runner, handle, prompt, keyboard, partial(send, on_busy="steer"), flags)
            code = _talk(turns, keyboard, send, partial(client.run, session))
            if runner.run(handle.exists()):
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
        elif asleep := turns.sleeping():
            code = turns.take(partial(find, asleep.run), since=asleep.waiting_for[0].call)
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
    def __init__(
        self,
        runner: asyncio.Runner,
        session: SessionHandle,
        prompt: DecisionPrompt,
        keyboard: Keyboard,
        steer: Callable[[str], Awaitable[Run]],
        flags: str,
    ) -> None:
        self._runner, self._session, self._prompt, self._flags = runner, session, prompt, flags
        self._keyboard, self._steer = keyboard, steer
        self._view: RunView | None = None
        self._steering: list[Run] = []

    def take(self, start: Callable[[], Awaitable[Run]], since: str | None = None) -> int:
        """Show one run to its end, and ask whenever it parks."""

        async def view() -> RunView:
            self._view = self._view or terminal_view(await start(), since)
            return self._view

        self._view = None
        while (code := self._runner.run(self._follow(view))) == WAITING:
            self.ask()
        # A line that could not join the run has a run of its own.
        self._steering = [each for each in self._steering if self._view and each.id not in self._view.joined]
        if self._steering:
            run = self._steering.pop(0)
            return self.take(lambda: asyncio.sleep(0, run)) or code
        return code

    def sleeping(self) -> Result | None:
        return self._runner.run(sleeping_run(self._session))

    def waiting(self) -> list[Approval]:
        return self._runner.run(self._session.approvals())

    def ask(self) -> None:
        # Read anew each time, since others may decide too.
        while waiting := self.waiting():
            self._prompt.ask(waiting[0])

    def say_what_waits(self) -> None:
        if waiting := self.waiting():
            terminal.say("The run still waits. Come back to it, or decide from anywhere:", "yellow")
        elif asleep := self.sleeping():
            tool_waits.say_what_next(asleep, self._flags)
        for each in waiting:
            # With several, the commands must say which call they are about.
            if len(waiting) > 1:
                parked.print_call(terminal.stderr(), each)
            parked.print_commands(terminal.stderr(), each, self._flags)

    async def _follow(self, view: Callable[[], Awaitable[RunView]]) -> int:
        """The first Ctrl-C cancels this task, so the work runs in other tasks that it only awaits."""
        opening = asyncio.ensure_future(view())

        async def show() -> int:
            shown = await opening
            async with reporting_stalls(self._session, shown.run.id, self._flags):
                result = await shown.show()
                while result.waiting_for and len(tool_waits.of(result)) == len(result.waiting_for):
                    result = await self._show_past(result, shown)
                return exit_code(result)

        showing = asyncio.create_task(show())
        try:
            try:
                return await asyncio.shield(showing)
            except asyncio.CancelledError:
                return await _cancel(self._session, (await opening).run.id, showing)
        except Refused as refusal:
            terminal.complain(str(refusal))
            return FAILED
        finally:
            showing.cancel()
            await asyncio.gather(showing, return_exceptions=True)

    async def _show_past(self, asleep: Result, view: RunView) -> Result:
        """Follows the run through a sleep, or a wait for a signal. A line that is typed meanwhile steers."""
        tool_waits.say(asleep, self._flags)
        if not self._keyboard.is_typed:
            if not tool_waits.are_short_sleeps(asleep):
                raise Undecided
            return await view.show()
        only_sleeps = all(each.kind == "sleep" for each in asleep.waiting_for)
        effect = "wakes it" if only_sleeps else "is read after the signal"
        if view.steps.open or any(each.tool == SLEEP for each in asleep.waiting_for):
            effect = "is read after the workflow has ended"
        terminal.say(f"A message {effect}. Ctrl-C cancels the run. Ctrl-D leaves it waiting.")
        showing, steering = tasks = asyncio.create_task(view.show()), asyncio.create_task(self._steer_on())
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return (steering if steering.done() else showing).result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _steer_on(self) -> NoReturn:
        while line := await self._keyboard.read_meanwhile():
            try:
                if line.strip():
                    self._steering.append(await self._steer(line.rstrip("\r\n")))
            except Refused as refusal:
                terminal.complain(str(refusal))
        raise Undecided


async def _cancel(session: SessionHandle, run: str, showing: asyncio.Task[int]) -> int:
    await session.cancel(run)
    with contextlib.suppress(TimeoutError):
        # It may have parked just before the cancel.
        if (code := await asyncio.wait_for(showing, _CANCEL_SECONDS)) != WAITING:
            return code
    if await session.is_behind_another(run):
        terminal.say("The prompt is queued behind another run, and ends when its turn comes.", "yellow")
    else:
        terminal.say("The cancel is stored. The run ends as soon as a worker sees it.", "yellow")
    return CANCELLED
