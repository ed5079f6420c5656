"""Current Claude models bind each thinking block to all that came before it."""

from tests.support.mock_provider.seen import THOUGHTS, parts_of

BETA = "thinking-binding-controls-2026-08-01"
MISMATCH = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def has_beta(seen):
    return BETA in [name.strip() for name in seen.headers.get("anthropic-beta", "").split(",")]


def asks_to_drop(seen):
    thinking = seen.body.get("thinking", {})
    behavior = (thinking.get("block_binding") or {}).get("prefix_mismatch_behavior")
    return has_beta(seen) and thinking.get("type") == "adaptive" and behavior == "drop_block"


def prefix(body, messages):
    """What a block after `messages` is bound to. It is flat, as a paused turn goes on in the same message."""
    blocks = [("tools", tool) for tool in body.get("tools", ())]
    blocks += [("system", part) for part in parts_of(body.get("system"))]
    blocks += [(message["role"], part) for message in messages for part in parts_of(message["content"])]
    return [(place, _unmarked(block)) for place, block in blocks if block.get("type") not in THOUGHTS]


def _unmarked(block):
    bare = {key: value for key, value in block.items() if key != "cache_control"}
    if block.get("type") == "tool_result":
        bare["content"] = [_unmarked(part) for part in parts_of(block.get("content"))]
    return bare


def stale_blocks(seen, issued):
    """The paths of the thinking blocks whose prefix has changed."""
    messages, paths = seen.body["messages"], []
    for turn, message in enumerate(messages):
        parts = parts_of(message["content"])
        for at, part in enumerate(parts):
            if part["type"] == "thinking":
                before = [*messages[:turn], {**message, "content": parts[:at]}]
                if prefix(seen.body, before) != issued.prefix_by_signature.get(part["signature"]):
                    paths.append(f"messages.{turn}.content.{at}")
    return paths
