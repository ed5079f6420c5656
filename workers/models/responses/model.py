"""The settings of a Responses model, and its protocol."""

import hashlib
from typing import Any

from wakeline.kernel.types.messages import JsonObject
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.models.base import CallOptions, Emit
from wakeline.workers.models.http.endpoint import Endpoint
from wakeline.workers.models.http.protocol import StreamParser, WireProtocol, layered_body, layered_field
from wakeline.workers.models.openai.model import OpenAIFamilyModel
from wakeline.workers.models.prices import Billing
from wakeline.workers.models.responses.request import encode_input, encode_tool
from wakeline.workers.models.responses.stream import ResponseParser
from wakeline.workers.models.wire.lenient_json import as_count, as_object, as_text
from wakeline.workers.models.wire.output_schemas import (
    ABOUT_STRUCTURED_OUTPUT,
    STRUCTURED_OUTPUT,
    openai_format,
    schema_to_send,
)

_ENCRYPTED_REASONING = "reasoning.encrypted_content"


class OpenAIResponsesModel(OpenAIFamilyModel):
    """A model on OpenAI, or on any other server of its Responses API. See `Model` for shared rules.

    Requests have `store: false`, so the log is the only state, and a `prompt_cache_key` for each session.
    Summaries of the reasoning are requested, and are streamed as thinking.

    Args:
        name: The server's name for the model.
        base_url: The URL up to and including `/v1`. The default is `OPENAI_BASE_URL`, or else OpenAI's.
        api_key: A string, or a function of the `ToolContext` that gives one for each call. The default is
            `OPENAI_API_KEY`. An empty string sends no key.
        headers: Headers to add to each request, or a function of the `ToolContext` that gives them.
        extra_body: Fields to add to each request, such as `service_tier`, or the provider's own `tools`.
        limits: The provider's rate limits, which all workers keep to together.
        timeout: The seconds to wait for the reply's first piece, and then for each next one.
        price: What its tokens cost. The default is the price that `genai-prices` lists.
    """

    # The log is the only state, so nothing may refer to what the provider has stored.
    _reserved_fields = ("model", "input", "instructions", "stream", "previous_response_id", "conversation")

    def _protocol(self, endpoint: Endpoint) -> WireProtocol:
        return Responses(self._model, endpoint.host, self._extra_body)


class Responses(WireProtocol):
    path = "/responses"
    counts_cap = True

    def __init__(self, model: str, host: str, extra_body: JsonObject) -> None:
        self._model, self._extra_body = model, extra_body
        self._provider = f"openai-responses:{host}"

    def body(self, request: ModelRequest, options: CallOptions) -> JsonObject:
        extra, output_format = self._extra_body, openai_format(schema_to_send(options))

        def unless_refused(setting: str, value: Any) -> Any:
            return None if setting in options.left_out else value

        # A session's requests share their start, so they should reach the same cache.
        cache_key = hashlib.sha256(options.ctx.session.encode()).hexdigest()[:32]
        defaults = {
            "model": self._model,
            "stream": True,
            "store": False,
            "prompt_cache_key": unless_refused("cache_key", cache_key),
        }
        encrypted = unless_refused("encrypted_reasoning", extra.get("include", ()) is not None)
        include = dict.fromkeys(
            [*(extra.get("include") or ()), *([_ENCRYPTED_REASONING] if encrypted else [])]
        )
        summary = unless_refused("reasoning_summary", None if request.reasoning_effort == "none" else "auto")
        text_format = output_format and {"type": "json_schema", **output_format}
        asked = {
            "input": encode_input(request, self._provider),
            "tools": [encode_tool(tool) for tool in request.tools],
            "temperature": request.temperature,
            "max_output_tokens": request.max_output_tokens,
        }
        merged = {
            "include": list(include) or None,
            "reasoning": layered_field(
                "reasoning", {"summary": summary}, extra, {"effort": request.reasoning_effort}
            ),
            "text": layered_field("text", {"format": text_format}, extra, {}),
        }
        return layered_body(defaults, extra | merged, asked)

    def parser(self, emit: Emit) -> StreamParser:
        return ResponseParser(self._provider, emit)

    def optional_settings(self, body: JsonObject) -> dict[str, str]:
        """Models that do not reason refuse the first two, and unverified organisations get no summaries."""
        settings = {
            "reasoning_summary": "summary" in as_object(body.get("reasoning"))
            and r"summar|['`(\"]reasoning['`)\"](?! was| item)",
            "encrypted_reasoning": "include" in body and r"\binclude\b|encrypted.content.{0,20}not supported",
            "cache_key": "prompt_cache_key" in body and "prompt_cache_key",
            STRUCTURED_OUTPUT: "format" in as_object(body.get("text")) and ABOUT_STRUCTURED_OUTPUT,
        }
        return {name: words for name, words in settings.items() if words}

    def reply_cap(self) -> int | None:
        return as_count(self._extra_body.get("max_output_tokens")) or None

    def expected_billing(self) -> Billing:
        return Billing(service_tier=as_text(self._extra_body.get("service_tier")))
