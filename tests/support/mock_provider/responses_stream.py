"""An answer as the Responses API streams it."""

import itertools
import secrets

from tests.support.mock_provider.script import Gate
from tests.support.mock_provider.streams import event, halves, pieces

REASONS = {"length": "max_output_tokens"}


def responses_stream(answer, seen, issued):
    numbers = itertools.count()
    for step in _Response(answer, seen.body, issued).events():
        yield step if isinstance(step, Gate) else event(step[0], **step[1], sequence_number=next(numbers))


def _new_id(prefix):
    return f"{prefix}_{secrets.token_hex(25)}"


class _Response:
    """Yields gates, and each event's type and fields."""

    def __init__(self, answer, body, issued):
        self.answer, self.body, self.issued = answer, body, issued
        self.id = _new_id("resp")
        self.output = []

    def events(self):
        answer = self.answer
        yield "response.created", self._snapshot("in_progress")
        yield "response.in_progress", self._snapshot("in_progress")
        if answer.thinking:
            yield from self._reasoning()
        # With nothing to say, the message is empty. A reply that stops while it reasons has none.
        if answer.text or not (answer.calls or answer.stop or answer.error or answer.cut):
            yield from self._message(is_last=not answer.calls)
        for number, call in enumerate(answer.calls, 1):
            yield from self._call(call, is_last=number == len(answer.calls))
        if answer.error:
            error = {"code": answer.error, "message": "Failed midway."}
            yield "response.failed", self._snapshot("failed", error=error)
        elif answer.cut:
            return
        elif answer.stop:
            why = {"reason": REASONS.get(answer.stop, answer.stop)}
            yield (
                "response.incomplete",
                self._snapshot("incomplete", incomplete_details=why, usage=self._usage()),
            )
        else:
            yield "response.completed", self._snapshot("completed", usage=self._usage())

    def _snapshot(self, status, **fields):
        # The service encrypts the reasoning anew each time that it sends it.
        output = [
            item | self._encrypted(item) if item["type"] == "reasoning" else item for item in self.output
        ]
        response = {
            "id": self.id,
            "object": "response",
            "created_at": 0,
            "status": status,
            "error": None,
            "incomplete_details": None,
            "instructions": self.body.get("instructions"),
            "model": self.body["model"],
            "output": output,
            "parallel_tool_calls": self.body.get("parallel_tool_calls", True),
            "store": False,
            "tool_choice": self.body.get("tool_choice", "auto"),
            "tools": self.body.get("tools", []),
            "usage": None,
        }
        return {"response": response | fields}

    def _usage(self):
        answer = self.answer
        return {
            "input_tokens": answer.input_tokens,
            "input_tokens_details": {"cached_tokens": answer.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": answer.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.input_tokens + answer.output_tokens,
        }

    def _encrypted(self, item, *, whole=True):
        if "reasoning.encrypted_content" not in (self.body.get("include") or ()):
            return {}
        content = f"gAAAAA{secrets.token_urlsafe(24)}"
        if whole:
            self.issued.reasoning_by_content[content] = item["id"]
        return {"encrypted_content": content}

    def _added(self, item):
        if self.output and self.output[0]["type"] == "reasoning":
            reasoning = self.output[0]["id"]
            self.issued.reasoning_before[item["id"]] = reasoning
            self.issued.item_after.setdefault(reasoning, item["id"])
        return "response.output_item.added", {"output_index": len(self.output), "item": item}

    def _done(self, item):
        self.output.append(item)
        return "response.output_item.done", {"output_index": len(self.output) - 1, "item": item}

    def _place(self, item, **more):
        return {"item_id": item["id"], "output_index": len(self.output), **more}

    def _status(self, is_last):
        return "incomplete" if is_last and self.answer.stop else "completed"

    def _reasoning(self):
        item, text = {"id": _new_id("rs"), "type": "reasoning", "summary": []}, self.answer.thinking
        place, part = self._place(item, summary_index=0), {"type": "summary_text", "text": text}
        # The encrypted content of an item that has only begun cannot be sent back.
        yield self._added(item | self._encrypted(item, whole=False))
        yield "response.reasoning_summary_part.added", place | {"part": part | {"text": ""}}
        for piece in pieces(text):
            yield "response.reasoning_summary_text.delta", place | {"delta": piece}
        yield "response.reasoning_summary_text.done", place | {"text": text}
        yield "response.reasoning_summary_part.done", place | {"part": part}
        yield self._done(item | {"summary": [part]} | self._encrypted(item))

    def _message(self, is_last):
        phase = "final_answer" if is_last else "commentary"
        item = {"id": _new_id("msg"), "type": "message", "role": "assistant", "phase": phase}
        self.issued.phases[item["id"]] = phase
        place = self._place(item, content_index=0)
        part = {"type": "output_text", "annotations": [], "logprobs": [], "text": ""}
        yield self._added(item | {"status": "in_progress", "content": []})
        yield "response.content_part.added", place | {"part": part}
        said = []
        for piece in pieces(self.answer.text):
            if isinstance(piece, Gate):
                yield piece
            else:
                said.append(piece)
                yield "response.output_text.delta", place | {"delta": piece, "logprobs": []}
        part = part | {"text": "".join(said)}
        yield "response.output_text.done", place | {"text": part["text"], "logprobs": []}
        yield "response.content_part.done", place | {"part": part}
        yield self._done(item | {"status": self._status(is_last), "content": [part]})

    def _call(self, call, is_last):
        call_id = f"call_{secrets.token_hex(12)}" if call.id is None else call.id
        item = {"id": _new_id("fc"), "type": "function_call", "call_id": call_id, "name": call.tool}
        place = self._place(item)
        yield self._added(item | {"status": "in_progress", "arguments": ""})
        for half in halves(call.written):
            yield "response.function_call_arguments.delta", place | {"delta": half}
        yield "response.function_call_arguments.done", place | {"arguments": call.written}
        yield self._done(item | {"status": self._status(is_last), "arguments": call.written})
