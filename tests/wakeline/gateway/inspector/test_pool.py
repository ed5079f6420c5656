"""The Pool page."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from playwright.async_api import expect

from tests.support.archive import archived
from tests.support.receiver import Receiver
from tests.support.waiting import entries, outcome, until
from tests.wakeline.gateway.inspector.page_helpers import button, fits_a_phone, region
from wakeline import Agent
from wakeline.admin.rollouts import roll_out
from wakeline.testing import FunctionModel
from wakeline.workers.background import webhooks


def reply(request):
    if request.instructions == "New.":
        raise ValueError("A bad deploy.")
    return "Done."


async def test_the_pool_compares_versions_and_shows_memory_the_archive_and_webhooks(
    serve, client, store, raw, namespace, folder_url, visit, page, monkeypatch
):
    monkeypatch.setattr(webhooks, "_GIVE_UP_SECONDS", 0)
    async with Receiver() as receiver:
        receiver.answer = 500
        await serve(
            Agent("a", model=FunctionModel(reply)), archive=folder_url, webhooks=[receiver.webhook("crm")]
        )
        await outcome(client, "a", "go", session="old", reply_to="crm")
        await entries(raw, f"{namespace}:dead", 1)
        await serve(Agent("a", model=FunctionModel(reply), instructions="New."))
        await outcome(client, "a", "go", session="new")
        new, old = [each.version for each in await client.runs()]
        await roll_out(client._connection, "a", new, 0.25)
        await archived(store, "old", "new")
        await visit("#/pool")

        cards = [page.get_by_role("article", name=f"Version {each}") for each in (old, new)]
        await expect(cards[0]).to_contain_text(re.compile(r"75% of sessions.*Failed0.*Median time\d"))
        await expect(cards[1]).to_contain_text(re.compile(r"25% of sessions, as set.*Failed1 \(100%\)"))
        assert len({(await each.bounding_box())["y"] for each in cards}) == 1
        await expect(region(page, "Memory")).to_contain_text(re.compile(r"Used[\d.]+ MiB.*written a day"))
        await expect(region(page, "Archive")).to_contain_text(re.compile("^Archiveup.*in the archive2"))
        await expect(region(page, "Failing webhooks")).to_contain_text(re.compile("crm.*HTTP 500"))
        await fits_a_phone(page)

        receiver.answer, folder = 204, Path(urlsplit(folder_url).path)
        folder.rename(folder.with_name("unmounted"))
        await button(page, "Resend all of crm").click()
        await expect(region(page, "Archive")).to_contain_text(re.compile("^Archiveaway.*it lacks"))
        await cards[1].get_by_role("link", name="1 (100%)").first.click()
        await expect(region(page, "Matching runs").get_by_role("link")).to_have_text(["new"])
        await until(lambda: len(receiver.posts) == 2)
