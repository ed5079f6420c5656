"""What `wakeline doctor` makes of delayed prompts and sleeping runs."""

import re
from datetime import UTC, datetime

from tests.support.models import calling
from tests.support.waiting import outcome
from tests.wakeline.cli import running
from wakeline import Agent, ToolContext, tool
from wakeline.admin.doctor.forecast import Sampled, judge
from wakeline.store.keys import Keys
from wakeline.testing import call

cli = running.cli
DAY, MIB = 86400, 2**20


async def checks(cli):
    return {row["check"]: row for row in (await cli("doctor", "--json")).rows}


async def test_what_waits_for_its_time_is_no_backlog_and_no_new_growth(cli, serve, client, raw, namespace):
    @tool
    def nap(ctx: ToolContext):
        return ctx.sleep(DAY)

    await serve(Agent("a", model=calling(call("nap")), tools=[nap]))
    await outcome(client, "a", "x")
    await client.send("a", "x" * MIB, session="s", at=DAY)
    # As if it had been sent a month ago.
    await raw.hincrby(Keys(namespace, 16).of("s").head, "posted", -30 * DAY * 1000)

    found = await checks(cli)

    assert ("delayed" in found, "no backlog" in found["workers"]["message"]) == (False, True)
    assert re.match(r"Sessions take 1\.\d MiB.* (B|KiB) is written a day", found["forecast"]["message"])


def test_retention_frees_no_session_before_it_wakes():
    growing = Sampled(7 * MIB, 7 * DAY, 0)
    idle, asleep = [Sampled(100 * MIB, 8 * DAY, 8 * DAY, 9 * DAY, wakes_in) for wakes_in in (0, 30 * DAY)]

    assert [judge([growing, each], 5 * MIB).status for each in (idle, asleep)] == ["ok", "warning"]


async def test_an_overdue_prompt_is_a_warning(cli, client, raw, namespace):
    await client.send("a", "x", session="s", at=datetime(2020, 1, 1, tzinfo=UTC))
    assert "delayed" not in await checks(cli)
    await raw.zincrby(Keys(namespace, 16).of("s").partition.delays, -60_000, "s")

    found = (await checks(cli))["delayed"]

    assert (found["status"], found["message"][:31]) == ("warning", "1 session with a delayed prompt")
