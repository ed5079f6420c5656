"""Writes to stdout and stderr, and escapes untrusted text so that it cannot control the terminal."""

import json
import re
import sys
from typing import Any

from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

_NARROWEST = 24
# Control characters except tab and newline, line separators, bidi overrides, and lone surrogates.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Error messages may quote a URL that was typed in the wrong place.
_CREDENTIALS = re.compile(r"(?<=://)\S*(?=@)|(?<=[?&]password=)[^\s&\"']+")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        raise BrokenPipeError


def stdout(*, soft_wrap: bool = True) -> Console:
    """A console that reads no markup. With `soft_wrap`, long lines are left to the terminal."""
    _never_fail_to_encode(sys.stdout)
    return _Console(markup=False, emoji=False, highlight=False, soft_wrap=soft_wrap)


def stderr() -> Console:
    return _Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def is_terminal(console: Console) -> bool:
    """Unlike `console.is_terminal`, this is not swayed by FORCE_COLOR."""
    return console.file.isatty()


def sanitized(text: str) -> str:
    """The text, with terminal control characters escaped."""
    return _HARMFUL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def without_credentials(message: str) -> str:
    return _CREDENTIALS.sub("***", message)


def one_line(text: str, most: int | None = None) -> str:
    """Sanitized text on a single line. Past `most` characters it is cut, and says so."""
    kept = sanitized(text[:most]).replace("\n", "\\n").replace("\t", "\\t")
    return kept if most is None or len(text) <= most else f"{kept}… (+{len(text) - most:,})"


def write(console: Console, text: str, style: str = "") -> None:
    """Write a piece of text as it is: no wrapping, no newline, and tabs kept."""
    console.print(Segments([Segment(sanitized(text), console.get_style(style or "none"))]), end="")


def print_line(text: str) -> None:
    write(stdout(), one_line(text) + "\n")


def print_hanging(console: Console, lead: Text, body: Text, rail: str = "") -> None:
    """One line. On a terminal that is too narrow for it, the body wraps under its own start.

    `rail` begins each further line.
    """
    room = console.width - lead.cell_len
    if not is_terminal(console) or room < _NARROWEST or body.cell_len <= room:
        line = lead + body
        line.rstrip()
        console.print(line)
        return
    for part in body.wrap(console, room, overflow="fold"):
        part.rstrip()
        console.print(lead + part)
        lead = Text.assemble((rail.ljust(lead.cell_len), "dim" if rail else ""))


def print_indented(console: Console, text: str, style: str = "", indent: int = 2) -> None:
    # Every line is indented, so no text can pass for a title.
    for line in sanitized(text).split("\n"):
        print_hanging(console, Text(" " * indent), Text(line.expandtabs(4), style))


def say(message: str, style: str = "dim") -> None:
    """Prints a note to stderr, apart from the command's output."""
    _print_sentences(Text(sanitized(message), style))


def complain(message: str) -> None:
    _print_sentences(Text.assemble(("Error: ", "bold red"), sanitized(without_credentials(message))))


def print_json(value: Any) -> None:
    """One line. It is all ASCII, so it is safe on any terminal and in any locale."""
    import msgspec

    sys.stdout.write(json.dumps(msgspec.to_builtins(value), separators=(",", ":")) + "\n")


def _print_sentences(text: Text) -> None:
    console = stderr()
    console.print(text, soft_wrap=not is_terminal(console))


def _never_fail_to_encode(stream: Any) -> None:
    if getattr(stream, "errors", None) in ("strict", "surrogateescape") and hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
