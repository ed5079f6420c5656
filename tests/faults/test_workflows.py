"""Workflows, when their worker is killed."""

from collections import Counter
from pathlib import Path

import pytest

from tests.faults.crew import Crew
from tests.support.waiting import logged, until, until_logged

CONTRACT = "\n".join(f"Clause {number}: {'fair' if number % 50 else 'unlimited'}" for number in range(1, 201))
RISKS = " ".join(f"Clause {number}: unlimited" for number in (50, 100, 150, 200))


@pytest.fixture
def crew(tmp_path, server, namespace):
    app = Path(__file__).with_name("contracts.py")
    with Crew(tmp_path, server.url, namespace, app=app, variables={"MODEL": ""}) as crew:
        yield crew


async def replace_worker(crew):
    for worker in crew.workers.values():
        worker.kill()
        worker.wait()
    await crew.start(1, "--lease", 0.5)


async def test_the_pipeline_example_survives_a_kill_at_each_stage(crew, client, tmp_path):
    crew.hold("extractor", "rater", "checker", "publish")
    await crew.start(1, "--lease", 0.5)
    run = await client.send("review", CONTRACT, session="s")

    await crew.worker_inside("held extractor")
    await replace_worker(crew)

    await crew.worker_inside("held rater")
    await replace_worker(crew)

    second_round = await crew.worker_inside("held checker")
    assert second_round.pid in [each["pid"] for each in crew.effects("rater")]
    await replace_worker(crew)

    await until_logged(client, "s", "approval_requested")
    await replace_worker(crew)
    [asked] = await client.approvals("s")
    assert asked.arguments["details"] == {"summary": RISKS, "missing": []}
    await client.approve("s", asked.call)

    await crew.worker_inside("publish")
    await replace_worker(crew)

    await until_logged(client, "s", "run_succeeded")
    [report] = (tmp_path / "reports").iterdir()
    assert (await run.result()).text == f"4 of 200 clauses are risky. See {report}."
    assert report.read_text() == RISKS
    children = Counter(each.agent for each in await logged(client, "s", "child_started"))
    assert children == {"extractor": 1, "rater": 200, "writer": 2, "checker": 2}
    assert len(await logged(client, "s", "approval_requested")) == 1
    # Only the model calls that were in flight are made again.
    calls = Counter(each["tool"] for each in crew.effects())
    assert [calls[name] for name in ("extractor", "writer", "checker", "publish")] == [2, 2, 3, 1]
    assert 200 < calls["rater"] <= 210


async def test_steps_in_flight_follow_the_crash_rule(crew, client):
    tools = ("pay", "transfer", "reserve")
    crew.hold(*tools)
    await crew.start(1, "--lease", 0.5)
    run = await client.send("checkout", "go", session="s")
    await until(lambda: all(map(crew.effects, tools)))

    await replace_worker(crew)

    assert (await run.result(30)).output == ["unknown", "31 January, by reconcile", "reserve done"]
    assert [len(crew.effects(tool)) for tool in tools] == [1, 1, 2]
    first, second = crew.effects("reserve")
    assert (first["key"] == second["key"], first["pid"] == second["pid"]) == (True, False)
    assert len(await logged(client, "s", "step_scheduled")) == 3
