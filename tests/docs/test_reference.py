"""The pages that `make docs` writes."""

import re

import pytest

from ops.docs import commands
from ops.docs.pages import FOLDER, GENERATED
from tests.compatibility import outside_names
from wakeline.cli.commands import make_app
from wakeline.store.connection import credentials


@pytest.mark.parametrize("name", GENERATED)
def test_the_committed_file_is_current(name):
    is_current = (FOLDER / name).read_text() == GENERATED[name]()

    assert is_current, "The source has changed. Run `make docs`."


def test_every_argument_of_a_command_is_described():
    found = commands.walk(make_app(), "wakeline")
    helps = {
        (title, one.name): one.parameter.help for title, each in found for one in commands.arguments(each)
    }

    assert len(helps) > 100
    assert [argument for argument, text in helps.items() if not text] == []


def test_the_settings_page_has_exactly_the_variables_that_the_source_reads():
    listed = set(re.findall(r"`(WAKELINE_\w+)` \|", (FOLDER / "settings.md").read_text()))

    assert listed == {*outside_names.settings()["variables"], credentials.VARIABLE}
