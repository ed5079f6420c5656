"""A table that is printed a page at a time."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

# An id is never cut, since other commands need it whole. A longer one shifts only its own row.
_WIDEST = 30


class Table:
    def __init__(self, console: Console, *titles: str) -> None:
        self._console = console
        self._titles = [[Text(title, "bold") for title in titles]]
        self._widths = [0] * len(titles)

    def add(self, page: Iterable[list[Text]]) -> None:
        rows, self._titles = [*self._titles, *page], []
        self._widths = [
            max([width, *(cell.cell_len for cell in column if cell.cell_len <= _WIDEST)])
            for width, column in zip(self._widths, zip(*rows, strict=True), strict=True)
        ]
        for row in rows:
            for cell, width in zip(row[:-1], self._widths, strict=False):
                cell.pad_right(max(width - cell.cell_len, 0))
        self._console.print(Text("\n").join(Text("  ").join(row) for row in rows))
