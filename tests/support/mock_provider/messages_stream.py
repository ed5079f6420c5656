"""An answer as the Messages API streams it."""

import secrets

from tests.support.mock_provider.binding import has_beta, prefix
from tests.support.mock_provider.script import Gate
from tests.support.mock_provider.streams import event, halves, id_of, pieces

STOPS = {"length": "max_tokens", "content_filter": "refusal", "pause": "pause_turn"}


def _blocks(answer, seen, issued):
    """Each block's start and deltas."""
    answered = {part.get("tool_use_id") for part in seen.parts}
    results = [
        {"type": "web_search_tool_result", "tool_use_id": part["id"], "content": []}
        for part in seen.parts
        if part["type"] == "server_tool_use" and part["id"] not in answered
    ]
    for result in results:
        yield result, []
    if answer.thinking:
        signature = secrets.token_hex(12)
        issued.thinking_by_signature[signature] = answer.thinking
        before = [*seen.body["messages"], {"role": "assistant", "content": results}]
        issued.prefix_by_signature[signature] = prefix(seen.body, before)
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(answer.thinking)]
        deltas.append({"type": "signature_delta", "signature": signature})
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    # With nothing else to say, the real API sends an empty text block too.
    if answer.text or not answer.calls:
        deltas = [
            piece if isinstance(piece, Gate) else {"type": "text_delta", "text": piece}
            for piece in pieces(answer.text)
        ]
        yield {"type": "text", "text": ""}, deltas
    for call in answer.calls:
        call_id = id_of(call, f"toolu_{secrets.token_hex(8)}", answer, issued)
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(call.written)]
        yield {"type": "tool_use", "id": call_id, "name": call.tool, "input": {}}, deltas
    if answer.stop == "pause":
        call_id = f"srvtoolu_{secrets.token_hex(8)}"
        issued.paused_calls.add(call_id)
        yield {"type": "server_tool_use", "id": call_id, "name": "web_search", "input": {"query": "q"}}, []


def messages_stream(answer, seen, issued):
    usage = {
        "input_tokens": answer.input_tokens - answer.cached_tokens,
        "cache_read_input_tokens": answer.cached_tokens,
        "output_tokens": 1,
    }
    message = {"id": f"msg_{secrets.token_hex(6)}", "type": "message", "role": "assistant", "content": []}
    if has_beta(seen):
        message["input_transformations"] = [
            {"type": "thinking_dropped", "reason": "prefix_binding_mismatch", "path": path}
            for path in seen.dropped
        ]
    yield event("message_start", message={**message, "model": seen.body["model"], "usage": usage})
    yield event("ping")
    for index, (start, deltas) in enumerate(_blocks(answer, seen, issued)):
        yield event("content_block_start", index=index, content_block=start)
        for delta in deltas:
            yield (
                delta if isinstance(delta, Gate) else event("content_block_delta", index=index, delta=delta)
            )
        yield event("content_block_stop", index=index)
    if answer.error:
        yield event("error", error={"type": answer.error, "message": "Failed midway."})
    if answer.error or answer.cut:
        return
    stop = STOPS.get(answer.stop, answer.stop) or ("tool_use" if answer.calls else "end_turn")
    yield event("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": answer.output_tokens})
    yield event("message_stop")
