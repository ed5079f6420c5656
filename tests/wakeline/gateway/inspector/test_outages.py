"""The page behind nginx, and while Redis or the gateway hangs, goes away or fails over."""

import asyncio
import contextlib
import re

from playwright.async_api import expect

from tests.support.nginx import documented_location, nginx
from tests.support.proxy import Proxy
from tests.support.servers import free_port
from tests.support.topologies import Sentinel
from tests.support.waiting import logged
from tests.wakeline.gateway.http_helpers import TOKEN
from tests.wakeline.gateway.inspector.page_helpers import region, say
from wakeline import Agent, Client, Worker
from wakeline.gateway.server import Server
from wakeline.gateway.settings import Settings
from wakeline.gateway.state import GatewayState
from wakeline.testing import FunctionModel


def in_two_parts(goes_on):
    async def reply(request):
        yield "Begun, "
        await goes_on.wait()
        yield f"and ended for {request.messages[-1].text}."

    return Agent("a", model=FunctionModel(reply))


def banner(page, text=r"Trying again"):
    return page.get_by_role("status").filter(has_text=re.compile(text))


async def test_behind_nginx_tokens_stream_and_a_502_takes_no_token(
    tmp_path, url, namespace, serve, client, page
):
    goes_on, settings = asyncio.Event(), Settings("127.0.0.1", free_port(), (), 0, TOKEN)
    await serve(in_two_parts(goes_on))
    await client.send("a", "Ann", session="ann/1")
    # The rewrite takes the path as it was written, so that the id keeps its %2F.
    under_a_prefix = f"""location /agents/ {{
        if ($request_uri ~ ^/agents(/.*)) {{ proxy_pass http://127.0.0.1:{settings.port}$1; }}
        proxy_http_version 1.1;
    }}"""
    field, chat = page.get_by_label("Token", exact=True), region(page, "Chat")

    def gateway():
        return Server(GatewayState(settings, url, namespace)).serving()

    async with nginx(tmp_path, documented_location(settings.port)) as plain:
        async with gateway():
            await page.goto(f"{plain}/#/session/ann%2F1")
            await field.fill("anything")
        await field.press("Enter")
        await expect(page.get_by_role("dialog")).to_contain_text("could not be checked")
        async with gateway():
            await field.fill(TOKEN)
            await field.press("Enter")
            await expect(chat).to_contain_text("Begun,")

    async with nginx(tmp_path, under_a_prefix) as prefixed:
        async with gateway():
            await page.goto(f"{prefixed}/agents/#/session/ann%2F1")
            await field.fill(TOKEN)
            await field.press("Enter")
            await expect(chat).to_contain_text("Begun,")
        await expect(banner(page, "The gateway does not answer")).to_be_visible()
        goes_on.set()
        async with gateway():
            await expect(chat.get_by_text("Begun, and ended for Ann.")).to_have_count(1)
            await expect(banner(page)).to_have_count(0)
            await page.get_by_role("link", name="Runs").click()
            await expect(region(page, "Matching runs")).to_contain_text("succeeded")


async def test_a_hang_is_said_while_a_stream_is_open_and_a_slow_search_is_none(
    real_url, gateway, serve, client, page
):
    await serve(in_two_parts(asyncio.Event()))
    await client.send("a", "Ann", session="s")
    async with Proxy(real_url) as to_redis:
        http = await gateway(token=None, url=to_redis.url)
        await page.route("**/inspector/data/latest*", lambda route: None)
        await page.goto(f"{http.base_url}/#/session/s")
        await expect(region(page, "Chat")).to_contain_text("Begun,")

        with to_redis.holding_replies():
            await expect(banner(page, "Redis is away")).to_be_visible()
        # The list of sessions is still being read.
        await expect(banner(page)).to_have_count(0)

        # From now on, only a time limit that leaves a second to spare ever passes.
        await page.evaluate("""() => {
            const real = AbortSignal.timeout.bind(AbortSignal);
            AbortSignal.timeout = (ms) => real(ms <= 4000 ? 100 : 1e9);
        }""")
        await page.route("**/*", lambda route: None)
        await expect(banner(page, "The gateway does not answer")).to_be_visible()
        await page.unroute_all(behavior="ignoreErrors")


async def test_an_open_chat_goes_on_through_a_failover_of_redis(namespace, gateway, page):
    goes_on, chat = asyncio.Event(), region(page, "Chat")
    async with contextlib.AsyncExitStack() as stack:
        group = await asyncio.to_thread(stack.enter_context, Sentinel(replicas=1))
        options = {"namespace": namespace, "durability": "replicated"}
        client = await stack.enter_async_context(Client(group.url, **options))
        await stack.enter_async_context(Worker([in_two_parts(goes_on)], group.url, drain=0, **options))
        await client.send("a", "Ann", session="s")
        await page.goto(f"{(await gateway(token=None, url=group.url)).base_url}/#/session/s")
        await expect(chat).to_contain_text("Begun,")

        await asyncio.to_thread(group.fail_over)
        goes_on.set()

        await expect(chat.get_by_text("Begun, and ended for Ann.")).to_have_count(1)
        await say(page, "Bob")
        await expect(chat.get_by_text("Begun, and ended for Bob.")).to_have_count(1)
        await expect(banner(page)).to_have_count(0)
        assert len(await logged(client, "s", "user_message")) == 2
