"""The settings of a Chat Completions model, and its protocol."""

from collections.abc import Mapping
from typing import Any, get_args

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import JsonObject
from wakeline.kernel.types.rate_limits import RateLimits
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.common.credentials import ApiKey, Headers
from wakeline.workers.common.logs import log
from wakeline.workers.models.base import CallOptions, Emit, ModelFailure
from wakeline.workers.models.http.endpoint import Endpoint, Vendor
from wakeline.workers.models.http.protocol import StreamParser, WireProtocol, layered_body
from wakeline.workers.models.http.remote import DEFAULT_TIMEOUT_S, RemoteModel
from wakeline.workers.models.openai.quirks import MaxTokensField, quirks_of
from wakeline.workers.models.openai.request import encode_messages, encode_tool
from wakeline.workers.models.openai.stream import ChunkParser
from wakeline.workers.models.prices import Billing, Price
from wakeline.workers.models.wire.lenient_json import as_count, as_text
from wakeline.workers.models.wire.output_schemas import (
    ABOUT_STRUCTURED_OUTPUT,
    STRUCTURED_OUTPUT,
    openai_format,
    schema_to_send,
)

MAX_TOOLS = 128


class OpenAIFamilyModel(RemoteModel):
    """What the models of OpenAI's two protocols share."""

    _vendor = Vendor(
        "openai",
        base_url="https://api.openai.com/v1",
        key_variables={"OPENAI_API_KEY": "authorization"},
        header_variables={"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"},
    )

    def _check_tools(self, owner: str, count: int) -> None:
        """Only warn, since other servers of these protocols accept more tools."""
        if count > MAX_TOOLS:
            log.warning(
                "%s offers %d tools to %s, and OpenAI refuses a request with over %d. Choose among a "
                "server's tools with `MCP(tools=[...])`, or divide them among states or delegates.",
                *(owner, count, self.name, MAX_TOOLS),
            )


class OpenAIModel(OpenAIFamilyModel):
    """A model on OpenAI, Ollama, vLLM or any other Chat Completions server. See `Model` for shared rules.

    On servers other than OpenAI's, structured output is not requested together with tools, since vLLM and
    Ollama would then let the model call none. The answer is still checked against the agent's `output`.

    Args:
        name: The server's name for the model.
        base_url: The URL up to and including `/v1`. The default is `OPENAI_BASE_URL`, or else OpenAI's.
        api_key: A string, or a function of the `ToolContext` that gives one for each call. The default is
            `OPENAI_API_KEY`. An empty string sends no key.
        headers: Headers to add to each request, or a function of the `ToolContext` that gives them.
        extra_body: Fields to add to each request, such as `service_tier`.
        limits: The provider's rate limits, which all workers keep to together.
        timeout: The seconds to wait for the reply's first piece, and then for each next one.
        price: What its tokens cost. The default is the price that `genai-prices` lists.
        max_tokens_field: The field that carries the agent's `max_output_tokens`. By default OpenAI and Azure
            get `max_completion_tokens`. Other servers get `max_tokens`, until one asks for the other.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: ApiKey | None = None,
        headers: Headers | None = None,
        extra_body: Mapping[str, Any] | None = None,
        limits: RateLimits | None = None,
        timeout: float = DEFAULT_TIMEOUT_S,
        price: Price | None = None,
        max_tokens_field: MaxTokensField | None = None,
    ) -> None:
        super().__init__(
            name,
            base_url=base_url,
            api_key=api_key,
            headers=headers,
            extra_body=extra_body,
            limits=limits,
            timeout=timeout,
            price=price,
        )
        if max_tokens_field not in (None, *get_args(MaxTokensField)):
            raise SetupError('`max_tokens_field` must be "max_tokens" or "max_completion_tokens"')
        self._max_tokens_field = max_tokens_field

    def _protocol(self, endpoint: Endpoint) -> WireProtocol:
        return ChatCompletions(self._model, endpoint, self._extra_body, self._max_tokens_field)


class ChatCompletions(WireProtocol):
    path = "/chat/completions"
    counts_cap = True

    def __init__(
        self, model: str, endpoint: Endpoint, extra_body: JsonObject, max_tokens_field: MaxTokensField | None
    ) -> None:
        self._model = model
        self._provider = endpoint.provider
        self._extra_body = extra_body
        self._quirks = quirks_of(endpoint.host, model)
        self._max_tokens_field = max_tokens_field or self._quirks.max_tokens_field
        self._field_is_a_guess = (
            max_tokens_field is None
            and self._max_tokens_field == "max_tokens"
            and "max_tokens" not in extra_body
        )

    def body(self, request: ModelRequest, options: CallOptions) -> JsonObject:
        may_send = self._quirks.schema_allows_calls or not request.tools
        schema = openai_format(schema_to_send(options)) if may_send else None
        defaults = {
            "model": self._model,
            "stream": True,
            "stream_options": {"include_usage": True} if self._quirks.asks_for_usage else None,
            "response_format": schema and {"type": "json_schema", "json_schema": schema},
        }
        asked = {
            "messages": encode_messages(request, self._provider, self._quirks),
            "tools": [encode_tool(tool) for tool in request.tools],
            "temperature": request.temperature,
            "reasoning_effort": request.reasoning_effort,
            self._max_tokens_field: request.max_output_tokens,
        }
        return layered_body(defaults, self._extra_body, asked)

    def optional_settings(self, body: JsonObject) -> dict[str, str]:
        return {STRUCTURED_OUTPUT: ABOUT_STRUCTURED_OUTPUT} if "response_format" in body else {}

    def reply_cap(self) -> int | None:
        return max(as_count(self._extra_body.get(field)) for field in get_args(MaxTokensField)) or None

    def expected_billing(self) -> Billing:
        return Billing(service_tier=as_text(self._extra_body.get("service_tier")))

    def parser(self, emit: Emit) -> StreamParser:
        return ChunkParser(self._provider, emit)

    def adjust_failure(self, failure: ModelFailure) -> ModelFailure:
        said = failure.message
        if failure.kind == "provider_permanent" and "/v1/responses" in said:
            advice = (
                f'Use the Responses API: write "openai-responses:{self._model}", or OpenAIResponsesModel.'
            )
            return ModelFailure("provider_permanent", f"{advice} {said}")
        # An unknown host may be a gateway to OpenAI, whose refusal of `max_tokens` names the other field.
        names_both = "max_tokens" in said and "max_completion_tokens" in said
        refuses_field = names_both and ("instead" in said or "support" in said)
        if failure.kind != "provider_permanent" or not (self._field_is_a_guess and refuses_field):
            return failure
        self._max_tokens_field = "max_completion_tokens"
        return ModelFailure(
            "provider", f"{said}. The next attempt sends max_completion_tokens", is_fault=True
        )
