"""Remotes that are down or talk nonsense, and what must not leak."""

import json
import logging
import subprocess
import sys

import pytest
from aiohttp import web

from tests.support.servers import free_port
from wakeline import A2ABackend, SetupError
from wakeline.workers.backends.a2a import artifacts, response_guard
from wakeline.workers.models.wire import assembly

TASK = {"id": "t", "contextId": "c", "status": {"state": "TASK_STATE_WORKING"}}


def card_of(url):
    interface = {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    return web.json_response({"supportedInterfaces": [interface], "capabilities": {"streaming": True}})


def events(*results):
    lines = [f"data: {json.dumps({'jsonrpc': '2.0', 'id': 1, 'result': each})}\n\n" for each in results]
    return web.Response(text="".join(lines), content_type="text/event-stream")


def chunk(text, artifact="a"):
    made = {"artifactId": artifact, "parts": [{"text": text}]}
    return {"artifactUpdate": {"taskId": "t", "artifact": made, "append": True}}


def rpc_error(code):
    return web.json_response({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "no"}})


@pytest.fixture
def answering(site):
    """A server with a good card, which gives this answer to a call."""

    async def start(answer):
        async def handle(request):
            return card_of(f"http://{request.host}/rpc") if request.method == "GET" else answer()

        return await site(handle)

    return start


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (lambda: web.Response(status=401, text="bad key"), "provider_permanent", "HTTP 401: bad key"),
        (lambda: web.Response(status=429), "provider_rate_limited", "HTTP 429"),
        (lambda: web.Response(status=504), "provider_stream", "HTTP 504"),
        (lambda: rpc_error(-32005), "provider_permanent", "ContentTypeNotSupported"),
        (lambda: rpc_error(-32603), "provider_stream", "internal error"),
        (lambda: "<html>", "provider_stream", "not valid A2A"),
        (lambda: web.Response(body=b"\xff"), "provider_stream", "not valid A2A"),
        (lambda: events(), "provider_stream", "ended before"),
        (lambda: events({}), "provider_stream", "not A2A"),
        (lambda: events({"task": {"id": [1]}}), "provider_stream", "A2A"),
        (lambda: events({"task": TASK}, {"task": {"id": "u"}}), "provider_stream", "another task"),
        (lambda: events({"task": {"id": "t" * 2000}}), "limit", "an id"),
        (lambda: events(*[chunk("x" * 900)] * 3), "limit", "the reply is over"),
        (lambda: events(*[chunk("x", name) for name in "abcd"]), "limit", "artifacts"),
        (lambda: "x" * 60_000, "limit", "an answer of the remote is over"),
        (
            lambda: web.Response(body=b"x", headers={"content-encoding": "gzip"}),
            "provider_permanent",
            "compr",
        ),
    ],
)
async def test_a_bad_answer_is_a_named_failure(answering, talk_to, monkeypatch, answer, kind, words):
    monkeypatch.setattr(response_guard, "MAX_EVENT_BYTES", 50_000)
    monkeypatch.setattr(assembly, "MAX_REPLY_CHARS", 2000)
    monkeypatch.setattr(artifacts, "MAX_ARTIFACTS", 3)

    failure = await (await talk_to(A2ABackend(await answering(answer)))).prompt("Go.").failure()

    assert failure.kind == kind
    assert words in failure.message


@pytest.mark.parametrize("card", ["<html>", "[]", "{}", '{"url": "127.0.0.1"}', '{"skills": 1}'])
async def test_a_bad_card_is_a_permanent_failure(site, talk_to, card):
    async def handle(request):
        return card

    failure = await (await talk_to(A2ABackend(await site(handle)))).prompt("Go.").failure()

    assert (failure.kind, "agent card" in failure.message) == ("provider_permanent", True)


async def test_a_refused_connection_started_nothing(site, talk_to):
    nowhere = f"http://127.0.0.1:{free_port()}"

    async def handle(request):
        return card_of(nowhere)

    for url in (nowhere, await site(handle)):
        failure = await (await talk_to(A2ABackend(url))).prompt("Go.").failure()
        assert (failure.kind, "could not connect" in failure.message) == ("provider", True)


async def test_half_a_surrogate_pair_is_replaced(answering, talk_to):
    done = {"statusUpdate": {"taskId": "t", "status": {"state": "TASK_STATE_COMPLETED"}}}
    url = await answering(lambda: events(chunk("\ud83d \U0001f600 \\ud83d"), done))

    assert (await (await talk_to(A2ABackend(url))).prompt("Go.").reply()).text == "\ufffd \U0001f600 \\ud83d"


async def test_secrets_go_to_the_remote_and_nowhere_else(remote, talk_to, caplog):
    async def agent(work):
        await work.begin()
        await work.failed(work.words("bad: header-secret, query-secret"))

    server = await remote(agent)
    backend = A2ABackend(f"{server.url}?code=query-secret", headers={"X-Key": "header-secret"})
    caplog.set_level(logging.DEBUG, "httpx")
    caplog.set_level(logging.DEBUG, "a2a.client")

    failure = await (await talk_to(backend)).prompt("Go.").failure()

    sent = [(dict(scope["headers"])[b"x-key"], scope["query_string"]) for scope in server.requests]
    assert sent == [(b"header-secret", b"code=query-secret")] * 2
    assert "secret" not in f"{backend.name} {backend!r} {failure.message} {caplog.text}"
    assert failure.__context__ is None


@pytest.mark.parametrize("by", ["card", "redirect"])
async def test_headers_do_not_follow_to_another_origin(remote, site, talk_to, by):
    other = await remote()

    async def handle(request):
        if by == "card":
            return card_of(f"{other.url}/rpc")
        return web.Response(status=307, headers={"location": other.url + request.path})

    talk = await talk_to(A2ABackend(await site(handle), headers={"X-Key": "header-secret"}))

    assert (await talk.prompt("Go.").failure()).kind == "provider_permanent"
    assert other.requests == []


async def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "a2a", None)
    monkeypatch.delitem(sys.modules, "wakeline.workers.backends.a2a.remote", raising=False)

    with pytest.raises(SetupError, match=r"pip install 'wakeline\[a2a\]'"):
        async with A2ABackend("http://127.0.0.1:1")._connect():
            pass


def test_the_sdk_is_not_imported_until_a_worker_connects():
    code = (
        "import sys, wakeline as w; w.Worker, w.A2ABackend('http://127.0.0.1:1'); exit('a2a' in sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
