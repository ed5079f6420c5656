"""Sleeps, signals and delayed prompts, when a worker or Redis is killed."""

from pathlib import Path

import pytest

from tests.faults.crew import Crew
from tests.support.waiting import logged, until_logged


@pytest.fixture
def crew(tmp_path, server, namespace):
    with Crew(tmp_path, server.url, namespace, app=Path(__file__).with_name("office.py")) as crew:
        yield crew


async def test_a_sleep_an_early_signal_and_a_delayed_prompt_outlive_a_kill(crew, client):
    crew.hold("order")
    [victim] = await crew.start(1, "--lease", 0.5)
    await client.send("office", "order", session="signalled")
    await crew.worker_inside("order")
    await client.signal("signalled", "shipped", "Shipped.")
    await until_logged(client, "signalled", "signal_received")
    await client.send("office", "nap", session="asleep")
    [started] = await until_logged(client, "asleep", "wait_started")
    delayed = await client.send("office", "Later.", session="delayed", at=started.until)

    victim.kill()
    await crew.start(1)

    [answered] = await until_logged(client, "signalled", "run_succeeded")
    assert (answered.text, len(crew.effects("order"))) == ("Shipped.", 1)
    await until_logged(client, "asleep", "run_succeeded")
    [woken] = await logged(client, "asleep", "wait_ended")
    assert (woken.at >= started.until, len(crew.effects("nap"))) == (True, 1)
    assert (await delayed.result(30)).text == "Later."
    assert len(await logged(client, "delayed", "run_started")) == 1
