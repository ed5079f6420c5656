"""The pages that `make docs` writes."""

import re

import pytest

from ops.docs import api, commands
from ops.docs.pages import FOLDER, GENERATED
from tests.compatibility import outside_names, test_outputs
from tests.docs.pages import ROOT
from wakeline.cli import main
from wakeline.cli.commands import make_app


@pytest.mark.parametrize("name", GENERATED)
def test_the_committed_file_is_current(name):
    is_current = (FOLDER / name).read_text() == GENERATED[name]()

    assert is_current, "The source has changed. Run `make docs`."


def test_every_public_name_member_and_argument_is_described():
    assert api.Reference().missing == []


def test_every_argument_of_a_command_is_described():
    found = commands.walk(make_app(), "wakeline")
    helps = {
        (title, one.name): one.parameter.help for title, each in found for one in commands.arguments(each)
    }

    assert len(helps) > 100
    assert [argument for argument, text in helps.items() if not text] == []


def test_the_settings_page_has_exactly_the_variables_that_the_source_reads():
    listed = set(re.findall(r"`(WAKELINE_\w+)` \|", (FOLDER / "settings.md").read_text()))

    assert listed == set(outside_names.settings()["variables"])


@pytest.mark.parametrize(
    "words", ["doctor --help", "branch commit -h", "schedules --help", "schedules fire s -h"]
)
def test_a_commands_help_has_all_of_its_docstring(words, capsys):
    command = make_app().parse_commands(words.split()[:-1])[1][-1]

    assert main(words.split()) == 0
    assert " ".join(command.default_command.__doc__.split()) in " ".join(capsys.readouterr().out.split())


def test_every_field_of_the_json_output_is_in_some_commands_help():
    facts = [fact.partition(" :: ")[2] for fact in test_outputs.recorded() if fact.startswith("json ")]
    fields = {re.match(r"\w+", fact)[0] for fact in facts if re.match(r"\w+\??[:=]", fact)}
    page = (FOLDER / "commands.md").read_text()

    assert len(fields) > 100
    assert {field for field in fields if f"`{field}`" not in page} == set()


def test_the_written_pages_stay_short_enough_to_read():
    written = set(ROOT.glob("docs/**/*.md")) - {FOLDER / name for name in GENERATED}

    assert sum(len(page.read_text().split()) for page in written) <= 43_875
