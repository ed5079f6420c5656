import os
import signal
import subprocess

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.servers import need_program
from tests.support.waiting import WAIT_SECONDS, until

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--disable-dev-shm-usage", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-port=0"),
    # Playwright's connect waits for every open page, and the browser's own start page may never answer.
    "--no-startup-window",
    # Each new window would draw parts of the browser's own frame as web pages, which takes a second.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup",
)
# The page's short waits are five times shorter. "Copied", a hint and a toast stay, for a slow machine.
_HURRY = """{
    const real = setTimeout, fading = [1500, 4000, 8000];
    window.setTimeout = (work, ms) => (fading.includes(ms) ? 0 : real(work, ms <= 3000 ? ms / 5 : ms));
}"""


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """The file in which it names its port. It is a process of its own, since each test has its own loop."""
    folder = tmp_path_factory.mktemp("chromium")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [need_program("chromium"), *_FLAGS, *as_root, f"--user-data-dir={folder}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as process:
        yield folder / "DevToolsActivePort"
        os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
async def page(chromium):
    """A test fails if a script throws, or if the Content-Security-Policy has to step in."""
    port = (await until(lambda: chromium.exists() and chromium.read_text().split()))[0]
    expect.set_options(timeout=WAIT_SECONDS * 1000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp(f"http://127.0.0.1:{port}")
        context = await browser.new_context(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
        page, faults = await context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        await page.add_init_script(_HURRY)
        yield page
        await context.close()
    assert faults == []


@pytest.fixture
async def visit(page, gateway):
    """`await visit("#/pool")` opens the inspector of a gateway that has no token."""
    address = (await gateway(token=None)).base_url

    async def visit(view=""):
        await page.goto(f"{address}/{view}")

    return visit
