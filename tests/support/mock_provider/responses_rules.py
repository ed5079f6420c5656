"""What the Responses API refuses, mostly in its own words."""

from tests.support.mock_provider.items import is_reply, items_of, kind_of
from tests.support.mock_provider.rules import check_call, require
from tests.support.mock_provider.schemas import check_openai_format, check_openai_function

INPUT_PARTS = ("input_text", "input_image", "input_file")
PARTS_BY_ROLE = {
    "user": INPUT_PARTS,
    "system": ("input_text",),
    "developer": ("input_text",),
    "assistant": ("output_text", "refusal"),
}
ID_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc"}


def check_responses(seen, issued):
    body, items = seen.body, items_of(seen.body)
    _check_settings(body)
    for at, item in enumerate(items):
        _check_item(item, f"input[{at}]", issued)
    ids = [item["id"] for item in items if item.get("id")]
    for each in ids:
        require(
            ids.count(each) == 1,
            f"Duplicate item found with id {each}. Remove duplicate items from your input and try again.",
        )
    _check_reasoning_pairs(items, issued)
    _check_calls(items)


def _check_settings(body):
    require(body.get("store") is False, "store must be false")
    earlier = body.get("previous_response_id")
    require(
        not earlier, f"Previous response with id '{earlier}' not found.", code="previous_response_not_found"
    )
    cap = body.get("max_output_tokens")
    require(
        cap is None or cap >= 16,
        "Invalid 'max_output_tokens': integer below minimum value. "
        f"Expected a value >= 16, but got {cap} instead.",
        code="integer_below_min_value",
    )
    for at, tool in enumerate(body.get("tools", ())):
        if tool["type"] == "function":
            require("name" in tool, f"Missing required parameter: 'tools[{at}].name'.")
            check_openai_function(tool)
    wanted = body.get("text", {}).get("format", {})
    if wanted.get("type") == "json_schema":
        check_openai_format(wanted)


def _check_item(item, path, issued):
    kind, item_id = kind_of(item), item.get("id")
    if item_id is not None and kind in ID_PREFIXES:
        require(
            item_id.startswith(ID_PREFIXES[kind]),
            f"Invalid '{path}.id': '{item_id}'. Expected an ID that begins with '{ID_PREFIXES[kind]}'.",
        )
    require(
        kind != "item_reference" and (kind != "reasoning" or item.get("encrypted_content")),
        f"Item with id '{item_id}' not found. Items are not persisted when `store` is set to false. "
        "Try again with `store` set to true, or remove this item from your input.",
        status=404,
    )
    if kind == "reasoning":
        _check_reasoning(item, path, issued)
    elif kind == "function_call":
        require(
            isinstance(item["arguments"], str), f"Invalid type for '{path}.arguments': expected a string."
        )
    elif kind == "function_call_output":
        _check_content(item["output"], f"{path}.output", INPUT_PARTS)
    elif kind == "message":
        _check_value(item["role"], PARTS_BY_ROLE)
        _check_content(item["content"], f"{path}.content", PARTS_BY_ROLE[item["role"]])
        require(item["role"] == "assistant" or "phase" not in item, f"Unknown parameter: '{path}.phase'.")
        if phase := issued.phases.get(item_id):
            require(item.get("phase") == phase, f"message {item_id!r} must keep its phase {phase!r}")


def _check_value(value, allowed):
    supported = " and ".join(map(repr, allowed))
    complaint = f"Invalid value: {value!r}. Supported values are: {supported}."
    require(value in allowed, complaint, code="invalid_value")


def _check_content(content, path, allowed):
    require(isinstance(content, str | list), f"Invalid type for '{path}': expected a string or an array.")
    for part in content if isinstance(content, list) else ():
        _check_value(part["type"], allowed)


def _check_reasoning(item, path, issued):
    require(isinstance(item.get("summary"), list), f"Missing required parameter: '{path}.summary'.")
    _check_content(item["summary"], f"{path}.summary", ("summary_text",))
    content = item["encrypted_content"]
    owner = issued.reasoning_by_content.get(content)
    require(
        owner and item.get("id") in (None, owner),
        f"The encrypted content {content[:4]}...{content[-4:]} could not be verified.",
        code="invalid_encrypted_content",
    )


def _check_reasoning_pairs(items, issued):
    sent = set()
    for item, following in zip(items, [*items[1:], None], strict=True):
        kind, item_id = kind_of(item), item.get("id")
        if kind == "reasoning":
            owner = issued.reasoning_by_content[item["encrypted_content"]]
            sent.add(owner)
            is_followed = following is not None and is_reply(following)
            if is_followed and item_id:
                is_followed = owner in issued.item_after and following.get("id") == issued.item_after[owner]
            require(
                is_followed,
                f"Item '{owner}' of type 'reasoning' was provided without its required following item.",
            )
        elif needed := issued.reasoning_before.get(item_id):
            require(
                needed in sent,
                f"Item '{item_id}' of type '{kind}' was provided without its required 'reasoning' item: "
                f"'{needed}'.",
            )


def _check_calls(items):
    used, unanswered = set(), []
    for at, item in enumerate(items):
        kind, call_id = kind_of(item), item.get("call_id") or ""
        require(
            len(call_id) <= 64,
            f"Invalid 'input[{at}].call_id': string too long. Expected a string with maximum length 64, "
            f"but got a string with length {len(call_id)} instead.",
            code="string_above_max_length",
        )
        if kind == "function_call":
            check_call(call_id, item["name"], ".+", used)
            unanswered.append(call_id)
        elif kind == "function_call_output":
            require(
                call_id in unanswered, f"No tool call found for function call output with call_id {call_id}."
            )
            unanswered.remove(call_id)
    require(not unanswered, f"No tool output found for function call {', '.join(unanswered)}.")
