"""What the Messages API refuses."""

import json
import re

from tests.support.mock_provider.binding import BETA, has_beta
from tests.support.mock_provider.rules import check_call, check_parts, require
from tests.support.mock_provider.schemas import check_anthropic_strict, check_root
from tests.support.mock_provider.seen import THOUGHTS, parts_of


def check_messages(seen, issued):
    body = seen.body
    require("anthropic-version" in seen.headers, "the anthropic-version header is required")
    require(body.get("max_tokens", 0) > 0, "max_tokens is required")
    require(json.dumps(body).count('"cache_control": {') <= 4, "at most 4 blocks may have cache_control")
    if "system" in body:
        check_parts(body["system"], {"text"})
    for tool in body.get("tools", ()):
        if "type" not in tool:
            check_root(tool["input_schema"])
            for name in tool["input_schema"]["properties"]:
                require(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name), f"illegal property key {name!r}")
            if tool.get("strict"):
                check_anthropic_strict(tool["input_schema"], f"tools.{tool['name']}.input_schema")
    if wanted := body.get("output_config", {}).get("format"):
        check_anthropic_strict(wanted["schema"], "output_config.format.schema")
    thinking = body.get("thinking", {})
    require(
        "block_binding" not in thinking or has_beta(seen),
        f"thinking.block_binding: Extra inputs are not permitted without the beta {BETA}",
    )
    # Adaptive models take a history whose thinking is left out from its start, but not one with gaps.
    needs_thinking = thinking.get("type") == "enabled"
    used, calls = set(), []
    for message in body["messages"]:
        parts = parts_of(message["content"])
        check_parts(
            parts, {"text", "image", "document", "tool_result"} if message["role"] == "user" else None
        )
        results = [part for part in parts if part["type"] == "tool_result"]
        require(results == parts[: len(results)], "tool_result blocks must come first")
        answered = sorted(result["tool_use_id"] for result in results)
        require(answered == sorted(calls), f"the calls {calls} are followed by results for {answered}")
        for result in results:
            check_parts(
                result["content"], {"text"} if result.get("is_error") else {"text", "image", "document"}
            )
        needs_thinking |= any(part["type"] in THOUGHTS for part in parts)
        calls = _check_reply(parts, issued, used, needs_thinking) if message["role"] == "assistant" else []
    require(not calls, f"calls have no tool_result: {calls}")
    require(not used or "tools" in body, "requests with tool_use blocks must define tools")
    _check_server_tools(body["messages"], issued)


def _check_reply(parts, issued, used, needs_thinking):
    require(parts[-1]["type"] not in THOUGHTS, "the final block of a reply cannot be thinking")
    require(all(part["type"] not in ("image", "document") for part in parts), "a reply cannot hold media")
    thoughts = [part for part in parts if part["type"] == "thinking"]
    for part in thoughts:
        require(issued.thinking_by_signature.get(part["signature"]) == part["thinking"], "invalid signature")
        require("cache_control" not in part, "thinking cannot have cache_control")
    calls = [part for part in parts if part["type"] == "tool_use"]
    for call in calls:
        check_call(call["id"], call["name"], "[a-zA-Z0-9_-]+", used)
        require(isinstance(call["input"], dict), "input must be an object")
        if needs_thinking and (thinking := issued.thinking_by_call.get(call["id"])):
            before = parts[: parts.index(call)]
            require(any(part.get("thinking") == thinking for part in before), "thinking must come back")
    return [call["id"] for call in calls]


def _check_server_tools(messages, issued):
    def ids(some, kind, name):
        return {
            part[name] for each in some for part in parts_of(each["content"]) if part["type"].endswith(kind)
        }

    called = ids(messages, "server_tool_use", "id")
    answered = ids(messages, "_tool_result", "tool_use_id")
    require(answered <= called, "a server tool's result has no call")
    last = messages[-1]
    if last["role"] == "assistant":
        still_open = ids([last], "server_tool_use", "id")
        require(still_open & issued.paused_calls, "this model does not support assistant prefill")
    elif all(part["type"] == "tool_result" for part in parts_of(last["content"])):
        still_open = ids(messages[-2:], "server_tool_use", "id")
    else:
        still_open = set()
    require(called - answered <= still_open, "a server tool's call has no result")
