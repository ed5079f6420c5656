"""An answer as Chat Completions streams it."""

import json
import secrets

from tests.support.mock_provider.chat_rules import signed
from tests.support.mock_provider.script import Gate
from tests.support.mock_provider.streams import error_body, halves, id_of, pieces


def chat_stream(answer, seen, issued):
    head = {"id": f"chatcmpl-{secrets.token_hex(6)}", "object": "chat.completion.chunk", "created": 0}

    def chunk(**fields):
        return f"data: {json.dumps({**head, 'model': seen.body['model'], **fields})}\n\n".encode()

    def delta(finish=None, **fields):
        return chunk(choices=[{"index": 0, "delta": fields, "finish_reason": finish}])

    yield delta(role="assistant", content="")
    for piece in pieces(answer.thinking):
        yield delta(reasoning_content=piece)
    for piece in pieces(answer.text):
        yield piece if isinstance(piece, Gate) else delta(content=piece)
    for index, call in enumerate(answer.calls):
        made_up = (
            secrets.token_hex(5)[:9] if "mistral" in seen.body["model"] else f"call_{secrets.token_hex(8)}"
        )
        call_id = id_of(call, made_up, answer, issued)
        first = {"index": index, "id": call_id, "type": "function", "function": {"name": call.tool}}
        yield delta(tool_calls=[first | ({"extra_content": signed(call_id)} if answer.thinking else {})])
        for half in halves(call.written):
            yield delta(tool_calls=[{"index": index, "function": {"arguments": half}}])
    if answer.error:
        yield f"data: {json.dumps(error_body('openai', answer.error, 'Failed midway.'))}\n\n".encode()
    if answer.error or answer.cut:
        return
    yield delta(finish=answer.stop or ("tool_calls" if answer.calls else "stop"))
    if seen.body.get("stream_options", {}).get("include_usage"):
        usage = {
            "prompt_tokens": answer.input_tokens,
            "completion_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
            "prompt_tokens_details": {"cached_tokens": answer.cached_tokens},
        }
        yield chunk(choices=[], usage=usage)
    yield b"data: [DONE]\n\n"
