"""Classifies a provider's errors into failure kinds. The messages made here may still hold secrets."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from wakeline.kernel.history.repairs import Refusal
from wakeline.kernel.types.failures import RETRIED, FailureKind
from wakeline.workers.models.base import ModelFailure
from wakeline.workers.models.wire import refusal_causes
from wakeline.workers.models.wire.lenient_json import as_object, as_text, decode_json

MAX_RETRY_AFTER_MS = 24 * 3600 * 1000

# Inside a stream there is no HTTP status, so an error's type or code stands in for one.
STATUS_OF_LABEL = {
    "invalid_request_error": 400,
    "invalid_argument": 400,
    "badrequesterror": 400,
    "context_length_exceeded": 400,
    "exceed_context_size_error": 400,
    "invalid_prompt": 400,
    "data_residency_mismatch": 403,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "unauthenticated": 401,
    "permission_error": 403,
    "permission_denied": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
    "resource_exhausted": 429,
    "server_error": 500,
    "api_error": 500,
    "overloaded_error": 529,
}
# OpenAI and Anthropic say this with a 429, but waiting does not help.
NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credit|funds)|billing_(error|hard_limit|not_active)"
    r"|credit balance is too low|credit_balance_exhausted|exceeded_current_quota"
    r"|(spend|usage)_limit_(reached|exceeded)",
    re.IGNORECASE,
)
# OpenAI's 429 for a single request that exceeds the limit. Other calls need not wait.
TOO_LARGE = "Request too large for"
# Azure refuses a filtered prompt with a 400.
FILTER_LABELS = {"content_filter", "content_policy_violation", "bio_policy", "misalignment_policy_violation"}
# Groq's 400 for a call that the model wrote badly. Asked again, it usually does better.
BAD_GENERATION_LABELS = {"tool_use_failed", "json_validate_failed"}
# The official SDKs retry the first two. 498 is Groq's for a tier that is out of capacity.
TRANSIENT_STATUSES = (408, 409, 498)
# Google gives a `retryDelay`. OpenAI, Azure and Groq put the delay in the text, which is all a stream has.
WAIT_IN_BODY = re.compile(
    r"""(?:retryDelay["']:\s*["']|(?:try again|retry) (?:in|after) )"""
    r"(?:(\d{1,6})m(?=\d))?(\d+(?:\.\d+)?) ?(ms|s)",
    re.IGNORECASE,
)
# In the words of OpenAI, Anthropic, Google, Bedrock, xAI, Mistral, Kimi, vLLM, llama.cpp, Ollama, LM Studio.
TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|(prompt|input) (is )?too long|exceeded model token limit"
    r"|maximum (context|prompt|model) length"
    r"|(exceeds?|greater than|longer than) (the |model's |available )*context (window|size|length|limit)"
    r"|context (window|size|length) (has been |was )?exceeded|input token count.{0,40} exceeds"
    r"|input tokens exceed the configured limit",
    re.IGNORECASE,
)
# llama.cpp says this with a 500.
NO_IMAGE_SUPPORT = "image input is not supported"


class _Error(NamedTuple):
    words: str
    labels: list[str]
    """Its code and type, the more specific first."""
    status: int | None
    wait_ms: int | None = None

    def __str__(self) -> str:
        return f"{self.words} ({', '.join(self.labels)})" if self.labels else self.words


def http_failure(status: int, headers: Mapping[str, str], body: str, now_s: float) -> ModelFailure:
    """Classify a response that is not a stream. Header names must be in lower case."""
    error = _read_error(decode_json(body) or body)
    if (wait_ms := retry_after_ms(headers, now_s)) is not None:
        error = error._replace(wait_ms=wait_ms)
    if 300 <= status < 400:
        return ModelFailure(
            "provider_permanent", f"HTTP {status}: redirects are not followed; correct the base URL"
        )
    if status < 300:
        failure = _failure(
            error, error.status, "provider_stream", f"HTTP {status} without an event stream: {error}"
        )
        return replace(failure, is_fault=error.status is None)
    failure = _failure(error, status, "provider", f"HTTP {status}: {error}")
    # The official SDKs obey this header, whatever the status.
    advice = headers.get("x-should-retry")
    if advice == "true" and failure.kind == "provider_permanent":
        failure = ModelFailure("provider", failure.message, error.wait_ms)
    elif advice == "false" and failure.kind in RETRIED:
        failure = ModelFailure("provider_permanent", failure.message)
    return replace(failure, has_status=True)


def stream_failure(payload: Any) -> ModelFailure:
    """Classify an error that arrives inside a stream."""
    error = _read_error(payload)
    return _failure(error, error.status, "provider_stream", f"error in the stream: {error}")


def retry_after_ms(headers: Mapping[str, str], now_s: float) -> int | None:
    for name, unit_ms in (("retry-after-ms", 1), ("retry-after", 1000)):
        try:
            wait_ms = float(headers.get(name, "")) * unit_ms
        except ValueError:
            continue
        if wait_ms >= 0:
            return math.ceil(min(wait_ms, MAX_RETRY_AFTER_MS))
    try:
        date = parsedate_to_datetime(headers.get("retry-after", ""))
    except (ValueError, OverflowError):
        return None
    wait_s = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now_s
    return math.ceil(min(max(wait_s, 0) * 1000, MAX_RETRY_AFTER_MS))


def _failure(error: _Error, status: int | None, transient_kind: FailureKind, message: str) -> ModelFailure:
    if NO_CREDIT.search(message) or "daily_quota" in error.labels:
        return ModelFailure("provider_permanent", message)
    if status == 429 and TOO_LARGE in error.words:
        return ModelFailure("provider_permanent", message, refusal=Refusal(others=("length",)))
    if FILTER_LABELS.intersection(error.labels):
        return ModelFailure("content_filter", message, refusal=refusal_causes.FILTERED)
    if BAD_GENERATION_LABELS.intersection(error.labels):
        return ModelFailure(transient_kind, message, is_fault=True)
    if status == 429:
        return ModelFailure("provider_rate_limited", message, error.wait_ms)
    if TOO_LONG.search(message):
        return ModelFailure("provider_permanent", message, refusal=refusal_causes.TOO_LONG)
    # In a stream, OpenAI has a code for each fault of an image or a file, and no status.
    is_about_media = any("image" in each or "file" in each.split("_") for each in error.labels)
    if NO_IMAGE_SUPPORT in error.words or (status is None and is_about_media):
        status = 400
    if status is None or status in TRANSIENT_STATUSES or status >= 500:
        return ModelFailure(transient_kind, message, error.wait_ms)
    return ModelFailure("provider_permanent", message, refusal=refusal_causes.refusal_of(status, message))


def _read_error(payload: Any) -> _Error:
    # Google wraps its error in a list.
    if isinstance(payload, list) and payload:
        payload = payload[0]
    if not isinstance(payload, dict):
        return _Error(as_text(payload).strip() or "no reason given", [], None)
    fields = as_object(payload.get("error")) or payload
    said = fields.get("message") or fields.get("detail") or fields.get("error") or fields
    words = said if isinstance(said, str) else json.dumps(said)
    # OpenRouter's own message is only "Provider returned error".
    if upstream := as_text(as_object(fields.get("metadata")).get("raw")):
        words = f"{words}: {upstream}"
    marks = [str(fields.get(name) or "").lower() for name in ("status_code", "code", "status", "type")]
    marks.append(as_text(as_object(fields.get("details")).get("error_code")).lower())
    statuses = [int(mark) for mark in marks if re.fullmatch("[45][0-9][0-9]", mark)]
    labels = list(dict.fromkeys(mark for mark in marks if mark.isidentifier() and mark != "error"))
    statuses += [STATUS_OF_LABEL[label] for label in labels if label in STATUS_OF_LABEL]
    details = json.dumps(fields.get("details"))
    # Google's 429 for a quota that lasts until tomorrow.
    labels += ["daily_quota"] if "PerDay" in details else []
    if (param := as_text(fields.get("param"))) and param not in words:
        labels.append(param)
    return _Error(words, labels, statuses[0] if statuses else None, _wait_in(f"{details} {words}"))


def _wait_in(text: str) -> int | None:
    if (found := WAIT_IN_BODY.search(text)) is None:
        return None
    wait_ms = float(found[1] or 0) * 60_000 + float(found[2]) * (1 if found[3].lower() == "ms" else 1000)
    return math.ceil(min(wait_ms, MAX_RETRY_AFTER_MS))
