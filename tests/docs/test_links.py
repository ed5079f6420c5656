import functools
import itertools
import re
from urllib.parse import urlsplit

from tests.docs.pages import PAGES, ROOT, spans, tokens


@functools.cache
def anchors(page):
    """As GitHub makes them."""
    titles = [title for before, title in itertools.pairwise(tokens(page)) if before.type == "heading_open"]
    words = ["".join(span.content for span in title.children) for title in titles]
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in words}


def links(page):
    """Those within the repository, each as a path and an anchor."""
    for span in spans(page):
        if span.type in ("link_open", "image"):
            link = urlsplit(span.attrs.get("href") or span.attrs["src"])
            if not link.scheme:
                here = ROOT / page
                yield (here.parent / link.path if link.path else here).resolve(), link.fragment


def test_every_link_and_anchor_resolves():
    broken = [
        f"{page}: {path}#{anchor}"
        for page in PAGES
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]

    assert broken == []


def test_every_page_can_be_reached_from_the_contents_page():
    contents = (ROOT / "docs/README.md").resolve()
    pages, reached, waiting = set(contents.parent.glob("**/*.md")), set(), {contents}
    while waiting:
        reached |= waiting
        waiting = {path for page in waiting for path, _ in links(page)} & pages - reached

    assert pages - reached == set()
    assert contents in {path for path, _ in links("README.md")}
