"""The input of `chat`: lines from a person or a script, and the questions about calls that wait."""

import asyncio
import contextlib
import importlib
import json
import os
import sys
from types import ModuleType

from cyclopts import CycloptsError

from wakeline.cli.arguments.prompt_options import object_from
from wakeline.cli.output import parked, terminal
from wakeline.client.client import Client
from wakeline.kernel.admission.checks import invalid, quoted
from wakeline.kernel.types.errors import Refused
from wakeline.kernel.types.steps import APPROVAL
from wakeline.projections.approvals import Approval

_LINE_BYTES = 65536


class Undecided(Exception):
    """The input has ended, or a script's line was no decision."""


class DecisionPrompt:
    def __init__(self, runner: asyncio.Runner, client: Client, keyboard: "Keyboard", by: str) -> None:
        self._runner, self._client, self._keyboard, self._by = runner, client, keyboard, by

    def ask(self, approval: Approval) -> None:
        """Asks for a decision and posts it. After Undecided or KeyboardInterrupt, the call still waits."""
        self._keyboard.drop_unread()
        parked.print_call(terminal.stderr(), approval)
        while True:
            try:
                is_first = (self._approval if approval.kind == "approval" else self._answer)(approval)
                break
            except EOFError:
                raise Undecided from None
            except (Refused, CycloptsError) as refusal:
                terminal.complain(str(refusal))
                # A script's next line was not written for this question.
                if not self._keyboard.is_typed:
                    raise Undecided from None
        if not is_first:
            terminal.say("It was decided meanwhile, and that decision stands.", "yellow")

    def _answer(self, approval: Approval) -> bool:
        text = self._line("Answer: " if approval.kind == "question" else "Result: ")
        return self._runner.run(self._client.answer(approval.session, approval.call, text, by=self._by))

    def _approval(self, approval: Approval) -> bool:
        client, ids, is_typed = self._client, (approval.session, approval.call), self._keyboard.is_typed
        is_call = approval.tool != APPROVAL
        line = self._line(f"Approve? [y]es, [n]o{', [e]dit' * is_call}: ")
        word, _, rest = (part.strip() for part in line.strip().partition(" "))
        match word.lower():
            case "y" | "yes" | "approve" if not rest:
                return self._runner.run(client.approve(*ids, by=self._by))
            case "n" | "no" | "deny":
                if is_typed and is_call and not rest:
                    rest = self._keyboard.read("Reason, for the model (optional): ").strip()
                return self._runner.run(client.deny(*ids, reason=rest, by=self._by))
            case "e" | "edit" if is_call:
                # In ASCII, so that the model's text cannot steer the line editor.
                text = rest or self._keyboard.read("Arguments: ", json.dumps(approval.arguments))
                edited = object_from("The edit", text, '{"cents": 500}')
                return self._runner.run(client.approve(*ids, by=self._by, arguments=edited))
        choices = "y, n [REASON] or e [JSON]" if is_call else "y or n [REASON]"
        raise invalid(f"{quoted(line)} is no decision. Give {choices}.")

    def _line(self, prompt: str) -> str:
        while not (line := self._keyboard.read(prompt)).strip():
            pass
        return line


class Keyboard:
    def __init__(self) -> None:
        self.is_typed = bool(sys.stdin and sys.stdin.isatty())
        self._readline: ModuleType | None = None
        if self.is_typed:
            with contextlib.suppress(ImportError):
                self._readline = importlib.import_module("readline")
            if hasattr(sys.stdin, "reconfigure"):
                sys.stdin.reconfigure(errors="replace")

    def read(self, prompt: str, draft: str = "") -> str:
        """Reads one line. Raises EOFError and KeyboardInterrupt.

        On a terminal, GNU readline prefills it with `draft`. libedit, which some Pythons use, cannot.
        """
        if not self.is_typed:
            if line := sys.stdin.buffer.readline() if sys.stdin else b"":
                return line.decode(errors="replace").rstrip("\r\n")
            raise EOFError
        notes, is_shown, editor = terminal.stderr(), sys.stdout.isatty(), self._readline
        # `input` would write its prompt into a redirected stdout.
        terminal.write(notes, "" if is_shown else prompt)
        if editor:
            editor.set_startup_hook(lambda: editor.insert_text(draft))
        try:
            return input(prompt if is_shown else "")
        except (EOFError, KeyboardInterrupt):
            terminal.write(notes, "\n")
            raise

    async def read_meanwhile(self) -> str:
        """A line from the terminal, while the event loop runs. Ctrl-D gives an empty string."""
        loop, is_ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(sys.stdin, is_ready.set)
        try:
            await is_ready.wait()
        finally:
            loop.remove_reader(sys.stdin)
        return os.read(sys.stdin.fileno(), _LINE_BYTES).decode(errors="replace")

    def drop_unread(self) -> None:
        """Discards what was typed before a question was shown, so that it cannot answer it."""
        if self.is_typed:
            import termios

            with contextlib.suppress(termios.error):
                termios.tcflush(sys.stdin, termios.TCIFLUSH)
