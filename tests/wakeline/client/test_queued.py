"""Cancels that come before their prompt's turn."""

from tests.support.models import echo
from wakeline import Agent


async def test_each_cancel_reaches_the_prompt_before_it_however_late_a_worker_comes(serve, client):
    runs = []
    for number in range(40):
        runs.append(await client.send("a", f"p{number}", session="s"))
        assert (await client.cancel("s")).id == runs[-1].id
    assert (await client.cancel("s")).id == runs[-1].id
    runs.append(await client.send("a", "last", session="s"))

    await serve(Agent("a", model=echo()))

    assert [(await run.result(30)).status for run in runs] == ["cancelled"] * 40 + ["succeeded"]
