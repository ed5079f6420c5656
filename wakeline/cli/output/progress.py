"""A progress bar for commands that walk all sessions or runs."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Self

from rich.console import RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from wakeline.admin.wording import counted
from wakeline.cli.output import terminal


class Progress:
    """A bar on stderr, if that is a terminal.

    `look` returns the number done, their total if that is known, and a suffix for the line.
    """

    def __init__(self, look: Callable[[], tuple[int, int | None, str]], noun: str = "session") -> None:
        self._look, self._noun, self._console = look, noun, terminal.stderr()
        self._live: Live | None = None

    def __enter__(self) -> Self:
        if terminal.is_terminal(self._console):
            self._live = Live(
                console=self._console, get_renderable=self._line, transient=True, redirect_stdout=False
            )
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        live, self._live = self._live, None
        if live:
            live.stop()

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        """For printing in between."""
        self.__exit__()
        yield
        self.__enter__()

    def _line(self) -> RenderableType:
        (done, total, more), line = self._look(), Table.grid(padding=(0, 1))
        if total is None:
            line.add_row(ProgressBar(None, width=24), counted(done, self._noun) + more)
            return line
        total = max(done, total)
        line.add_row(
            ProgressBar(max(total, 1), done, width=24),
            f"{done:,} of {counted(total, self._noun)}{more}",
        )
        return line
