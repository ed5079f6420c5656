"""Other providers' real clients, through Pydantic AI, against loopback."""

import asyncio
import base64
import json
import logging
import re

import pytest
from aiohttp import web
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.bedrock import BedrockProvider
from pydantic_ai.providers.google import GoogleProvider

from tests.workers.models.aids import ADD, PICTURE, ask, failure_of, logged, user
from tests.workers.models.test_recordings import WIRE
from tests.workers.models.test_sdk_types import Invoice
from wakeline import Agent, PydanticAIModel, SetupError, ToolUse
from wakeline.workers.agents.output import OutputType
from wakeline.workers.models.pydantic_ai import model as model_module
from wakeline.workers.models.registry import model_from

KEY = "key-0123456789abcdef"
RECORDINGS = sorted([*WIRE.glob("more/gemini/*.sse"), *WIRE.glob("more/bedrock/*.bin")])
needs_recordings = pytest.mark.skipif(not RECORDINGS, reason="no recorded streams beside the checkout")


class Server:
    """Answers every request with `body`, in pieces of `size` bytes."""

    status, body, size, headers = 200, b"", 10**9, {}

    def __init__(self):
        self.requests, self.seen_headers = [], []

    async def handle(self, request):
        self.requests.append(await request.json())
        self.seen_headers.append(request.headers)
        kind = "text/event-stream" if self.status == 200 else "application/json"
        response = web.StreamResponse(status=self.status, headers={"content-type": kind, **self.headers})
        await response.prepare(request)
        for start in range(0, len(self.body), self.size):
            await response.write(self.body[start : start + self.size])
            await asyncio.sleep(0)
        return response

    def model(self, vendor, **settings):
        if vendor == "gemini":
            model = GoogleModel("gemini-3.8-flash", provider=GoogleProvider(api_key=KEY, base_url=self.url))
        else:
            provider = BedrockProvider(region_name="us-east-1", base_url=self.url)
            model = BedrockConverseModel("global.anthropic.claude-sonnet-5-6", provider=provider)
        return PydanticAIModel(model, **settings)


@pytest.fixture
async def server(monkeypatch):
    # No client may look for a cloud's credentials.
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server, app = Server(), web.Application()
    app.router.add_post("/{path:.*}", server.handle)
    runner = web.AppRunner(app, shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    server.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield server
    await runner.cleanup()


def gemini_says(*parts, finish="STOP"):
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": finish}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 10, "totalTokenCount": 1010}
    chunk = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-3.8-flash"}
    return f"data: {json.dumps(chunk)}\n\n".encode()


@needs_recordings
@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
async def test_a_recording_gives_its_expected_values_whole_and_in_small_pieces(server, path):
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    server.body, model = path.read_bytes(), server.model(path.parent.name)
    for server.size in (10**9, 7):
        reply = await ask(model)
        calls = [
            {"name": each.tool, "arguments": each.arguments} for each in reply.blocks if type(each) is ToolUse
        ]
        assert (reply.text, calls) == (expected["text"], expected["tool_calls"])
        assert (reply.stop_reason, reply.usage.usd > 0) == ("tool_calls" if calls else "stop", True)
    await ask(model, user("Hello"), *logged(reply), user("More", PICTURE), tools=(ADD,))


@needs_recordings
@pytest.mark.parametrize(
    "name",
    [
        "gemini/parallel-tools-one-signature.sse",
        "gemini/text-and-parallel-tools.sse",
        "gemini/thought-then-tool.sse",
        "gemini/signature-on-empty-text.sse",
        "bedrock/reasoning-signature.bin",
        "bedrock/redacted-reasoning.bin",
    ],
)
async def test_signatures_go_back_from_the_log_and_only_to_their_provider(server, provider, name):
    def plain(text):
        return text.replace("-", "+").replace("_", "/")

    server.body, model = (WIRE / "more" / name).read_bytes(), server.model(name.partition("/")[0])
    found = re.findall(rb'"(?:thoughtSignature|signature|redactedContent)": ?"([^"]+)"', server.body)
    history = [user("Hello"), *logged(await ask(model)), user("More")]
    await ask(model, *history, tools=(ADD,))
    provider.script = ["ok"]
    await ask(provider.model("anthropic"), *history, tools=(ADD,))

    assert found
    for signature in map(bytes.decode, found):
        assert plain(signature) in plain(json.dumps(server.requests[1]))
        assert signature[:40] not in json.dumps(provider.requests[0].body)


RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "40s"}


@pytest.mark.parametrize(
    ("vendor", "status", "code", "words", "kind", "suspects"),
    [
        ("gemini", 503, "UNAVAILABLE", "Overloaded.", "provider", ()),
        ("gemini", 429, "RESOURCE_EXHAUSTED", "Slow down.", "provider_rate_limited", ()),
        ("gemini", 400, "INVALID_ARGUMENT", f"API key not valid: {KEY}", "provider_permanent", ()),
        (
            "gemini",
            400,
            "INVALID_ARGUMENT",
            "The input token count exceeds it.",
            "provider_permanent",
            ("length",),
        ),
        (
            "gemini",
            400,
            "INVALID_ARGUMENT",
            "Corrupted thought signature.",
            "provider_permanent",
            ("native",),
        ),
        ("bedrock", 503, "ServiceUnavailableException", "Later.", "provider", ()),
        ("bedrock", 429, "ThrottlingException", "Slow down.", "provider_rate_limited", ()),
        ("bedrock", 424, "ModelStreamErrorException", "Oops.", "provider", ()),
        ("bedrock", 403, "AccessDeniedException", f"Not with {KEY}", "provider_permanent", ()),
        ("bedrock", 400, "ValidationException", "Input is too long.", "provider_permanent", ("length",)),
    ],
)
async def test_a_failure_gets_our_kind_after_one_request(server, vendor, status, code, words, kind, suspects):
    error = {"error": {"code": status, "status": code, "message": words, "details": [RETRY_INFO]}}
    server.status, server.headers = status, {"x-amzn-errortype": code}
    server.body = json.dumps(error if vendor == "gemini" else {"message": words}).encode()
    failure = await failure_of(server.model(vendor))

    assert (failure.kind, failure.refusal.named, len(server.requests)) == (kind, suspects, 1)
    assert (KEY in failure.message, words[:8] in failure.message, failure.__context__) == (False, True, None)
    assert status != 429 or vendor != "gemini" or failure.retry_after_ms == 40_000


@pytest.mark.parametrize(
    ("finish", "stop"), [("MAX_TOKENS", "length"), ("PROHIBITED_CONTENT", "content_filter")]
)
async def test_a_reply_that_was_stopped_is_returned(server, finish, stop):
    server.body = gemini_says({"text": "Half"}, finish=finish)
    assert (await ask(server.model("gemini"))).stop_reason == stop


@pytest.mark.parametrize("finish", [None, "MALFORMED_FUNCTION_CALL"])
async def test_a_stream_with_no_proper_end_is_a_failed_attempt(server, finish):
    server.body = gemini_says({"text": "Half"}, finish=finish)
    assert (await failure_of(server.model("gemini"))).kind == "provider_stream"


async def test_settings_headers_images_and_the_output_type_reach_the_provider(server):
    server.body = gemini_says({"text": "{}"})
    settings = {
        "instructions": "Be brief.",
        "max_output_tokens": 99,
        "reasoning_effort": "low",
    }
    model = server.model("gemini", headers=lambda ctx: {"x-goog-api-key": f"of-{ctx.session}"})
    await ask(model, user("Look", PICTURE), output_schema=OutputType(Invoice).schema, **settings)

    [body], config = server.requests, server.requests[0]["generationConfig"]
    assert (config["maxOutputTokens"], "lines" in str(config)) == (99, True)
    assert "low" in str(config["thinkingConfig"]).lower()
    assert "Be brief." in str(body["systemInstruction"])
    assert base64.b64encode(PICTURE.data).decode() in str(body["contents"])
    assert server.seen_headers[0].getall("x-goog-api-key") == ["of-s"]


async def test_a_string_with_another_prefix_is_one_of_its_models(server, monkeypatch):
    model = model_from("google:gemini-3.8-flash")
    for name in ("GOOGLE_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(SetupError, match="GOOGLE_API_KEY"):
        await ask(model)
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
    server.body = gemini_says({"text": "Hi."})

    assert (model.name, (await ask(model)).text) == ("google:gemini-3.8-flash", "Hi.")


def test_a_missing_package_is_named(monkeypatch):
    with pytest.raises(SetupError, match=r"pydantic-ai-slim\[cohere\]"):
        Agent("a", model="cohere:command")
    monkeypatch.setattr(model_module, "find_spec", lambda name: None)
    with pytest.raises(SetupError, match=r"wakeline\[providers\]"):
        Agent("a", model="google:gemini-3.8-flash")


@needs_recordings
async def test_a_bedrock_stream_that_breaks_off_is_a_failed_attempt(server):
    body = (WIRE / "more/bedrock/text-then-tool.bin").read_bytes()
    server.body = body[: len(body) * 3 // 5]
    assert (await failure_of(server.model("bedrock"))).kind == "provider_stream"


@pytest.mark.parametrize("vendor", ["gemini", "bedrock"])
async def test_the_clients_own_logs_hold_no_header(server, vendor, caplog):
    caplog.set_level(logging.DEBUG)
    server.status, server.body = 503, b"{}"
    await failure_of(server.model(vendor, headers=lambda ctx: {"X-Token": "a-tenants-secret"}))
    assert (server.seen_headers[0]["x-token"], "a-tenants-secret" in caplog.text) == (
        "a-tenants-secret",
        False,
    )
