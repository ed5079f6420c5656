"""The settings of a Messages model, and its protocol."""

import re
from collections.abc import Mapping
from typing import Any

from wakeline.kernel.types.messages import JsonObject
from wakeline.kernel.types.rate_limits import RateLimits
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.common.credentials import ApiKey, Headers
from wakeline.workers.models.anthropic.caching import mark_breakpoints
from wakeline.workers.models.anthropic.request import encode_messages, encode_tool, placeholder_tools
from wakeline.workers.models.anthropic.server_tools import last_container
from wakeline.workers.models.anthropic.stream import EventParser
from wakeline.workers.models.base import CallOptions, Emit
from wakeline.workers.models.http.endpoint import Endpoint, Vendor
from wakeline.workers.models.http.protocol import StreamParser, WireProtocol, layered_body, layered_field
from wakeline.workers.models.http.remote import DEFAULT_TIMEOUT_S, RemoteModel
from wakeline.workers.models.prices import Billing, Price
from wakeline.workers.models.wire.lenient_json import as_count, as_object, as_text
from wakeline.workers.models.wire.output_schemas import (
    ABOUT_STRUCTURED_OUTPUT,
    STRUCTURED_OUTPUT,
    schema_to_send,
    strict_schema,
)

# The API requires a cap, and refuses one above the model's own. Every Claude from 4 on allows the first.
CLAUDE_MAX_TOKENS = 32_000
OTHER_MAX_TOKENS = 4096
CLAUDE_4_OR_LATER = re.compile(r"claude-(?!3)")
# Newer models refuse thinking that predates a change to the instructions, tools or history. When this check
# is left out, we ask the provider to drop such thinking instead. Older models refuse that option.
THINKING_CHECK = "thinking_check"
DROP_STALE_THINKING = {"prefix_mismatch_behavior": "drop_block"}
BLOCK_BINDING_BETA = "thinking-binding-controls-2026-08-01"


class AnthropicModel(RemoteModel):
    """A model on Anthropic, or on any other server of its Messages API. See `Model` for shared rules.

    The API requires an output cap. If the agent has no `max_output_tokens`, the cap is 32,000 for Claude 4
    and later, and 4,096 for other names. A `reasoning_effort` is sent as `output_config.effort` with adaptive
    thinking, unless `extra_body` sets `thinking`. The effort `"none"` turns thinking off.

    Args:
        name: The server's name for the model.
        base_url: The URL without `/v1`. The default is `ANTHROPIC_BASE_URL`, or else Anthropic's.
        api_key: A string, or a function of the `ToolContext` that gives one for each call. The default is
            `ANTHROPIC_API_KEY`, or else `ANTHROPIC_AUTH_TOKEN` as a bearer token. An empty string sends no
            key.
        headers: Headers to add to each request, or a function of the `ToolContext` that gives them.
        extra_body: Fields to add to each request, such as `thinking`.
        limits: The provider's rate limits, which all workers keep to together.
        timeout: The seconds to wait for the reply's first piece, and then for each next one.
        price: What its tokens cost. The default is the price that `genai-prices` lists.
        prompt_caching: Whether to set cache breakpoints: after the tools and instructions, where the previous
            request ended, and at the end. A `cache_control` field in `extra_body` replaces them.
    """

    _vendor = Vendor(
        "anthropic",
        base_url="https://api.anthropic.com",
        key_variables={"ANTHROPIC_API_KEY": "x-api-key", "ANTHROPIC_AUTH_TOKEN": "authorization"},
        # The version after this one has no `temperature`.
        fixed_headers={"anthropic-version": "2023-06-01"},
    )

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
        prompt_caching: bool = True,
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
        self._prompt_caching = prompt_caching

    def _protocol(self, endpoint: Endpoint) -> WireProtocol:
        return Messages(self._model, endpoint.provider, self._extra_body, self._prompt_caching)


class Messages(WireProtocol):
    path = "/v1/messages"

    def __init__(self, model: str, provider: str, extra_body: JsonObject, prompt_caching: bool) -> None:
        self._provider = provider
        self._extra_body = extra_body
        # Our breakpoints could clash with the cache lifetime that the user's own setting asks for.
        self._prompt_caching = prompt_caching and not extra_body.get("cache_control")
        self.cached_is_free = prompt_caching
        max_tokens = CLAUDE_MAX_TOKENS if CLAUDE_4_OR_LATER.search(model) else OTHER_MAX_TOKENS
        self._defaults = {"model": model, "stream": True, "max_tokens": max_tokens}

    def body(self, request: ModelRequest, options: CallOptions) -> JsonObject:
        messages = encode_messages(request.messages, self._provider)
        tools = [encode_tool(tool) for tool in request.tools]
        system = [{"type": "text", "text": request.instructions}] if request.instructions.strip() else []
        if self._prompt_caching:
            mark_breakpoints(tools, system, messages)
        asked = {
            "system": system or None,
            "messages": messages,
            "tools": tools,
            "temperature": request.temperature,
            "max_tokens": request.max_output_tokens,
        }
        extra, effort = self._extra_body, request.reasoning_effort
        schema = schema_to_send(options)
        schema = schema and strict_schema(schema, all_required=False)
        output = {"format": schema and {"type": "json_schema", "schema": schema}}
        merged = {
            "thinking": self._thinking(effort, options.left_out),
            "output_config": layered_field(
                "output_config", output, extra, {"effort": None if effort == "none" else effort}
            ),
        }
        container = last_container(request.messages, self._provider) if extra.get("tools") else None
        body = layered_body(self._defaults | {"container": container}, extra | merged, asked)
        # A history with calls is refused unless tools are declared.
        if "tools" not in body and (placeholders := placeholder_tools(messages)):
            body |= {"tools": placeholders, "tool_choice": {"type": "none"}}
        return body

    def _thinking(self, effort: str | None, left_out: frozenset[str]) -> JsonObject | None:
        if effort == "none":
            return {"type": "disabled"}
        thinking = as_object(self._extra_body.get("thinking", effort and {"type": "adaptive"}))
        if THINKING_CHECK in left_out and thinking.get("type", "adaptive") == "adaptive":
            return {"type": "adaptive", "block_binding": DROP_STALE_THINKING} | thinking
        return thinking or None

    def headers(self, given: Mapping[str, str], body: JsonObject) -> Mapping[str, str]:
        betas = given.get("anthropic-beta", "")
        if "block_binding" not in as_object(body.get("thinking")) or BLOCK_BINDING_BETA in betas:
            return given
        return {**given, "anthropic-beta": f"{betas},{BLOCK_BINDING_BETA}".lstrip(",")}

    def optional_settings(self, body: JsonObject) -> dict[str, str]:
        # The last two patterns are for a gateway that rejects the field or the beta header.
        settings = {THINKING_CHECK: r"bound to a different|block_binding|thinking-binding"}
        if "format" in as_object(body.get("output_config")):
            settings[STRUCTURED_OUTPUT] = f"{ABOUT_STRUCTURED_OUTPUT}|output_config"
        return settings

    def reply_cap(self) -> int | None:
        return as_count((self._defaults | self._extra_body)["max_tokens"]) or None

    def expected_billing(self) -> Billing:
        is_hourly = as_object(self._extra_body.get("cache_control")).get("ttl") == "1h"
        return Billing(speed=as_text(self._extra_body.get("speed")), hour_writes=int(is_hourly))

    def parser(self, emit: Emit) -> StreamParser:
        return EventParser(self._provider, emit)
