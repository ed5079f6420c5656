"""The lines that `chat` reads: typed by a person, or piped by a script."""

import contextlib
import importlib
import sys
from types import ModuleType

from wakeline.cli.output import terminal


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
        """One line, which a person finds filled with `draft`. Raises EOFError and KeyboardInterrupt."""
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

    def drop_unread(self) -> None:
        """What was typed before a question was shown is no answer to it."""
        if self.is_typed:
            import termios

            with contextlib.suppress(termios.error):
                termios.tcflush(sys.stdin, termios.TCIFLUSH)
