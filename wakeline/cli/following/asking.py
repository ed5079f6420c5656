"""Asks in the terminal about one call that waits, and posts the decision."""

import asyncio
import json

from cyclopts import CycloptsError

from wakeline.cli.arguments.prompt_options import object_from
from wakeline.cli.following.keyboard import Keyboard
from wakeline.cli.output import parked, terminal
from wakeline.client.client import Client
from wakeline.kernel.admission.checks import invalid, shown
from wakeline.kernel.types.errors import Refused
from wakeline.projections.approvals import Approval


class Undecided(Exception):
    """The input has ended, or a script's line was no decision."""


class Asker:
    def __init__(self, runner: asyncio.Runner, client: Client, keyboard: Keyboard, by: str) -> None:
        self._runner, self._client, self._keyboard, self._by = runner, client, keyboard, by

    def ask(self, approval: Approval) -> None:
        """Raises Undecided and KeyboardInterrupt, and the call then still waits."""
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
        line = self._line("Approve? [y]es, [n]o, [e]dit: ")
        word, _, rest = (part.strip() for part in line.strip().partition(" "))
        match word.lower():
            case "y" | "yes" | "approve" if not rest:
                return self._runner.run(client.approve(*ids, by=self._by))
            case "n" | "no" | "deny":
                if is_typed and not rest:
                    rest = self._keyboard.read("Reason, for the model (optional): ").strip()
                return self._runner.run(client.deny(*ids, reason=rest, by=self._by))
            case "e" | "edit":
                # In ASCII, so that the model's text cannot steer the line editor.
                text = rest or self._keyboard.read("Arguments: ", json.dumps(approval.arguments))
                edited = object_from("The edit", text, '{"cents": 500}')
                return self._runner.run(client.approve(*ids, by=self._by, arguments=edited))
        raise invalid(f"{shown(line)} is no decision. Give y, n [REASON] or e [JSON].")

    def _line(self, prompt: str) -> str:
        while not (line := self._keyboard.read(prompt)).strip():
            pass
        return line
