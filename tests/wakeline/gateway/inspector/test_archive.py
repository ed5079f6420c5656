"""A result that is kept whole in the archive."""

from pathlib import Path

from playwright.async_api import expect

from tests.support.archive import archived
from tests.wakeline.gateway.http_helpers import TOKEN
from tests.wakeline.gateway.inspector.page_helpers import region
from tests.wakeline.kept_results import PAGE, SMALL, kept_name, reader, unmounted


async def test_a_kept_result_is_downloaded_with_the_token(serve, client, store, http, page, folder_url):
    await serve(reader, archive=folder_url, limits=SMALL)
    name = await kept_name(client)
    await archived(store, "s")
    await page.goto(f"{http.base_url}/#/session/s")
    await page.get_by_label("Token", exact=True).fill(TOKEN)
    await page.keyboard.press("Enter")
    await page.locator("details.call summary").click()
    link = page.get_by_role("button", name="Download the whole")

    async with page.expect_download() as started:
        await link.click()

    download = await started.value
    assert download.suggested_filename == f"{name}.txt"
    assert Path(await download.path()).read_bytes() == PAGE.encode()
    with unmounted(folder_url):
        await link.click()
        await expect(page.get_by_text("The archive is away").first).to_be_visible()
        await page.reload()
        await expect(region(page, "Chat")).to_contain_text("The archive is away")
    await expect(region(page, "Chat")).to_contain_text("Run 1 succeeded")
    await expect(region(page, "Chat")).not_to_contain_text("The archive is away")
