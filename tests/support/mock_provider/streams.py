"""What the protocols' streams share. A stream is chunks of bytes, with any gates in between."""

import json
import re


def error_body(protocol, kind, message, code=None):
    if protocol == "anthropic":
        return {"type": "error", "error": {"type": kind, "message": message}}
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def pieces(text):
    return re.findall(r"\s*\S+|\s+", text) if isinstance(text, str) else text


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def id_of(call, made_up, answer, issued):
    # Ids that a test chose may repeat, so they say nothing about which thinking belongs to them.
    if call.id is not None:
        return call.id
    issued.thinking_by_call[made_up] = answer.thinking
    return made_up


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
