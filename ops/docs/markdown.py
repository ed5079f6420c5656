"""The pieces of Markdown that the pages share."""

import re
from collections.abc import Iterable, Sequence


def document(title: str, source: str, parts: Iterable[str]) -> str:
    note = f"*`make docs` writes this page from {source}. Make your changes there.*"
    return "\n\n".join(filter(None, (f"# {title}", note, *parts))) + "\n"


def link(heading: str, page: str = "") -> str:
    """A link to a heading, by the anchor that GitHub gives it."""
    anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}]({page}#{anchor})"


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A column whose cells are all empty is left out, and so is a table with no rows."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    columns = [(title, "---", *column) for title, *column in zip(titles, *cells, strict=True) if any(column)]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def code(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)
