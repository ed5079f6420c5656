"""The public surface against its snapshot. Run as a module, it adds what is new to the snapshot."""

import sys
from pathlib import Path

import pytest

from tests.compatibility import outside_names
from tests.compatibility.python_names import EXPORTS, Names

SNAPSHOT = Path(__file__).with_name("surface.txt")
_WIDTH = 130
_BROKEN = """These are public, and are gone or changed. Users' programs depend on them, and every later
release promises to keep them working (docs/reference/compatibility.md). Keep the old beside the new.
If a type only takes more than it did, nothing breaks: edit that entry of surface.txt by hand."""
_ADDED = """These are new, and public for good once released. Hide what need not be, then record the rest:
.venv/bin/python -m tests.compatibility.test_surface"""


def surface():
    sections = {
        "python": Names().facts,
        "command": outside_names.commands(),
        "setting": outside_names.settings(),
        "http": outside_names.routes(),
        "stream": outside_names.streams(),
        "event": outside_names.events(),
        "metric": outside_names.metrics(),
    }
    return {f"{title} {owner}": part[owner] for title, part in sections.items() for owner in sorted(part)}


def written(owners):
    lines = []
    for owner, facts in owners.items():
        lines.append(f"{owner} ::")
        for fact in facts:
            if len(lines[-1]) + len(fact) > _WIDTH:
                lines.append("   ")
            lines[-1] += f" {fact};"
    return "\n".join(lines) + "\n"


def facts_in(text):
    found = set()
    for line in text.replace("\n   ", "").splitlines():
        owner, _, facts = line.partition(" ::")
        found |= {f"{owner} ::{fact}" for fact in facts.split(";")}
    return found


def complaint(reason, facts):
    return "\n  ".join([reason, *sorted(facts)])


@pytest.fixture(scope="module")
def today():
    return facts_in(written(surface()))


def test_nothing_public_is_gone_or_changed(today):
    if gone := facts_in(SNAPSHOT.read_text()) - today:
        pytest.fail(complaint(_BROKEN, gone), pytrace=False)


def test_all_that_is_public_is_recorded(today):
    if new := today - facts_in(SNAPSHOT.read_text()):
        pytest.fail(complaint(_ADDED, new), pytrace=False)


def test_the_types_that_public_calls_take_and_return_can_be_imported():
    own = {each for each in Names().mentioned if each.__module__.startswith("wakeline")}

    # These only stand for their exported subclasses, or for Pydantic AI's models.
    assert {each.__name__ for each in own - {*EXPORTS.values()}} == {"Backend", "LibraryModel", "ToolSource"}


if __name__ == "__main__":
    text = written(surface())
    if gone := facts_in(SNAPSHOT.read_text()) - facts_in(text):
        sys.exit(complaint(_BROKEN, gone))
    SNAPSHOT.write_text(text)
