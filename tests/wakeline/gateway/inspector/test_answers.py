"""How answers, results and attachments are shown."""

import asyncio
import base64
import json
import re

import pytest
from playwright.async_api import expect

from tests.support.archive import picture
from tests.support.mock_provider import Gate, HttpError, MockProvider, Raw
from tests.support.models import echo
from tests.support.waiting import outcome
from tests.wakeline.gateway.inspector.page_helpers import button, region, say
from tests.workers.models.test_recordings import WIRE
from wakeline import Agent, File, Limits, tool
from wakeline.testing import FunctionModel, call

CODE = "if a < b:\n\tprint('x')"
ANSWER = f"""## Prices

| Tea | Cents |
|---|--:|
| Sencha | 900 |
| Gyokuro {"wide " * 3}{"w" * 200} | 12000 |

```python
{CODE}
```

שלום עולם, זה Wakeline!

See [your bank](https://example.com/a), ![a chart](/planted),
[this](javascript:throw(1)) and [that](/planted).
<img src="/planted"><script>throw 1</script>
"""
DROP = """(node, [name, size]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(size)], name));
    node.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""
# A hidden tab lets go of its stream. The tokens then come again, and here each piece is drawn by itself.
LOOK_AWAY_AND_BACK = """() => {
    const read = ReadableStreamDefaultReader.prototype.read;
    const lines = [];
    ReadableStreamDefaultReader.prototype.read = async function () {
        if (!lines.length) {
            const chunk = await read.call(this);
            if (chunk.done) return chunk;
            lines.push(...chunk.value.split(/(?<=\\n\\n)/));
        }
        for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
        return { value: lines.shift() };
    };
    document.dispatchEvent(new Event("visibilitychange"));
}"""


async def clipboard(page):
    await page.context.grant_permissions(["clipboard-read"])
    return await page.evaluate("navigator.clipboard.readText()")


async def test_markdown_is_rendered_and_copied_and_fetches_nothing(serve, client, visit, page):
    await serve(Agent("a", model=FunctionModel(lambda _: ANSWER)))
    await outcome(client, "a", "go", session="s")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await page.set_viewport_size({"width": 375, "height": 800})
    await visit("#/session/s")
    answer = page.get_by_role("article", name="Assistant")

    await expect(answer.get_by_role("heading")).to_have_text("Prices")
    await expect(answer.get_by_role("cell", name="900")).to_have_css("text-align", "right")
    await expect(answer.get_by_text("שלום")).to_have_css("direction", "rtl")
    await expect(answer.get_by_text("See ")).to_have_css("direction", "ltr")
    await expect(answer).to_contain_text("your bank (example.com), An image, not loaded · a chart · /planted")
    await expect(answer).to_contain_text('<img src="/planted"><script>throw 1</script>')
    assert await answer.get_by_role("link").evaluate_all("(all) => all.map((a) => [a.href, a.rel])") == [
        ["https://example.com/a", "noopener noreferrer"]
    ]
    assert await page.locator(".chat .scroller").evaluate("(node) => node.scrollWidth <= node.clientWidth")
    await button(answer, "Copy the code").click()
    await expect(button(answer, "Copy the code")).to_have_attribute("data-copied", "Copied")
    assert await clipboard(page) == CODE
    await page.evaluate("Object.defineProperty(navigator, 'clipboard', { configurable: true })")
    await button(answer, "Copy the answer").click()
    await page.evaluate("delete navigator.clipboard")
    assert await clipboard(page) == ANSWER
    assert [url for url in requested if "planted" in url or "example.com" in url] == []


async def test_a_reader_keeps_their_place_while_an_answer_grows_reconnects_and_ends(
    serve, client, visit, page
):
    paragraphs = [f"Paragraph {number}. {'Some **more** words. ' * 6}\n\n" for number in range(110)]
    is_open, goes_on, ends = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def reply(_):
        for part, gate in ((paragraphs[:2], is_open), (paragraphs[2:90], goes_on), (paragraphs[90:], ends)):
            yield "".join(part)
            await gate.wait()

    await serve(Agent("a", model=FunctionModel(reply)))
    await client.send("a", "go", session="s")
    await visit("#/session/s")
    await expect(page.get_by_text("Paragraph 1.")).to_be_visible()
    is_open.set()
    await expect(page.get_by_text("Paragraph 89.")).to_be_in_viewport()
    read = await page.get_by_text("Paragraph 75.").element_handle()
    await read.evaluate(
        """(node) => new Promise((done) => {
            node.closest(".scroller").addEventListener("scroll", done);
            node.scrollIntoView();
        })"""
    )
    place = await read.bounding_box()

    async with page.expect_response("**/feed"):
        await page.evaluate(LOOK_AWAY_AND_BACK)
    goes_on.set()
    await expect(page.get_by_text("Paragraph 109.")).to_be_attached()
    ends.set()

    await expect(region(page, "Chat")).to_contain_text(re.compile("Paragraph 109.*Run 1 succeeded", re.S))
    assert await read.bounding_box() == place


async def test_a_large_json_result_is_folded_and_a_json_answer_is_no_markdown(serve, client, visit, page):
    rows = {
        "orders": [{"id": 2**53 + number, "note": f"note {number}"} for number in range(500)],
        "more": False,
    }

    @tool(effect="read")
    def orders():
        return rows

    def reply(request):
        return json.dumps({"glob": r"*\*.py*"}) if request.messages[-1].role == "tool" else call("orders")

    await serve(Agent("a", model=FunctionModel(reply), tools=[orders]))
    await outcome(client, "a", "go", session="s")
    await visit("#/session/s")
    await page.locator("details.call > summary").click()
    result = page.locator(".result")

    await expect(result).to_contain_text(re.compile('500 items.*"more": false'))
    assert (await result.bounding_box())["height"] < 100
    await result.locator("summary", has_text="500 items").click()
    await button(result, "470 more").click()
    await result.locator("summary", has_text='"note 31"').click()
    await expect(result.locator(".leaf").first).to_have_text(f'"id": {2**53 + 31}')
    await button(page, "Copy the result").click()
    await expect(button(page, "Copy the result")).to_have_attribute("data-copied", "Copied")
    assert json.loads(await clipboard(page)) == rows
    await expect(page.locator(".markdown").last).to_contain_text(r'"glob": "*\\*.py*"')


async def test_images_and_files_are_attached_and_one_that_cannot_be_is_named(serve, client, visit, page):
    await serve(Agent("a", model=echo()))
    await visit()
    picker, chips = page.locator("input[type=file]"), page.locator(".chip")

    too_many = Limits().max_prompt_bytes * 2
    for name, size, why in (("empty.txt", 0, "is empty"), ("big.pdf", too_many, "max_prompt_bytes")):
        await page.locator(".composer").evaluate(DROP, [name, size])
        await expect(page.locator(".toast")).to_contain_text(re.compile(f"{name} was not attached.*{why}"))
    files = {"chart.png": picture().data, "notes": b"Milk", "wrong.txt": b"No"}
    await picker.set_input_files([{"name": name, "mimeType": "", "buffer": files[name]} for name in files])
    await button(page, "Remove wrong.txt").click()
    await expect(chips).to_have_text(["chart.png", "notes"])
    await say(page, "Look.")

    await expect(region(page, "Chat")).to_contain_text(re.compile("A file · notes.*Run 1 succeeded"))
    await expect(page.locator(".picture")).to_have_attribute(
        "src", f"data:image/png;base64,{base64.b64encode(picture().data).decode()}"
    )
    await expect(chips).to_have_count(0)
    [session] = await client.sessions()
    assert (await client.transcript(session.session))[0].blocks[2] == File(b"Milk", "text/plain", "notes")


@pytest.mark.skipif(not WIRE.exists(), reason="The recorded streams are in ../shared, which is absent.")
async def test_a_providers_recorded_stream_and_its_errors(serve, client, visit, page):
    recorded = (WIRE / "anthropic/thinking-signature.sse").read_bytes()
    expected = json.loads((WIRE / "anthropic/thinking-signature.expected.json").read_text())
    cut, gate = recorded.index(b"event: content_block_stop"), Gate()
    overloaded = (
        b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error","message":"Busy"}}\n\n'
    )
    script = [Raw([recorded[:cut], gate, overloaded]), Raw(recorded), HttpError(401, "invalid x-api-key")]
    with MockProvider(script) as provider:
        await serve(Agent("a", model=provider.model("anthropic")))
        await client.send("a", "Name a pelican.", session="s")
        await visit("#/session/s")
        chat, thought = region(page, "Chat"), page.locator(".thinking .text")

        await expect(thought).to_have_text(expected["thinking"], use_inner_text=True)
        gate.open()
        await expect(chat).to_contain_text(re.compile("A model call failed.*Busy.*Run 1 succeeded"))
        await expect(thought).to_have_text([expected["thinking"]])
        await expect(chat.locator(".markdown strong")).to_have_text(
            re.findall(r"\*\*(.+?)\*\*", expected["text"])
        )
        await button(chat, "Regenerate").click()
        await button(page, "Answer again").click()
        await expect(chat).to_contain_text(re.compile("Run 2 failed.*401.*invalid x-api-key"))
