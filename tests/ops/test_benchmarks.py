import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from redis.asyncio import Redis

from ops.benchmarks import BenchmarkError, long_runs, long_sessions, notices, provider, report
from ops.benchmarks.contenders import CHAIN_CONTENDERS, CONTENDERS
from ops.benchmarks.speculation import turns
from ops.benchmarks.trial import Figures
from ops.benchmarks.workflows import app, scale
from ops.benchmarks.workload import Chain, Conversations, Workload, check_answer
from tests.support.servers import RedisServer, need_real_server
from tests.support.topologies import Cluster
from wakeline import Client, ToolUse


@pytest.fixture
def own_url():
    """The benchmark takes a whole server for its own."""
    with RedisServer() as server:
        yield server.url


async def test_wakeline_runs_workload_w(own_url):
    workload = Workload()
    scripts = workload.scripts(4)
    async with CONTENDERS["wakeline"].open(own_url, workload) as runner:
        answers = await asyncio.gather(*(runner.run(script.prompt) for script in scripts))
        await runner.settle()
        workload.check_steps(await runner.stored_steps())
    assert answers == [script.answer for script in scripts]

    async with Client(own_url) as client:
        sessions = await client.sessions()
        assert len(sessions) == len(scripts)
        for each in sessions:
            prompt, *rounds, answer = await client.transcript(each.session)
            assert (prompt.role, len(prompt.text.encode())) == ("user", 200)
            assert (answer.role, len(answer.text.encode())) == ("assistant", 500)
            assert [message.role for message in rounds] == ["assistant", "tool"] * 3
            for reply, result in zip(rounds[::2], rounds[1::2], strict=True):
                [call] = reply.blocks
                assert isinstance(call, ToolUse)
                assert len(call.arguments["text"].encode()) == 100
                assert len(result.text.encode()) == 1024
            assert [event.type for event in await client.events(each.session)].count("commit") == 8


async def test_the_bare_loop_stores_each_step_in_a_commit_of_its_own(own_url):
    workload = Workload()
    scripts = workload.scripts(4)
    async with CONTENDERS["bare-loop"].open(own_url, workload) as runner, Redis.from_url(own_url) as redis:
        answers = await asyncio.gather(*(runner.run(script.prompt) for script in scripts))
        workload.check_steps(await runner.stored_steps())
        assert [await redis.xlen(log) for log in await redis.keys("log:*")] == [8] * 4
    assert answers == [script.answer for script in scripts]


async def test_settling_waits_for_the_projector(own_url):
    workload = Workload()
    async with CONTENDERS["wakeline"].open(own_url, workload) as runner, Redis.from_url(own_url) as redis:
        for script in workload.scripts(4):
            await runner.run(script.prompt)
        await runner.settle()
        assert sum([await redis.hlen(key) for key in await redis.keys("*:view:sessions")]) == 4


def test_contenders_get_the_same_scripts_however_they_ask():
    whole, in_parts = Workload().scripts(5), Workload()
    assert in_parts.scripts(2) + in_parts.scripts(3) == whole
    assert len({script.prompt for script in whole}) == 5


def test_another_runs_answer_is_refused():
    one, other = Workload().scripts(2)
    check_answer(one, one.answer)
    with pytest.raises(BenchmarkError):
        check_answer(one, other.answer)


def test_a_step_that_is_unstored_or_repeated_is_refused():
    workload = Workload()
    [script] = workload.scripts(1)
    shown = script.prompt
    while (turn := workload.model([shown])).is_call:
        shown = workload.tool(turn.text)
    workload.check_steps([script.steps])

    for stored in ([], [script.steps[1:]], [script.steps, script.steps]):
        with pytest.raises(BenchmarkError, match="stored"):
            workload.check_steps(stored)
    workload.tool(script.arguments[0])
    with pytest.raises(BenchmarkError, match="8 times, not 7"):
        workload.check_steps([script.steps])


@pytest.mark.parametrize("spoil", [lambda texts: texts[8:], lambda texts: ["another", *texts[1:]]])
def test_a_history_that_is_cut_or_changed_is_refused(spoil):
    workload = Conversations()
    [scripts] = workload.sessions(1, turns=2)
    *history, answer = [text for each in scripts for text in (each.prompt, *each.steps)]
    assert workload.model(history).text == answer
    with pytest.raises(BenchmarkError, match="not its session's 15"):
        workload.model(spoil(history))


def table_of(benchmark, *flags, column=-1):
    """One cell of each row, by the first."""
    need_real_server()
    command = [sys.executable, "-m", f"ops.benchmarks.{benchmark}", *flags]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=60)
    if "Not a folder on a disk" in done.stderr:
        pytest.skip("The temporary folders are in memory.")
    assert done.returncode == 0, done.stderr
    assert "appendfsync always" in done.stdout
    rows = [line[1:-1].split("|") for line in done.stdout.splitlines() if line.startswith("|")]
    return {row[0].strip(): row[column].strip() for row in rows[2:]}


def test_conversations_run_on_two_processes_through_http():
    options = "--contenders wakeline-chat --rounds 1 --sessions 2 --turns 3"
    figures = table_of("conversations", *options.split())
    assert float(figures["The mock provider's, apart"]) > 0
    assert 4 < float(figures["kB stored a turn"]) < 16


def test_the_benchmark_of_parked_runs_runs_alone():
    parked = table_of("parked", "--runs", "70", "--seconds", "0.1")
    assert (parked["Runs parked"], parked["Worker slots held"]) == ("70", "0")


def test_the_benchmark_of_timers_runs_alone():
    timers = table_of("timers", "--pending", "10", "--due", "4", "--rounds", "1", "--seconds", "0.1")
    assert (timers["Timers pending"], {"Sleeps", "Delayed prompts"} <= timers.keys()) == ("10", True)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_the_benchmark_of_viewers_runs_alone():
    viewers = table_of("viewers", "--viewers", "30", "--tokens", "3")
    assert (viewers["Viewers"], viewers["Redis connections"]) == ("30", "2")


async def test_a_long_session_is_measured_with_and_without_the_cache(own_url):
    costs = await long_sessions.measure(own_url, early=2, late=20, repeats=1)
    assert 0 < costs["warm"][1].read_kb * 2 < costs["no cache"][1].read_kb


async def test_a_long_run_is_measured_without_its_warm_up(own_url):
    cost = await long_runs.measure("wakeline", own_url, rounds=60, runs=1)
    text_kb = 60 * 1.124
    assert text_kb < cost.run_kb < 3 * text_kb
    assert 0 < cost.kernel_us < cost.client_us


async def test_wakeline_runs_the_chain_as_a_workflow_of_ten_steps(own_url):
    workload = Chain()
    scripts = workload.scripts(3)
    async with CHAIN_CONTENDERS["wakeline"].open(own_url, workload) as runner:
        answers = await asyncio.gather(*(runner.run(script.prompt) for script in scripts))
        stored = await runner.stored_steps()
    assert answers == [script.answer for script in scripts]
    assert [len(steps) for steps in stored] == [10] * 3
    workload.check_steps(stored)
    with pytest.raises(BenchmarkError, match="stored"):
        workload.check_steps([steps[1:] for steps in stored])


@pytest.mark.parametrize("flow", [app.map_of_tools, app.map_of_children, app.loop], ids=repr)
async def test_a_workflows_step_is_measured_at_two_sizes(own_url, flow):
    short, long = await scale.step_costs(own_url, flow, steps=2)
    assert min(short.cpu_us, long.cpu_us, long.wall_us) > 0


async def test_a_replay_and_more_parents_than_slots_are_measured(own_url):
    assert await scale.replay_seconds(own_url, steps=5) > 0
    assert await scale.parents_seconds(own_url, parents=2 * scale.PARENT_SLOTS) > 0


@pytest.mark.parametrize(("repeats", "ratio"), [(1, "5.00 (1.00-9.00)"), (3, "4.00 (2.00, 8.00, 4.00)")])
def test_ratios_are_to_the_faster_form_and_by_whole_run(repeats, ratio):
    rates = {"wakeline": [1, 2, 6, 7, 8, 9, 3, 4, 5], "dbos-async": [0.5] * 9, "dbos-sync": [1] * 9}
    results = {name: [Figures(1, rate, 1, 1, 1, 1) for rate in each] for name, each in rates.items()}
    [table] = report.ratios(results, repeats=repeats)
    header, _, speed, *_ = (line.split("|")[2].strip() for line in table.splitlines())
    assert (header, speed) == ("dbos-sync", ratio)


@pytest.mark.parametrize(
    ("output", "ran", "error"), [([2, 0], [0, 1], "wrong values"), ([0, 2], [0, 1, 1], "3 ran")]
)
def test_a_workflow_with_wrong_values_or_a_repeated_step_is_refused(output, ran, error):
    app.doubled.update(ran)
    with pytest.raises(BenchmarkError, match=error):
        scale.check(output, range(2))


async def test_a_loop_that_does_not_park_is_refused(own_url, monkeypatch):
    monkeypatch.setattr(app, "SLEEP_SECONDS", 0)
    with pytest.raises(BenchmarkError, match="parked for only 0 of its 1 sleeps"):
        await scale.step_costs(own_url, app.loop, 10)


def test_the_benchmark_of_streams_opens_more_than_a_default_worker_would():
    streams = table_of("streams", "--streams", "70", "--tokens", "2", "--rate", "100")
    assert int(streams["Tokens a second"].replace(",", "")) > 0


def test_the_benchmark_of_capacity_has_a_row_for_each_phase():
    assert len(table_of("capacity", "--runs", "20", "--entries", "20", column=1)) == 4


def test_only_a_user_without_sharded_rights_sends_notices_to_other_masters():
    with Cluster(replicas=0) as cluster:
        counts = [notices.measure(cluster, url, [2, 2, 2]) for url in notices.users(cluster).values()]
    assert [(own != "0", from_bus != "0") for _, own, from_bus, *_ in counts] == [(True, False), (True, True)]


def test_the_benchmark_of_latency_times_every_token():
    assert table_of("latency", "--streams", "2", "--tokens", "3", column=1)["Tokens"] == "6"


@pytest.mark.parametrize("text", ["1.0 2.0 ", "1.0 2.0 2.0 ", "1.0 3.0 2.0 "])
def test_a_token_that_is_lost_doubled_or_out_of_order_is_refused(text):
    provider.check_tokens("1.0 2.0 3.0 ", 3)
    with pytest.raises(BenchmarkError):
        provider.check_tokens(text, 3)


def test_the_benchmark_of_many_sessions_runs_alone():
    costs = table_of("many_sessions", "--few", "103", "--many", "110")
    assert list(costs) == ["Send", "Claim", "A page of 100"]


def test_the_benchmark_of_the_archive_runs_alone():
    found = table_of("archive", "--sessions", "20", "--turns", "2", "--returns", "2", "--results", "1")
    assert {"Archived a second", "The same, archived", "The same, in Redis"} <= found.keys()


def test_the_benchmark_of_the_list_of_runs_runs_alone():
    found = table_of("runs", "--sessions", "20", "--runs", "500")
    assert {"Bytes of Redis for each of 20 runs", "Ms for a page of 500 runs: a rare agent"} <= found.keys()


def test_the_benchmark_of_a_move_runs_alone():
    moved = table_of("moving", "--sessions", "120", "--runs")
    assert moved["Parked, and paid once after the move"].strip() == "12"


def test_the_fairness_benchmark_runs_alone():
    options = "--prompts 100 --call-seconds 0.2 --floods 2 --doors stream"
    [waits] = table_of("fairness", *options.split()).values()
    assert "inf" not in waits


def test_the_benchmark_of_rate_limits_runs_alone():
    figures = table_of("limits", "--runs", "3", "--workers", "1")
    assert (figures["Runs that succeeded"], figures["Requests taken"]) == ("3", "6")


def test_the_speculation_benchmark_runs_alone():
    extra = table_of("speculation", "--rounds", "1", "--call-seconds", "0.05")
    assert list(extra) == list(turns.PICKS)
    assert [share == "+0%" for share in extra.values()] == [True, False, False, False]


async def test_a_turn_that_is_not_routed_as_planned_is_refused(serve, client, monkeypatch):
    monkeypatch.setitem(turns.PICKS, "A typo", "biling")
    await serve(*turns.agents(0))
    with pytest.raises(BenchmarkError, match=r"picked \[\]"):
        await turns.side_by_side(client, "A typo")
