"""A job with checkpoints, on workers that are stopped and killed."""

from pathlib import Path

from tests.faults.crew import Crew
from tests.support.waiting import logged, until

FLAGS = ("--lease", 1, "--drain", 0)


async def test_a_job_goes_on_where_it_was_after_a_deploy_and_a_kill(tmp_path, server, namespace, client, raw):
    with Crew(tmp_path, server.url, namespace, app=Path(__file__).with_name("importer.py")) as crew:
        [first] = await crew.start(1, *FLAGS)
        run = await client.send("importer", "go", session="s")
        await until(lambda: crew.effects("row 2"))
        second = crew.launch(*FLAGS)
        first.terminate()
        await until(lambda: crew.effects("row 5"))
        second.kill()
        crew.launch(*FLAGS)

        assert (await run.result(30)).text == "imported"
        assert [each["tool"] for each in crew.effects()] == [f"row {row}" for row in range(9)]
    assert len(await logged(client, "s", "run_taken_over")) == 1
    assert await raw.keys("*call-checkpoints*") == []
