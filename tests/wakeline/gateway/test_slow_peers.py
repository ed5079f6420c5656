"""Peers that send no whole request or read no answer, and the memory that requests may hold."""

import asyncio
import contextlib
import json
import socket

import httpx
import pytest
from prometheus_client import CollectorRegistry

from tests.support.models import echo
from tests.support.waiting import until
from tests.wakeline.gateway.http_helpers import TOKEN, body_of, error_of, frames, up_to
from wakeline import Agent
from wakeline.cli.serving import metrics_server
from wakeline.cli.serving.health import Health
from wakeline.gateway import connections, memory, settings
from wakeline.gateway.errors import Overloaded
from wakeline.gateway.memory import MemoryPool

HEADERS = f"Host: x\r\nAuthorization: Bearer {TOKEN}\r\n"
THREAD = json.dumps({"threadId": "s", "runId": "r", "messages": []})


@pytest.fixture
def connect():
    """`connect(port, text)` sends that, and reads nothing."""
    with contextlib.ExitStack() as stack:

        def opened(port, text=""):
            peer = stack.enter_context(socket.socket())
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            peer.connect(("127.0.0.1", port))
            peer.sendall(text.encode())
            peer.setblocking(False)
            return peer

        yield opened


def is_closed(peer):
    """It finds out by trickling, since a read would relieve a stalled answer."""
    try:
        peer.send(b"x")
    except ConnectionError:
        return True
    return False


@pytest.fixture
def quick_ticks(monkeypatch):
    monkeypatch.setattr(connections, "TICK_SECONDS", 0.02)


async def test_connections_with_no_whole_request_are_closed_and_a_quiet_stream_is_not(
    quick_ticks, serve, http, client, connect
):
    await serve(Agent("a", model=echo()))
    await client.create("s")
    post = "POST /v1/prompts HTTP/1.1\r\nContent-Length: 9999999\r\n"
    starts = ("GET /healthz HTTP/1.1\r\nHost: ", f"{post}{HEADERS}\r\n{{", f"{post}Host: x\r\n\r\n{{")
    starts += (f"GET /healthz HTTP/1.1\r\n{HEADERS}\r\nGET /",)

    async with frames(http, "/v1/sessions/s/stream") as found:
        silent, peers = connect(http.base_url.port), [connect(http.base_url.port, each) for each in starts]
        await until(lambda: sum(map(is_closed, peers)) == len(peers))
        await until(lambda: is_closed(silent))

        await client.send("a", "go", session="s")
        await up_to(found, "run_succeeded")


async def test_a_new_connection_displaces_an_unused_one(gateway, client, connect, monkeypatch):
    monkeypatch.setattr(connections, "most_connections", lambda: 4)
    monkeypatch.setattr(connections, "TICK_SECONDS", 3600)
    http = await gateway()
    await client.create("s")

    async with frames(http, "/v1/sessions/s/stream"):
        peers = [connect(http.base_url.port) for _ in range(10)]

        assert "wakeline_http_viewers 1.0" in (await http.get("/metrics")).text
        await until(lambda: sum(map(is_closed, peers)) >= 7)


@pytest.mark.parametrize(
    "request_text",
    [
        *(
            f"GET /v1/sessions/s/{each} HTTP/1.1\r\n{HEADERS}\r\n"
            for each in ("stream", "events", "transcript")
        ),
        f"POST /v1/agents/a/ag-ui HTTP/1.1\r\n{HEADERS}Content-Length: {len(THREAD)}\r\n\r\n{THREAD}",
    ],
    ids=["stream", "events", "transcript", "ag-ui"],
)
async def test_readers_that_stall_are_dropped_and_hold_little_meanwhile(
    quick_ticks, serve, gateway, client, connect, monkeypatch, request_text
):
    monkeypatch.setattr(settings.Settings, "buffer_bytes", property(lambda _: 1 << 20, lambda *_: None))
    monkeypatch.setattr(connections, "_PACE_WHILE_OTHERS_WAIT", (1, 10))
    claims, held, take = set(), [], memory.MemoryPool.take

    def measured(pool, claim, size):
        claims.add(claim)
        fits = take(pool, claim, size)
        held.append(sum(each.held for each in claims))
        return fits

    def with_a_small_buffer(connection, transport, made=connections.Connection.connection_made):
        """Left to itself, the kernel may take the whole answer, and the gateway then holds nothing."""
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 128 << 10)
        made(connection, transport)

    monkeypatch.setattr(connections.Connection, "connection_made", with_a_small_buffer)
    monkeypatch.setattr(memory.MemoryPool, "take", measured)
    await serve(Agent("a", model=echo()))
    await client.create("s", history=[{"role": "user", "content": "x" * 1_500_000}])
    http = await gateway()

    peers = [connect(http.base_url.port, request_text) for _ in range(4)]
    await until(lambda: held)
    [message] = body_of(await http.get("/v1/sessions/s/transcript"))

    await until(lambda: len(claims) == 5 and all(each.is_closed for each in claims))
    await until(lambda: all(map(is_closed, peers)))
    assert len(message["blocks"][0]["text"]) == 1_500_000 < max(held) < 2_000_000


async def test_a_large_request_that_finds_no_room_is_refused_and_small_ones_go_on(monkeypatch):
    monkeypatch.setattr(memory, "WAIT_SECONDS", 0)
    pool = memory.MemoryPool(2 << 20)
    within, over, late = pool.claim(), pool.claim(), pool.claim()
    assert (within.reserve(2 << 20), over.reserve(50 << 20), pool.claim().reserve(1 << 20)) == (None,) * 3

    with pytest.raises(Overloaded, match="--buffer"):
        await late.reserve(2 << 20)

    over.close()
    assert (within.is_in_the_way, late.reserve(2 << 20)) == (False, None)


async def test_an_ag_ui_request_of_very_many_parts_is_refused(http):
    for fields in ({"messages": [{"content": [{}] * 10_001}]}, {"messages": [], "context": [{}] * 10_001}):
        status, _, message = error_of(await http.post("/v1/agents/a/ag-ui", json=fields))

        assert (status, "max_prompt_blocks" in message) == (413, True)


async def test_the_metrics_port_closes_connections_that_linger(connect, monkeypatch):
    monkeypatch.setattr(metrics_server, "MAX_CONNECTIONS", 4)
    with metrics_server.MetricsServer("127.0.0.1", 0, CollectorRegistry(), Health()) as server:
        server.start()
        try:
            peers = [connect(server.server_port, "GET /") for _ in range(10)]
            async with httpx.AsyncClient() as http:
                assert (await http.get(f"http://127.0.0.1:{server.server_port}/metrics")).status_code == 200
            await until(lambda: sum(map(is_closed, peers)) >= 6)

            monkeypatch.setattr(metrics_server, "LONGEST_SECONDS", 0)
            await until(lambda: all(map(is_closed, peers)))
        finally:
            await asyncio.to_thread(server.shutdown)


def test_one_token_leaves_half_of_the_buffer_to_others():
    pool, size = MemoryPool(64 << 20), 4 << 20

    def taken(token_id, count):
        claims = [pool.claim() for _ in range(count)]
        for claim in claims:
            claim.token_id = token_id
        return [claim for claim in claims if pool.take(claim, size)]

    greedy = taken("greedy", 20)
    assert (len(greedy), len(taken("other", 4))) == (8 + 1, 4)
    pool.release(greedy[0])
    assert len(taken("greedy", 2)) == 1
