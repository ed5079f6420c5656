"""Server-sent events: live, from a cursor, across gateways and through outages."""

import asyncio

import pytest

from tests.support.models import calling, echo, trickling
from tests.support.servers import RedisServer
from tests.support.waiting import until
from tests.wakeline.gateway.http_helpers import ask, error_of, frames, text_in, up_to
from wakeline import Agent, ask_user
from wakeline.gateway.routes import streams
from wakeline.testing import FunctionModel, call

SESSION = "/v1/sessions/s/stream"


@pytest.mark.parametrize("of_run", [True, False])
async def test_a_viewer_goes_on_at_another_gateway_in_the_middle_of_a_reply(serve, gateway, client, of_run):
    seen_first = asyncio.Event()

    async def reply(request):
        yield "one\r\n\ndata: "
        await seen_first.wait()
        yield "two"

    run = await client.send("a", "go", session="s")
    path = f"/v1/sessions/s/runs/{run.id}/stream" if of_run else SESSION
    async with frames(await gateway(), path) as found:
        await serve(Agent("a", model=FunctionModel(reply)))
        before = await up_to(found, "delta")
    seen_first.set()

    async with frames(await gateway(), path, before[-1][0]) as found:
        after = await up_to(found, "run_succeeded")

    assert (text_in(before), text_in(after)) == ("one\r\n\ndata: ", "two")


async def test_a_session_goes_on_from_any_cursor_with_no_gap_and_no_repeat(serve, http, client):
    await serve(Agent("a", model=calling(call("nothing"))), Agent("b", model=trickling("cut")))
    await client.create("s", history=[{"role": "user", "content": "earlier"}])
    async with frames(http, SESSION) as found:
        await client.send("b", "go", session="s")
        whole = await up_to(found, "delta")
        await client.cancel("s")
        await ask(http, "a")
        whole += await up_to(found, "run_succeeded")

    logged = [each.seq for each in await client.events("s") if each.type != "commit"]
    assert [data["seq"] for _, data in whole if "seq" in data] == logged
    for place, (cursor, _) in enumerate(whole[:-1], 1):
        async with frames(http, SESSION, cursor) as found:
            assert await up_to(found, "run_succeeded") == whole[place:]


async def test_a_browser_is_told_not_to_come_back_at_a_wait_or_an_outcome(serve, http, client):
    await serve(Agent("a", model=calling(call("ask_user", question="?")), tools=[ask_user]))
    parked = await ask(http, "a")
    path, cursor = f"/v1/sessions/s/runs/{parked['run']}/stream", None

    for last in ("run_waiting", "run_succeeded"):
        async with frames(http, path, cursor) as found:
            *_, (cursor, data) = [each async for each in found]
        assert (data["type"], (await http.get(path, params={"after": cursor})).status_code) == (last, 204)
        await client.answer("s", parked["waiting_for"][0]["id"], "yes")

    await ask(http, "a", session="other")
    assert error_of(await http.get("/v1/sessions/other/stream", params={"after": cursor}))[0] == 404


async def test_a_quiet_stream_is_kept_alive_and_a_viewer_that_leaves_is_forgotten(http, client, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.01)
    await client.create("s")

    async def has_viewers(count):
        return f"wakeline_http_viewers {count}.0" in (await http.get("/metrics")).text

    async with http.stream("GET", SESSION) as response:
        lines = response.aiter_lines()
        while await anext(lines) != ": keep-alive":
            pass
        assert await has_viewers(1)

    await until(lambda: has_viewers(0))


async def test_a_stream_outlasts_a_restart_of_redis(serve, gateway):
    with RedisServer("--appendonly", "yes") as server:
        http = await gateway(url=server.url)
        await serve(Agent("a", model=echo()), url=server.url)
        await ask(http, "a", "one")
        async with frames(http, SESSION) as found:
            await up_to(found, "run_succeeded")
            server.stop()
            assert (await http.get("/readyz")).status_code == 503
            server.start()

            await ask(http, "a", "two")

            assert text_in(await up_to(found, "run_succeeded")) == "two"


async def test_a_stream_whose_log_is_lost_ends_with_an_error(serve, http, raw, namespace):
    await serve(Agent("a", model=echo()))
    await ask(http, "a")
    async with frames(http, SESSION) as found:
        await up_to(found, "run_succeeded")

        await raw.delete(*await raw.keys(f"{namespace}:*:log:s"))

        [(_, last)] = [each async for each in found]
    assert (last["type"], last["error"]["kind"]) == ("error", "not_found")
