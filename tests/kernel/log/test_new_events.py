"""An event is declared once. This test names each place that does not yet do anything with it."""

import re
from pathlib import Path

import pytest

from wakeline.kernel.log.events import STORED, Event
from wakeline.kernel.state.fold import fold_of

ROOT = Path(__file__).parents[3]
CHANGE_NO_STATE = {"run_taken_over"}


def text_of(pattern):
    return "".join(path.read_text() for path in sorted(ROOT.glob(pattern)))


def lacks(kind):
    tag = kind.__struct_config__.tag
    classes = "|".join(each.__name__ for each in kind.__mro__[: kind.__mro__.index(Event)])
    # All that a branch logs about itself is folded, and drawn, in one place.
    is_of_a_branch = "BranchMoved" in classes
    is_folded = fold_of(kind) is not fold_of(Event) or is_of_a_branch or tag in CHANGE_NO_STATE
    places = {
        "a docstring": kind.__doc__,
        "a fold in kernel/state/, or an entry in CHANGE_NO_STATE": is_folded,
        "a line for `wakeline events`, in wakeline/cli/output/": re.search(
            rf"case [^\n]*\.({classes})\(", text_of("wakeline/cli/output/*.py")
        ),
        "a case in projections/timeline_steps.py, or on the inspector's page": re.search(
            rf"\b({classes}|{tag})\b",
            text_of("projections/timeline*.py") + text_of("wakeline/gateway/inspector/**/*.js"),
        ),
        "a row in docs/reference/streams.md": f"`{tag}`" in text_of("docs/reference/streams.md"),
        "docs/reference/events.schema.json: make docs": f'"{tag}"'
        in text_of("docs/reference/events.schema.json"),
        "the snapshot: python -m tests.compatibility.test_surface": f"event {tag} ::"
        in text_of("tests/compatibility/surface.txt"),
        # A released format's sample is never written again, so a later event needs a new format.
        "a sample of its `_format` (raise FORMAT if that is released): write_sample.py": f'"{tag}"'
        in text_of(f"tests/compatibility/samples/format-[1-{kind._format}]/readings.jsonl"),
    }
    return [place for place, is_there in places.items() if not is_there]


@pytest.mark.parametrize("tag", STORED)
def test_an_event_has_all_its_places(tag):
    assert not (missing := lacks(STORED[tag])), f"`{tag}` still lacks:\n- " + "\n- ".join(missing)


def test_a_bare_declaration_lacks_them_all():
    class Bare(Event, tag="bare_event"):
        pass

    assert len(lacks(Bare)) == 8
