"""Shows what running tools pass to `ctx.progress`."""

import time

from rich.console import Console
from rich.control import Control
from rich.segment import ControlType
from rich.text import Text

from wakeline.cli.output.render import EXCERPT, json_text
from wakeline.cli.output.terminal import is_terminal, one_line
from wakeline.client.viewer import Progress
from wakeline.kernel.log import events as ev

_PIPE_SECONDS = 10


class ToolProgress:
    """A terminal gets one line, drawn over and over. A pipe gets a line for each call now and then."""

    def __init__(self, console: Console) -> None:
        self._console, self._is_drawn = console, False
        self._tools: dict[str, str] = {}
        self._latest: dict[str, str] = {}
        self._quiet_until: dict[str, float] = {}

    def see(self, event: ev.Event | None) -> None:
        if type(event) is ev.ToolStarted:
            self._tools[event.call] = event.tool
        elif isinstance(event, ev.ToolExecuted | ev.WaitStarted):
            self._latest.pop(event.call, None)

    def show(self, item: Progress) -> None:
        console, value = self._console, item.value if isinstance(item.value, str) else json_text(item.value)
        text = f"… {one_line(self._tools.get(item.call, item.call))}: {one_line(value, EXCERPT)}"
        if is_terminal(console) and not console.is_dumb_terminal:
            self._latest[item.call], self._is_drawn = text, True
            line = Text("  ".join(self._latest.values()), "dim")
            line.truncate(console.width - 1, overflow="ellipsis", pad=True)
            console.print(line, end="\r")
        elif (now := time.monotonic()) >= self._quiet_until.get(item.call, 0):
            self._quiet_until[item.call] = now + _PIPE_SECONDS
            console.print(Text(text, "dim"))

    def erase(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            self._console.control(Control((ControlType.ERASE_IN_LINE, 2)))
