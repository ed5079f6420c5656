"""`wakeline.skip` of the pytest fixture."""

import asyncio
import logging
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.models import calling, echo
from wakeline import (
    Agent,
    Hook,
    RateLimits,
    ResultTimeout,
    Schedule,
    SetupError,
    SyncClient,
    ToolContext,
    tool,
)
from wakeline.client import time_skip
from wakeline.client.sync_client import _blocking
from wakeline.store.shared import agents
from wakeline.testing import FunctionModel, ScriptedModel, call

DAY, HOUR, MINUTE = timedelta(days=1), timedelta(hours=1), timedelta(minutes=1)


@tool(effect="read")
def nap(ctx: ToolContext, days: float):
    return ctx.sleep(days * DAY)


@tool(effect="read")
def listen(ctx: ToolContext):
    return ctx.wait_for("go", timeout=DAY)


@tool(approval=True)
def pay():
    return "Paid."


def sleeper(*days, **settings):
    model = ScriptedModel([*(call("nap", days=each) for each in days), "Awake."])
    return Agent("sleeper", model=model, tools=[nap], **settings)


def events(client, run, kind):
    return [each for each in client.events(run.session) if each.type == kind]


def minutes_to(client, run, kind):
    """From the start of the run to each event of that kind."""
    [start] = events(client, run, "run_started")
    return [round((each.at - start.at) / MINUTE) for each in events(client, run, kind)]


def test_one_skip_ends_a_loop_of_sleeps_each_at_its_time(wakeline):
    client = wakeline([sleeper(1, 1, 1)])
    run = client.send("sleeper", "x")

    wakeline.skip(3 * DAY)

    assert run.result(0).text == "Awake."
    assert minutes_to(client, run, "wait_ended") == [1440, 2880, 4320]


def test_skips_add_up_and_nothing_fires_early(wakeline):
    run = wakeline([sleeper(3)]).send("sleeper", "x")

    for duration, status in ((0, "waiting"), (3 * DAY - MINUTE, "waiting"), (60.0, "succeeded")):
        wakeline.skip(duration)
        assert run.result(0).status == status


def test_a_signal_counts_until_its_wait_times_out(wakeline):
    client = wakeline([Agent("a", model=calling(call("listen")), tools=[listen])])
    heard, unheard = client.send("a", "x"), client.send("a", "x")

    wakeline.skip(23 * HOUR)
    client.signal(heard.session, "go", "now")
    wakeline.skip(HOUR)

    assert "now" in heard.result(0).text
    assert [minutes_to(client, run, "run_succeeded") for run in (heard, unheard)] == [[1380], [1440]]


def test_an_approval_expires(wakeline):
    client = wakeline([Agent("a", model=calling(call("pay")), tools=[pay])])
    run = client.send("a", "x")

    wakeline.skip(8 * DAY)

    assert (client.approvals(), minutes_to(client, run, "run_succeeded")) == ([], [7 * 1440])
    assert run.result(0).text != "Paid."


def test_a_delay_and_a_deadline_count_from_the_skipped_time(wakeline):
    client = wakeline([sleeper(3)])
    wakeline.skip(30 * DAY)
    run = client.send("sleeper", "x", at=DAY, deadline=HOUR)

    wakeline.skip(2 * DAY)

    assert run.result(0).failure.kind == "deadline"
    assert minutes_to(client, run, "run_failed") == [60]
    assert round((events(client, run, "run_started")[0].at - datetime.now(UTC)) / HOUR) == 31 * 24


def test_several_workers_fire_each_tick_once_and_lose_no_lease(wakeline, caplog):
    served = [sleeper(0.5, 0.5), Agent("a", model=echo())]
    hour = (datetime.now(UTC).hour + 12) % 24
    daily = Schedule("daily", cron=f"0 {hour} * * *", agent="a", text="x", session="ticks")
    client, _ = (wakeline(served, schedules=[daily]) for _ in range(2))
    runs = [client.send("sleeper", "x") for _ in range(4)]

    wakeline.skip(3 * DAY)

    starts = [each.at for each in client.events("ticks") if each.type == "run_started"]
    assert [(each.hour, each.minute) for each in starts] == [(hour, 0)] * 3
    assert [minutes_to(client, run, "wait_ended") for run in runs] == [[720, 1440]] * 4
    assert [each.message for each in caplog.records if each.levelno >= logging.WARNING] == []


def test_workers_stay_present_and_streams_and_keys_follow_the_time(wakeline):
    client = wakeline([Agent("a", model=echo())])

    async def ask(client, *command):
        store = await client._store()
        return await (store.link.call(*command) if command else agents.workers(store))

    _blocking(ask)(client, "SET", "short", 1, "EX", 3600)
    wakeline.skip(DAY)
    entry = _blocking(ask)(client, "XADD", "stream", "*", "field", "*")

    assert len(_blocking(ask)(client)) == 1
    assert _blocking(ask)(client, "GET", "short") is None
    assert round((int(entry.partition(b"-")[0]) / 1000 - time.time()) / 3600) == 24


def test_back_offs_are_skipped(wakeline):
    faults = [ConnectionError()] * 2

    def reply(request):
        if faults:
            raise faults.pop()
        return "back"

    client = wakeline([Agent("a", model=FunctionModel(reply))])
    run = client.send("a", "x")

    wakeline.skip(HOUR)

    assert (run.result(0).text, minutes_to(client, run, "run_succeeded")) == ("back", [0])


def test_calls_leave_a_rate_limits_queue(wakeline):
    client = wakeline([Agent("a", model=ScriptedModel("ok", limits=RateLimits(requests_per_minute=1)))])
    runs = [client.send("a", "x") for _ in range(2)]

    wakeline.skip(HOUR)

    assert sorted(minutes_to(client, run, "run_succeeded") for run in runs) in ([[0], [1]], [[0], [2]])


def test_a_parent_goes_on_when_its_child_has_slept(wakeline):
    model = ScriptedModel([call("sleeper", task="x"), call("nap", days=1), "Done."])
    client = wakeline([Agent("boss", model=model, tools=[nap], delegates=[sleeper(2)])])
    run = client.send("boss", "x")

    wakeline.skip(3 * DAY)

    assert (run.result(0).text, minutes_to(client, run, "run_succeeded")) == ("Done.", [4320])


def test_it_waits_for_slow_hooks(wakeline):
    ended = []

    class Slow(Hook):
        async def on_run_end(self, ctx, result):
            await asyncio.sleep(0.05)
            ended.append(result.text)

    wakeline([sleeper(1, hooks=[Slow()])]).send("sleeper", "x")
    wakeline.skip(DAY)

    assert ended == ["Awake."]


def test_other_clocks_stay(wakeline):
    wakeline([sleeper(1)])
    before = time.time(), time.monotonic()

    wakeline.skip(DAY)

    assert max(time.time() - before[0], time.monotonic() - before[1]) < 3600
    with SyncClient("memory://beside-a-skip") as other:
        other.send("a", "x", session="s", at=HOUR)
        assert round((other.delayed("s")[0].at - datetime.now(UTC)) / HOUR) == 1


@pytest.mark.parametrize("blocks_the_loop", [False, True])
def test_a_tool_that_does_not_end_is_an_error(wakeline, monkeypatch, blocks_the_loop):
    started, release = threading.Event(), threading.Event()

    @tool(effect="read")
    async def hang():
        started.set()
        return release.wait(30) if blocks_the_loop else await asyncio.to_thread(release.wait, 30)

    run = wakeline([Agent("a", model=calling(call("hang")), tools=[hang])]).send("a", "x", session="stuck")
    assert started.wait(30)
    with monkeypatch.context() as patch, pytest.raises(ResultTimeout, match=r"still in progress.*'stuck'"):
        patch.setattr(time_skip, "_PATIENCE_SECONDS", 0.1)
        wakeline.skip(DAY)

    release.set()
    wakeline.skip(DAY)
    assert run.result(0).status == "succeeded"


@pytest.mark.parametrize("duration", [-1, -DAY, "3d", None, True, float("nan"), float("inf"), 4000 * DAY])
def test_a_bad_duration_is_refused(wakeline, duration):
    with pytest.raises(SetupError, match="Give seconds or a timedelta"):
        wakeline.skip(duration)


def test_a_real_server_is_refused(wakeline, real_url, namespace):
    wakeline([sleeper(1)], real_url, namespace=namespace)

    with pytest.raises(SetupError, match="Leave `url` out"):
        wakeline.skip(1)
