"""A turn costs the gateway the same reads of Redis, however long the conversation is."""

from tests.support.models import calling
from tests.support.proxy import Proxy
from tests.support.waiting import WAIT_SECONDS
from tests.wakeline.gateway.agui.pages import Page
from tests.wakeline.gateway.ai_sdk import pages as ai_sdk
from tests.wakeline.gateway.http_helpers import body_of
from wakeline import Agent, Image, Text, tool
from wakeline.testing import call


class CountingProxy(Proxy):
    passed = b""

    async def _read(self, reader):
        data = await super()._read(reader)
        self.passed += data
        return data


@tool(effect="read")
async def look():
    return [Text("a picture " * 10), Image(b"out", "image/png")]


async def test_the_next_turn_reads_no_more_of_a_long_chat(serve, client, gateway, real_url, node):
    await serve(Agent("a", model=calling(call("look")), tools=[look]))
    async with CountingProxy(real_url) as proxy:
        first, second = await gateway(url=proxy.url), await gateway(url=proxy.url)

        async def cost(turn, first_run):
            """The least of three, since a wait for the worker adds polls."""
            counts = []
            for _ in range(3):
                proxy.passed = b""
                await turn()
                counts.append(len(proxy.passed))
                assert first_run.id.encode() not in proxy.passed
            return min(counts)

        async def costs(session, turns):
            runs = [await client.send("a", f"turn {number}", session=session) for number in range(turns)]
            await runs[-1].result(WAIT_SECONDS)
            page = Page(node, first, thread=session)
            await page.run()
            page.http = second

            async def ag_ui_turn():
                await page.run("next")
                assert "MESSAGES_SNAPSHOT" not in page.kinds

            async def ai_sdk_turn():
                messages.append(ai_sdk.user("next", str(len(messages))))
                response = await second.post(ai_sdk.PATH, json={"id": session, "messages": messages})
                assert '"finishReason":"stop"' in response.text

            found = await cost(ag_ui_turn, runs[0])
            messages = body_of(await first.get(f"{ai_sdk.PATH}/{session}/messages"))
            return page, found, await cost(ai_sdk_turn, runs[0])

        _, *short = await costs("short", 6)
        page, *long = await costs("long", 100)

        assert long[0] < 3 * short[0] and long[1] < 3 * short[1], (short, long)
        # The log still wins, however far back the client's list differs.
        await page.run()
        forger = Page(node, second, thread="long")
        await forger.run(page.messages[0] | {"content": "forged"}, *page.messages[1:])
        assert forger.messages == page.messages
