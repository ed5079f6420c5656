import pytest

from tests.wakeline.cli.running import cli as cli
from wakeline.cli.arguments.apps import load_app

ADD = "schedules", "add", "digest", "support", "Sum up.", "--cron"


async def test_a_schedule_is_added_listed_paused_fired_and_removed(cli, client):
    assert "no schedule in" in (await cli("schedules")).err
    added = await cli(
        *ADD, "0 9 * * 1-5", "--timezone", "Europe/Oslo", "--catch-up", "2h", "--deadline", "90s"
    )
    assert (await cli(*ADD, "0 9 * * 1-5", "--timezone", "Europe/Oslo", "--version", "v1")) == added
    assert added.out.endswith(" 09:00:00 Europe/Oslo.\n")
    assert (await cli("schedules", "pause", "digest")).out == "Schedule 'digest' is paused.\n"
    [fired] = (await cli("schedules", "fire", "digest", "--json")).rows
    assert await client.run(fired["session"], fired["run"])
    [row] = (await cli("schedules", "--json")).rows
    assert (row["status"], row["next"], row["fired"], row["run"]) == ("paused", None, 1, fired["run"])
    await cli("schedules", "resume", "digest")
    titles, line = (await cli("schedules")).out.splitlines()
    assert line[titles.index("NEXT") :].split()[1:5] == ["09:00:00", "1", "0", "0"]
    assert (await cli("schedules", "remove", "digest")).code == 0
    assert await client.schedules() == []


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((*ADD, "0 25 * * *"), "Bad hour"),
        ((*ADD, "0 9 * * *", "--catch-up", "soon"), "like 90s"),
        *((("schedules", each, "nope"), "no schedule 'nope'") for each in ("pause", "fire", "remove")),
    ],
)
async def test_bad_input_is_explained(cli, client, arguments, reason):
    ran = await cli(*arguments)
    assert ran.code != 0
    assert reason in ran.err


def test_a_named_agent_is_served_without_the_schedules_of_the_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "scheduled_app.py").write_text(
        "from wakeline import Agent, Schedule\nfrom tests.support.models import echo\n"
        "a, b = Agent('a', model=echo()), Agent('b', model=echo())\n"
        "all = [Schedule(name, cron='0 9 * * *', agent=name, text='go') for name in 'abc']\n"
    )
    assert [each.name for each in load_app("scheduled_app.py").schedules] == ["a", "b", "c"]
    assert [each.name for each in load_app("scheduled_app.py:b").schedules] == ["b", "c"]
