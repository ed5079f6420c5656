import re

import pytest

from tests.support.models import echo
from tests.support.waiting import outcome
from tests.wakeline.cli import running
from wakeline import Agent
from wakeline.admin.doctor.forecast import Sampled, judge

cli = running.cli
DAY, MIB = 86400, 2**20


def a_mib_a_day(days, **retention):
    return [Sampled(MIB / 24, hour * 3600, hour * 3600, **retention) for hour in range(1, days * 24 + 1)]


@pytest.mark.parametrize(
    ("sample", "free", "status", "words"),
    [
        (a_mib_a_day(30), 40 * MIB, "ok", "1.0 MiB is written a day, and memory runs out in about 40 days"),
        (a_mib_a_day(2), 10 * MIB, "warning", "runs out in about 10 days"),
        (a_mib_a_day(2), -1, "warning", "has run out"),
        (a_mib_a_day(2), None, "ok", "1.0 MiB is written a day."),
        (a_mib_a_day(2, retention=30 * DAY), 40 * MIB, "ok", "retention holds them at about 30.0 MiB"),
        (a_mib_a_day(2, retention=30 * DAY), 10 * MIB, "warning", "runs out in about 10 days"),
        (a_mib_a_day(2, retention=2 * DAY), MIB, "ok", "retention holds them at about 2.0 MiB"),
        (a_mib_a_day(2, retention=30 * DAY, gives_way=True), MIB, "ok", "holds them at about 30.0 MiB"),
        ([Sampled(70 * MIB, 70 * DAY, 0)], 20 * MIB, "ok", "runs out in about 20 days"),
        ([Sampled(70 * MIB, 70 * DAY, 8 * DAY)], MIB, "ok", "lasts for over 10 years"),
    ],
)
def test_the_forecast_follows_the_pace_and_the_retention(sample, free, status, words):
    check = judge(sample, free)

    assert (check.status, bool(check.advice)) == (status, status != "ok")
    assert words in check.message


async def test_doctor_measures_the_sessions(cli, serve, client):
    await serve(Agent("a", model=echo(), retention=DAY))
    await outcome(client, "a", "x" * MIB)

    [row] = [row for row in (await cli("doctor", "--json")).rows if row["check"] == "forecast"]

    assert 2 <= float(re.match(r"Sessions take (\S+) MiB", row["message"])[1]) <= 3
    assert "retention holds them" in row["message"]
