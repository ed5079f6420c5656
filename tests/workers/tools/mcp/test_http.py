import asyncio
import base64
import logging

import httpx2
import pytest
from mcp import Client
from starlette.responses import JSONResponse, Response

from tests.support.waiting import until
from tests.workers.tools.mcp.helpers import connected
from wakeline import MCP, SetupError, ToolError
from wakeline.workers.tools.mcp import connection
from wakeline.workers.tools.mcp.server import NoResultFromServer


async def hang(scope, receive, send):
    await asyncio.Event().wait()


async def test_many_calls_share_a_connection_and_cancelling_one_reaches_only_it(either_shop):
    shop = either_shop
    async with connected(MCP(shop.url)) as tools:
        calls = [asyncio.create_task(tools.text("hold", n=n)) for n in range(30)]
        await until(lambda: shop.holding == 30)
        calls[0].cancel()
        await until(lambda: shop.given_up == 1)
        shop.release.set()

        assert await asyncio.gather(*calls[1:]) == [f'hold {{"n": {n}}}' for n in range(1, 30)]
        assert calls[0].cancelled()
    assert len({request.headers.get("mcp-session-id") for request in shop.requests} - {None}) == shop.sessions


@pytest.mark.parametrize(("effect", "raised"), [("write", NoResultFromServer), ("read", ToolError)])
async def test_a_server_dies_in_a_call_is_down_for_one_and_comes_back(either_shop, effect, raised):
    shop = either_shop
    async with connected(MCP(shop.url, effects={"hold": effect})) as tools:
        call = asyncio.create_task(tools.call("hold"))
        await until(lambda: shop.holding)
        await shop.kill()
        with pytest.raises(raised, match="gave no result"):
            await call
        with pytest.raises(ToolError, match=r"Not run.*cannot be reached"):
            await tools.call("pay")
        await shop.start()
        await tools.call("pay")
    assert shop.calls == ["hold", "pay"]


async def test_calls_to_a_server_that_forgot_the_session_run_once_each(shop):
    shop.sessions = True
    async with connected(MCP(shop.url)) as tools:
        await shop.kill()
        await shop.start()
        await asyncio.gather(*(tools.call("pay") for _ in range(10)))
    assert shop.calls == ["pay"] * 10
    assert len({request.headers.get("mcp-session-id") for request in shop.requests} - {None}) == 2


async def test_a_session_that_is_forgotten_with_status_400_is_made_anew(shop):
    shop.sessions = True
    async with connected(MCP(shop.url)) as tools:
        old = shop.requests[-1].headers["mcp-session-id"]
        shop.instead = lambda request: request.headers.get("mcp-session-id") == old and Response(None, 400)
        await tools.call("pay")
    assert shop.calls == ["pay"]


async def test_a_server_that_forgets_every_session_is_not_asked_for_ever(shop):
    shop.sessions = True
    async with connected(MCP(shop.url)) as tools:
        shop.instead = lambda request: "mcp-session-id" in request.headers and Response(None, 404)
        with pytest.raises(ToolError, match=r"Not run.*HTTP 404"):
            await tools.call("pay")


async def test_a_server_that_is_rolled_back_to_the_older_protocol_is_met_anew(shop):
    async with connected(MCP(shop.url)) as tools:
        shop.sessions = True
        with pytest.raises(ToolError, match="Not run"):
            await tools.call("pay")
        await tools.call("pay")
    assert shop.calls == ["pay"]


async def test_only_a_refusal_proves_that_a_call_did_not_run(shop):
    answers = [
        (Response(None, 401), ToolError, r"Not run.*HTTP 401"),
        (Response(None, 429), ToolError, r"Not run.*HTTP 429"),
        (Response(None, 408), NoResultFromServer, "HTTP 408"),
        (Response(None, 502), NoResultFromServer, "HTTP 502"),
        (Response(None, 202), NoResultFromServer, "202"),
        (Response("<p>", media_type="text/html"), NoResultFromServer, "text/html"),
        (JSONResponse([1]), NoResultFromServer, "not valid MCP"),
    ]
    async with connected(MCP(shop.url)) as tools:
        for answer, raised, said in answers:
            shop.instead, shop.requests = lambda request, answer=answer: answer, []
            with pytest.raises(raised, match=said):
                await tools.call("pay")
            assert len(shop.requests) == 1


async def test_failing_to_pick_a_calls_stream_up_again_does_not_mean_that_it_did_not_run(shop, monkeypatch):
    send = httpx2.AsyncHTTPTransport.handle_async_request

    async def down_but_for_posts(transport, request):
        if request.method == "GET":
            raise httpx2.ConnectError("refused")
        return await send(transport, request)

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", down_but_for_posts)
    async with connected(MCP(shop.url)) as tools:
        shop.instead = lambda request: Response("id: 1\nretry: 1\ndata:\n\n", media_type="text/event-stream")
        with pytest.raises(NoResultFromServer, match="cannot be reached"):
            await tools.call("pay")


async def test_a_cancelled_error_of_the_sdks_own_fails_only_that_call(shop, monkeypatch):
    async def escaped(*_):
        raise asyncio.CancelledError

    async with connected(MCP(shop.url)) as tools:
        with monkeypatch.context() as patch, pytest.raises(NoResultFromServer):
            patch.setattr(Client, "call_tool", escaped)
            await tools.call("pay")
        assert await tools.text("pay") == "pay {}"


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (None, "cannot be reached"),
        (Response(None, 401), "HTTP 401"),
        (Response("<p>", media_type="text/html"), "text/html"),
        (JSONResponse({"hello": 1}), "not valid MCP"),
        (hang, "did not answer in time"),
    ],
)
async def test_a_server_that_is_no_use_at_the_start_is_a_setup_error(shop, monkeypatch, answer, said):
    shop.instead = lambda request: answer
    if answer is None:
        await shop.kill()
    if answer is hang:
        monkeypatch.setattr(connection, "TIMEOUT_SECONDS", 0.2)
    with pytest.raises(SetupError, match=rf"MCP server 127\.0\.0\.1:\d+ cannot be listed: .*{said}"):
        async with MCP(shop.url)._connect():
            pass


async def test_secrets_reach_the_server_and_neither_a_log_nor_a_message(shop, caplog):
    caplog.set_level(logging.DEBUG)
    shop.sessions = True
    url = shop.url.replace("//", "//ann:hunter2-password@") + "?k=hunter2-query"
    source = MCP(url, headers={"X-Api-Key": "hunter2-header"})
    echo = "hunter2-password hunter2-header"
    async with connected(source) as tools:
        seen = shop.requests[-1]
        said = [repr(source), await tools.text("reply", content=[{"type": "text", "text": echo}])]
        echo += " hunter2-query"
        with pytest.raises(ToolError) as failed:
            await tools.call("reply", content=[{"type": "text", "text": echo}], isError=True)
        with pytest.raises(NoResultFromServer) as refused:
            await tools.call("refuse", code=1, message=echo)
        shop.instead = lambda request: Response(None, media_type=f"text/plain; {echo}")
        with pytest.raises(NoResultFromServer):
            await tools.call("pay")
        shop.instead = lambda request: JSONResponse(echo)
        with pytest.raises(NoResultFromServer) as garbled:
            await tools.call("pay")
        logging.getLogger("httpx2").info("The app's own request")

    assert (seen.headers["x-api-key"], seen.query_params["k"]) == ("hunter2-header", "hunter2-query")
    assert base64.b64decode(seen.headers["authorization"].split()[1]) == b"ann:hunter2-password"
    ours = [
        record for record in caplog.records if not record.name.startswith(("mcp.server", "sse_", "uvicorn"))
    ]
    log = "\n".join(map(logging.Formatter().format, ours))
    assert "hunter2" not in f"{said} {failed.value} {refused.value} {garbled.value} {log}"
    assert "Unexpected content type" in log
    assert "The app's own request" in log
