"""What Chat Completions servers refuse."""

import json

from tests.support.mock_provider.rules import check_call, check_parts, require
from tests.support.mock_provider.schemas import check_openai_format, check_openai_function


def check_chat(seen, issued):
    require(not {"max_tokens", "max_completion_tokens"} <= set(seen.body), "only one cap may be set")
    for tool in seen.body.get("tools", ()):
        check_openai_function(tool["function"])
    if seen.body.get("response_format", {}).get("type") == "json_schema":
        check_openai_format(seen.body["response_format"]["json_schema"])
    mistral = "mistral" in seen.body["model"]
    used, unanswered, previous = set(), set(), None
    for message in seen.messages:
        role = message["role"]
        if role == "tool":
            require(message["tool_call_id"] in unanswered, "a tool message answers no open call")
            unanswered.remove(message["tool_call_id"])
            check_parts(message["content"], {"text"})
        else:
            require(not unanswered, f"calls have no tool message: {sorted(unanswered)}")
            require(role != previous, "roles must alternate")
            require(not (mistral and (previous, role) == ("tool", "user")), "'user' cannot follow 'tool'")
        if role == "user":
            check_parts(message["content"], {"text", "image_url", "file"})
        if role == "assistant":
            require(message.get("tool_calls") != [], "tool_calls must not be empty")
            if message["content"] is not None or "tool_calls" not in message:
                check_parts(message["content"], {"text", "thinking"})
            for call in message.get("tool_calls", ()):
                check_call(
                    call["id"], call["function"]["name"], "[a-zA-Z0-9]{9}" if mistral else ".{1,40}", used
                )
                require(isinstance(json.loads(call["function"]["arguments"]), dict), "bad arguments")
                unanswered.add(call["id"])
                if thinking := issued.thinking_by_call.get(call["id"]):
                    require(message.get("reasoning_content") == thinking, "reasoning_content must come back")
                    require(call.get("extra_content") == signed(call["id"]), "a thought_signature is missing")
        previous = role
    require(not unanswered, f"calls have no tool message: {sorted(unanswered)}")
    require(previous != "assistant", "the last message must not be the assistant's")


def signed(call_id):
    return {"google": {"thought_signature": f"signed-{call_id}"}}
