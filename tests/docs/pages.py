"""The manual's pages, read as Markdown."""

import functools
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/**/*.md", "examples/*.md", "tests/*.md")
    for path in sorted(ROOT.glob(pattern))
]


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def blocks(page, *languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info in languages]


def spans(page):
    """The parts of its running text: words, code, links and images."""
    return [span for token in tokens(page) for span in token.children or ()]
