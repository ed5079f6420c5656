"""A thread whose session is archived."""

from tests.support.archive import archived
from tests.support.models import echo
from tests.wakeline.kept_results import unmounted
from wakeline import Agent
from wakeline.client import run_stream
from wakeline.gateway.chat.follower import Follower
from wakeline.store.connection.bucket import ArchiveAway


async def test_a_thread_goes_on_and_its_stream_waits_out_an_outage(
    serve, store, page, folder_url, monkeypatch
):
    await serve(Agent("a", model=echo()), archive=folder_url)
    await page.run("one")
    await archived(store, "s")
    outage, faults, follow = unmounted(folder_url), [], Follower._until_end_or_wait

    async def into_an_outage(follower):
        if not faults:
            outage.__enter__()
        try:
            async for item in follow(follower):
                yield item
        except ArchiveAway as fault:
            faults.append(fault)
            outage.__exit__(None, None, None)
            raise

    monkeypatch.setattr(Follower, "_until_end_or_wait", into_an_outage)
    monkeypatch.setattr(run_stream, "POLL_SECONDS", 0.05)

    assert (await page.run("two"))["type"] == "RUN_FINISHED"
    assert len(faults) == 1
    assert page.said == ["user: one", "assistant: one", "user: two", "assistant: two"]
