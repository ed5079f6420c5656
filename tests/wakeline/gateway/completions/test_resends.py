import asyncio
import json

import httpx2
import openai
import pytest

from tests.support.models import HeldEcho, echo
from tests.support.proxy import Proxy
from tests.support.waiting import logged, until
from tests.wakeline.gateway.completions.chats import (
    PATH,
    Conversation,
    Shop,
    both_ways,
    complete,
    say,
    user,
    with_and_without_a_session,
)
from tests.wakeline.gateway.http_helpers import body_of
from wakeline import Agent, Worker
from wakeline.gateway.state import GatewayState

RETRY = {"x-stainless-retry-count": "1"}


async def said(client, session="s"):
    return [each.blocks[0].text for each in await logged(client, session, "user_message")]


def times_out_once(sdk, when):
    """The SDK's first request gets no answer, and its connection is closed once `when()` holds."""
    transport = sdk._client._transport
    handle = transport.handle_async_request

    async def first(request):
        transport.handle_async_request = handle
        sending = asyncio.create_task(handle(request))
        await until(when)
        sending.cancel()
        for response in await asyncio.gather(sending, return_exceptions=True):
            if isinstance(response, httpx2.Response):
                await response.aclose()
        raise httpx2.ReadTimeout("", request=request)

    transport.handle_async_request = first


@pytest.fixture
def states(monkeypatch):
    """The state of each gateway that starts."""
    made, make = [], GatewayState.__init__
    monkeypatch.setattr(
        GatewayState, "__init__", lambda self, *given: make(self, *given) or made.append(self)
    )
    return made


@both_ways
@with_and_without_a_session
@pytest.mark.parametrize("moment", ["started", "payments"])
async def test_a_resend_after_a_time_out_pays_once(serve, sdk, client, session, stream, moment):
    shop = Shop(may_pay := asyncio.Event())
    await serve(shop.agent)
    times_out_once(sdk, lambda: getattr(shop, moment))

    asking = asyncio.create_task(say(sdk, "pay", session, stream=stream))
    await until(lambda: len(sdk.sent) == 2 or moment == "payments")
    may_pay.set()

    assert (await asking, shop.started, len(sdk.sent), len(await client.sessions())) == ("Paid.", 1, 2, 1)


async def test_a_first_copy_that_is_overtaken_sends_no_prompt(real_url, serve, gateway, connect, client):
    shop = Shop()
    await serve(shop.agent, url=real_url)
    body = json.dumps({"model": "a", "messages": [user("pay")]})
    async with Proxy(real_url) as proxy:
        http = await gateway(token=None, url=proxy.url)
        _, writer = await asyncio.open_connection(http.base_url.host, http.base_url.port)
        proxy.before_passing(b"HKEYS", writer.transport.abort)
        head = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.write((head + body).encode())

        async def was_given_up():
            return 'route="chat_completions",status="499"} 1' in (await http.get("/metrics")).text

        await until(writer.is_closing)
        await until(was_given_up)

        assert [(each.runs, each.queued) for each in await client.sessions()] == [(0, 0)]
        assert await say(await connect(http), "pay", headers=RETRY) == "Paid."
        assert (len(await client.sessions()), shop.payments) == (1, 1)


async def test_copies_that_come_at_once_or_while_the_first_is_queued_share_its_run(
    url, namespace, serve, http, client
):
    async with Worker([Agent("a", model=echo())], url, namespace=namespace, drain=0):
        pass
    await client.send("a", "first", session="s")

    async def accepted(text):
        body = {"model": "a", "messages": [user(text)], "stream": True}
        async with http.stream("POST", PATH, json=body, headers={"Wakeline-Session": "s"}) as response:
            return response.headers["x-request-id"]

    runs = await asyncio.gather(*(accepted("hold") for _ in range(4)))
    other = await accepted("other")
    model = HeldEcho()
    await serve(Agent("a", model=model))
    await until(lambda: said(client))

    assert len({*runs}) == 1 and other != runs[0]
    await accepted("other")
    model.release.set()
    await (await client.run("s", other)).result()
    assert await said(client) == ["first", "hold", "other"]


async def test_a_user_may_say_yes_twice(serve, sdk, http, client):
    await serve(Agent("a", model=echo()))
    chat = Conversation(sdk, "s")

    await chat.send("yes")
    await chat.resend()
    await chat.send("yes")
    assert (await complete(sdk, chat.messages[:-1], "s")).id == chat.last.id
    assert await said(client) == ["yes"] * 2

    # These send only the new message.
    for text in ("yes", "yes", "no", "yes"):
        await say(sdk, text, "t")
    await say(sdk, "no", "t", headers=RETRY)
    assert await said(client, "t") == ["yes", "yes", "no", "yes"]
    for text in ("yes", "yes", "no", "yes"):
        body_of(
            await http.post(
                PATH, json={"model": "a", "messages": [user(text)]}, headers={"Wakeline-Session": "u"}
            )
        )
    assert await said(client, "u") == ["yes", "no", "yes"]

    await client.delete("t")
    assert (await say(sdk, "yes", "t"), await said(client, "t")) == ("yes", ["yes"])


@with_and_without_a_session
async def test_a_key_decides_what_is_a_resend(serve, sdk, session):
    shop = Shop()
    await serve(shop.agent)

    def keyed(text, key):
        return say(sdk, text, session, headers={"Idempotency-Key": key})

    answers = [await keyed(*each) for each in (("pay", "1"), ("pay", "2"), ("hi", "3"), ("pay", "1"))]

    assert (answers, shop.payments) == (["Paid.", "Paid.", "hi", "Paid."], 2)
    with pytest.raises(openai.ConflictError, match="another message"):
        await keyed("pay more", "1")
    assert len(sdk.sent) == 5


async def test_a_first_try_that_repeats_the_last_request_repeats_no_effect(serve, sdk):
    shop = Shop()
    await serve(shop.agent)

    assert [await say(sdk, "pay", "s") for _ in range(2)] == ["Paid."] * 2
    assert shop.payments == 1


@with_and_without_a_session
async def test_a_retry_does_not_join_a_request_of_long_ago(serve, sdk, monkeypatch, session):
    shop = Shop()
    await serve(shop.agent)
    for text in ("pay", "hi"):
        await say(sdk, text, session)
    monkeypatch.setattr("wakeline.gateway.completions.unnamed.RESEND_SECONDS", -60)

    await say(sdk, "pay", session, headers=RETRY)

    assert shop.payments == 2


@both_ways
async def test_a_drain_ends_the_request_and_another_gateway_has_the_rest(
    states, monkeypatch, serve, gateway, connect, stream
):
    monkeypatch.setattr("wakeline.gateway.completions.route._SHARE_OF_DRAIN", 0.05)
    shop = Shop(may_pay := asyncio.Event())
    await serve(shop.agent)
    first, second = [await connect(await gateway()) for _ in range(2)]
    asking = asyncio.create_task(say(first, "pay", "s", stream=stream))
    await until(lambda: shop.started)

    states[0].drain()

    with pytest.raises(openai.APIError, match="The run goes on"):
        await asking
    assert len(first.sent) == 1
    with pytest.raises(openai.InternalServerError, match="has stored nothing") as refused:
        await say(first.with_options(max_retries=0), "hi", "t")
    assert "x-should-retry" not in refused.value.response.headers
    may_pay.set()
    assert (await say(second, "pay", "s", stream=stream), shop.started) == ("Paid.", 1)


@with_and_without_a_session
async def test_an_outage_is_retried_before_the_prompt_is_known_to_be_stored_and_waited_out_after(
    real_url, monkeypatch, serve, gateway, connect, session
):
    monkeypatch.setattr("wakeline.gateway.state._PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr("wakeline.client.run_stream.POLL_SECONDS", 0.05)
    shop = Shop(may_pay := asyncio.Event())
    await serve(shop.agent, url=real_url)
    async with Proxy(real_url) as proxy:
        sdk = await connect(await gateway(url=proxy.url), max_retries=400)

        def lose_the_reply():
            asyncio.get_running_loop().call_soon(proxy.go_down)

        proxy.before_passing(b'"key":"openai:', lose_the_reply)
        asking = asyncio.create_task(say(sdk, "pay", session))
        await until(lambda: len(sdk.sent) > 1)
        proxy.is_down = False
        may_pay.set()
        assert (await asking, shop.started) == ("Paid.", 1)

        may_pay.clear()
        chunks = await sdk.chat.completions.create(model="a", messages=[user("pay more")], stream=True)
        proxy.go_down()
        may_pay.set()
        await until(lambda: shop.payments == 2)
        with pytest.raises(openai.InternalServerError, match="Redis is away"):
            await sdk.with_options(max_retries=0).models.list()
        proxy.is_down = False
        assert "".join([each.choices[0].delta.content or "" async for each in chunks]) == "Paid."
