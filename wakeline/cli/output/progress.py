"""A progress bar for commands that walk all sessions."""

from collections.abc import Callable

from rich.console import RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from wakeline.cli.output import terminal


class Progress:
    """A bar on stderr, if that is a terminal. Hide it while stdout is written to.

    `look` gives the sessions done, their total, and words for the end of the line.
    """

    def __init__(self, look: Callable[[], tuple[int, int, str]]) -> None:
        self._look, self._console = look, terminal.stderr()
        self._live: Live | None = None

    def show(self) -> None:
        if terminal.is_terminal(self._console):
            self._live = Live(
                console=self._console, get_renderable=self._line, transient=True, redirect_stdout=False
            )
            self._live.start()

    def hide(self) -> None:
        live, self._live = self._live, None
        if live:
            live.stop()

    def _line(self) -> RenderableType:
        (done, total, more), line = self._look(), Table.grid(padding=(0, 1))
        line.add_row(
            ProgressBar(max(total, 1), done, width=24),
            f"{done:,} of {terminal.counted(total, 'session')}{more}",
        )
        return line
