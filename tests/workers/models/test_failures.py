import json
import logging
import socket
import traceback

import pytest

from tests.support.mock_provider import Answer, HttpError, Raw
from tests.workers.models.aids import ask, failure_of
from wakeline.kernel.history.repairs import Refusal
from wakeline.workers.models.openai import OpenAIModel
from wakeline.workers.models.wire.classify import (
    MAX_RETRY_AFTER_MS,
    http_failure,
    retry_after_ms,
    stream_failure,
)


@pytest.mark.parametrize(
    "error",
    [
        {"message": "Request too large for gpt-5 on tokens per min (TPM).", "code": "rate_limit_exceeded"},
        {
            "message": "No.",
            "type": "rate_limit_error",
            "details": {"error_code": "enforced_spend_limit_reached"},
        },
    ],
)
def test_a_429_that_no_wait_can_cure_is_permanent(error):
    assert http_failure(429, {}, json.dumps({"error": error}), 0).kind == "provider_permanent"


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        (HttpError(400), "provider_permanent"),
        (HttpError(307, headers={"location": "/v1/messages"}), "provider_permanent"),
        (HttpError(429), "provider_rate_limited"),
        (HttpError(429, type="insufficient_quota"), "provider_permanent"),
        (HttpError(529), "provider"),
        (Raw(b"<h1>Bad gateway \xff</h1>", 502, "text/html"), "provider"),
        (Raw(b'{"error": {"code": 401}}', 200, "application/json"), "provider_permanent"),
        (Raw(b"<h1>Welcome</h1>", 200, "text/html"), "provider_stream"),
        (Raw(b""), "provider_stream"),
        (Raw(b"event: error\ndata: upstream gone\n\n"), "provider_stream"),
        (Answer(error="overloaded_error"), "provider_stream"),
        (Answer("Some text", error="overloaded_error"), "provider_stream"),
        (Answer("Some text", error="rate_limit_error"), "provider_rate_limited"),
        (Answer("Some text", error="invalid_request_error"), "provider_permanent"),
        (Answer("Some text", cut=True), "provider_stream"),
        (Answer("Some text", stop="unheard_of"), "provider_stream"),
    ],
)
async def test_one_attempt_fails_with_the_right_kind(provider, protocol, step, kind):
    provider.script = [step]
    assert (await failure_of(provider.model(protocol))).kind == kind
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("status", "body", "kind", "about_image"),
    [
        (401, {"error": {"message": "No access to images"}}, "provider_permanent", False),
        (402, {"error": "Payment required"}, "provider_permanent", False),
        (404, {"error": {"message": "No model gpt-4-vision-preview"}}, "provider_permanent", False),
        (408, None, "provider", False),
        (422, {"detail": [{"msg": "extra field"}]}, "provider_permanent", False),
        (429, [{"error": {"message": "You exceeded your current quota"}}], "provider_rate_limited", False),
        (400, {"error": {"code": "content_filter"}}, "content_filter", False),
        (400, {"error": {"message": "Bad data", "code": "image_parse_error"}}, "provider_permanent", True),
        (
            400,
            {"error": {"message": "Upstream", "metadata": {"raw": "bad image"}}},
            "provider_permanent",
            True,
        ),
        (413, None, "provider_permanent", True),
        (500, {"error": {"message": "image input is not supported"}}, "provider_permanent", True),
        (500, {"error": {"message": "the image service is down"}}, "provider", False),
    ],
)
def test_error_bodies(status, body, kind, about_image):
    failure = http_failure(status, {}, json.dumps(body), now_s=0)
    assert (failure.kind, "old_images" in failure.refusal.named) == (kind, about_image)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ({"code": 502}, "provider_stream"),
        ({"code": "429"}, "provider_rate_limited"),
        ({"code": "rate_limit_exceeded", "type": "invalid_request_error"}, "provider_rate_limited"),
        ({"type": "billing_error"}, "provider_permanent"),
        ({"type": "authentication_error"}, "provider_permanent"),
        ("anything else", "provider_stream"),
    ],
)
def test_errors_in_a_stream(error, kind):
    assert stream_failure({"error": error}).kind == kind


@pytest.mark.parametrize(
    ("headers", "wait_ms"),
    [
        ({"retry-after": "1.5"}, 1500),
        ({"retry-after": "9", "retry-after-ms": "250"}, 250),
        ({"retry-after": "Thu, 01 Jan 1970 00:02:00 GMT"}, 20_000),
        ({"retry-after": "Thu, 01 Jan 1970 00:00:00 GMT"}, 0),
        ({"retry-after": "1e400"}, MAX_RETRY_AFTER_MS),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "-1"}, None),
        ({"retry-after": "soon"}, None),
        ({}, None),
    ],
)
def test_retry_after(headers, wait_ms):
    assert retry_after_ms(headers, now_s=100) == wait_ms


async def test_a_rate_limit_carries_its_wait_and_the_providers_words(provider, protocol):
    provider.script = [HttpError(429, "Slow down.", {"Retry-After": "2"})]
    failure = await failure_of(provider.model(protocol))
    assert failure.retry_after_ms == 2000
    assert "HTTP 429: Slow down." in failure.message


@pytest.mark.parametrize("stop", ["length", "content_filter"])
async def test_a_reply_that_was_stopped_is_returned(provider, protocol, stop):
    provider.script = [Answer("Half", stop=stop)]
    reply = await ask(provider.model(protocol))
    assert (reply.text, reply.stop_reason) == ("Half", stop)


async def test_a_failed_attempt_reports_the_tokens_that_it_used(provider):
    provider.script = [Answer("Some", error="overloaded_error", input_tokens=77)]
    assert (await failure_of(provider.model("anthropic"))).usage.input_tokens == 77


async def test_a_server_that_is_not_listening_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{reserved.getsockname()[1]}"
        failure = await failure_of(OpenAIModel("m", base_url=f"http://{host}"))
    assert failure.kind == "provider"
    assert failure.message.startswith(host)


async def test_no_secret_reaches_a_message_a_traceback_or_a_log(provider, protocol, caplog):
    caplog.set_level(logging.DEBUG)
    secrets = ["sk-0123456789abcdefghij", "team-secret", "p4ss", "query-secret"]
    key, header, password, query = secrets
    base_url = provider.url.replace("//", f"//me:{password}@") + ("/v1" if protocol != "anthropic" else "")
    model = provider.model(
        protocol, base_url=f"{base_url}?key={query}", api_key=key, headers={"X-Team": header}
    )
    if protocol != "anthropic":
        # The URL's credentials take this protocol's one header for keys.
        secrets.remove(key)
    echo = f"{' '.join(secrets)} sk-012***ghij"
    provider.script = [HttpError(401, echo), Raw(f"event: error\ndata: {echo}\n\n".encode()), "ok"]
    failures = [await failure_of(model), await failure_of(model)]
    reply = await ask(model)

    said = [failure.message for failure in failures]
    shown = str([said, [traceback.format_exception(each) for each in failures], caplog.text, model, reply])
    assert [secret for secret in (*secrets, "ghij") if secret in shown] == []
    assert all(failure.__context__ is None for failure in failures)
    assert provider.requests[0].headers["authorization"] == "Basic bWU6cDRzcw=="
    assert provider.requests[0].url.endswith(f"?key={query}")


async def test_an_echoed_key_is_hidden_even_in_part(provider, protocol):
    provider.script = [HttpError(401, f"Bad key {provider.key}, or {provider.key[:15]}... \ud83d")]
    failure = await failure_of(provider.model(protocol))
    assert "Bad key [hidden], or [hidden]... \ufffd" in failure.message


RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "40s"}
DAILY_QUOTA = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}


@pytest.mark.parametrize(
    ("status", "headers", "error", "kind", "wait_ms"),
    [
        (409, {}, {}, "provider", None),
        (498, {}, {}, "provider", None),
        (400, {}, {"code": "tool_use_failed"}, "provider", None),
        (400, {"x-should-retry": "true"}, {}, "provider", None),
        (500, {"x-should-retry": "false"}, {}, "provider_permanent", None),
        (429, {}, {"details": [RETRY_INFO]}, "provider_rate_limited", 40_000),
        (429, {"retry-after": "3"}, {"details": [RETRY_INFO]}, "provider_rate_limited", 3000),
        (429, {}, {"message": "Please try again in 1m2.5s."}, "provider_rate_limited", 62_500),
        (429, {}, {"message": "Please try again in 250ms."}, "provider_rate_limited", 250),
        (429, {}, {"message": "Please retry after 20 seconds."}, "provider_rate_limited", 20_000),
        (429, {}, {"details": [DAILY_QUOTA]}, "provider_permanent", None),
        (429, {}, {"code": "project_spend_limit_exceeded"}, "provider_permanent", None),
    ],
)
def test_an_error_has_the_class_and_the_wait_that_its_sdk_gives_it(status, headers, error, kind, wait_ms):
    failure = http_failure(status, headers, json.dumps([{"error": {"message": "No.", **error}}]), 0)
    assert (failure.kind, failure.retry_after_ms) == (kind, wait_ms)


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (401, "Thinking is not for you."),
        (404, "The model `gpt-reasoning` does not exist or you do not have access to it."),
        (404, "model: claude-nonesuch"),
        (400, "API key not valid. Please pass a valid API key."),
        (400, "nonesuch is not a valid model ID"),
        (400, "The provided model identifier is invalid."),
        (400, "Model Not Exist"),
    ],
)
def test_a_wrong_key_or_model_has_no_repair(status, words):
    assert http_failure(status, {}, json.dumps({"error": {"message": words}}), 0).refusal == Refusal()


async def test_a_model_that_takes_no_tools_over_chat_completions_names_the_way_out(provider):
    words = "Function tools with reasoning_effort are not supported for m. Please use /v1/responses instead."
    provider.script = [HttpError(400, words)]
    failure = await failure_of(provider.model(name="m"))
    assert ('"openai-responses:m"' in failure.message, failure.refusal) == (True, Refusal())
