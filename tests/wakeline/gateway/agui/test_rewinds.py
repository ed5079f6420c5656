"""A thread follows its session's rewinds."""

from tests.support.models import echo
from tests.support.waiting import WAIT_SECONDS, logged
from wakeline import Agent


async def test_the_page_loses_the_messages_that_were_left_and_can_get_them_back(serve, client, page):
    await serve(Agent("a", model=echo()))
    for text in ("one", "two"):
        await page.run(text)
    first, second = await logged(client, "s", "run_succeeded")
    await client.rewind("s", at=first.seq)
    await page.run("three")
    assert page.said == ["user: one", "assistant: one", "user: three", "assistant: three"]
    await client.rewind("s", at=second.seq)
    await (await client.retry("s")).result(WAIT_SECONDS)
    await page.run()
    assert page.said == ["user: one", "assistant: one", "user: two", "assistant: two"]
    assert len(await logged(client, "s", "run_started")) == 4
