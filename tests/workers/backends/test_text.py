import asyncio
import logging

import pytest
from aiohttp import web

from tests.support.servers import free_port
from tests.support.waiting import until
from wakeline import A2ABackend, Image, SetupError, TextBackend
from wakeline.workers.models.wire import assembly


async def test_the_prompt_is_posted_and_the_answer_streams(site, talk_to):
    seen, gate = [], asyncio.Event()

    async def handle(request):
        seen.append((request.path_qs, await request.read(), request.headers))
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"caf\xc3")
        await gate.wait()
        await response.write(b"\xa9 \xff")
        return response

    talk = await talk_to(TextBackend(await site(handle) + "/say/?v=1", headers={"X-Key": "k"}))
    reply = asyncio.create_task(talk.prompt("thé").prompt("and more").reply())
    await until(lambda: talk.shown)
    gate.set()

    assert (await reply).text == "café \ufffd"
    [(path, body, headers)] = seen
    assert (path, body) == ("/say/?v=1", "thé\n\nand more".encode())
    assert (headers["content-type"], headers["idempotency-key"]) == ("text/plain; charset=utf-8", "m2")
    assert headers["x-key"] == "k"


@pytest.mark.parametrize(("charset", "text"), [("latin-1", "é"), ("base64", "\ufffd"), ("what", "\ufffd")])
async def test_the_answers_charset_is_used_if_it_is_one(site, talk_to, charset, text):
    async def handle(request):
        return web.Response(body=b"\xe9", content_type="text/plain", charset=charset)

    assert (await (await talk_to(TextBackend(await site(handle)))).prompt("Go.").reply()).text == text


@pytest.mark.parametrize(
    ("answer", "kind", "wait_ms"),
    [
        ({"status": 503}, "provider", None),
        ({"status": 429, "headers": {"retry-after": "2"}}, "provider_rate_limited", 2000),
        ({"status": 400}, "provider_permanent", None),
        ({"status": 307, "headers": {"location": "/other"}}, "provider_permanent", None),
        ({"text": "<form>", "content_type": "text/html"}, "provider_permanent", None),
        ({"body": b"\0\1"}, "provider_permanent", None),
        ({"text": "x" * 101}, "limit", None),
    ],
)
async def test_a_bad_answer_is_a_named_failure(site, talk_to, monkeypatch, answer, kind, wait_ms):
    monkeypatch.setattr(assembly, "MAX_REPLY_CHARS", 100)

    async def handle(request):
        return web.Response(**answer)

    failure = await (await talk_to(TextBackend(await site(handle)))).prompt("Go.").failure()

    assert (failure.kind, failure.retry_after_ms) == (kind, wait_ms)


@pytest.mark.parametrize(("breaks", "words"), [(True, "request failed"), (False, "sent nothing")])
async def test_an_answer_that_breaks_off_or_stalls_is_retried(site, talk_to, breaks, words):
    async def handle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"half")
        await until(lambda: talk.shown)
        if breaks:
            request.transport.abort()
        await asyncio.Event().wait()

    talk = await talk_to(TextBackend(await site(handle), timeout=0.5))
    failure = await talk.prompt("Go.").failure()

    assert (failure.kind, words in failure.message) == ("provider_stream", True)


async def test_an_endpoint_that_is_down_is_retried_and_an_image_is_not(talk_to):
    talk = await talk_to(TextBackend(f"http://127.0.0.1:{free_port()}"))

    assert (await talk.prompt("Go.").failure()).kind == "provider"
    failure = await talk.prompt(Image(b"png", "image/png")).failure()
    assert (failure.kind, "takes no images" in failure.message) == ("provider_permanent", True)


async def test_secrets_in_the_url_are_neither_stored_nor_logged(site, talk_to, caplog):
    async def handle(request):
        return web.Response(status=403, text=f"no {request.path_qs} {request.headers['authorization']}")

    url = (await site(handle)).replace("//", "//me:pass-secret@") + "/hook/long-path-secret?k=query-secret"
    caplog.set_level(logging.DEBUG, "httpx")

    failure = await (await talk_to(TextBackend(url))).prompt("Go.").failure()

    assert failure.message.endswith("HTTP 403: no /hook/[hidden]?[hidden] [hidden]")
    assert "secret" not in TextBackend(url).name + caplog.text


@pytest.mark.parametrize("backend", [A2ABackend, TextBackend])
@pytest.mark.parametrize(
    "settings",
    [
        {"url": "ftp://u:secret@h"},
        {"url": None},
        {"timeout": 0},
        {"headers": {"a": "secret\nb"}},
        {"headers": "a"},
    ],
)
def test_bad_settings_are_refused_without_being_quoted(backend, settings):
    with pytest.raises(SetupError, match=f"`{next(iter(settings))}`") as raised:
        backend(**{"url": "http://127.0.0.1:1", **settings})

    assert "secret" not in str(raised.value)
