"""Build a reply from the chunks of a Chat Completions stream."""

from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import Block, JsonObject, Native, Reply, StopReason, Text, Usage
from wakeline.workers.models.base import Emit
from wakeline.workers.models.http.protocol import StreamParser
from wakeline.workers.models.openai.calls import Calls
from wakeline.workers.models.openai.reasoning import Reasoning
from wakeline.workers.models.wire.assembly import StreamedText, event_object, label, stop_reason
from wakeline.workers.models.wire.classify import stream_failure
from wakeline.workers.models.wire.lenient_json import as_count, as_object, as_objects, as_text

STOP_REASONS: dict[str, StopReason] = {
    "stop": "stop",
    "tool_calls": "stop",
    "function_call": "stop",
    "length": "length",
    "content_filter": "content_filter",
    # Together's and Hugging Face's servers
    "eos": "stop",
    "eos_token": "stop",
    "stop_sequence": "stop",
    # Mistral, when the context window is full
    "model_length": "length",
    # Gateways that pass Anthropic's reasons on
    "end_turn": "stop",
    "tool_use": "stop",
    "max_tokens": "length",
    "refusal": "content_filter",
}


class ChunkParser(StreamParser):
    def __init__(self, provider: str, emit: Emit) -> None:
        super().__init__(provider, emit)
        self._text = StreamedText("text", emit, self.size)
        self._reasoning = Reasoning(emit, self.size)
        self._calls = Calls(self.size)
        self._refusal: list[str] = []
        self._finish = self._model = self._response_id = ""

    def feed(self, event: str, data: str) -> None:
        if data.strip() == "[DONE]":
            self.ended = True
            return
        chunk = event_object(event, data)
        self._model = self._model or as_text(chunk.get("model"))
        self._response_id = self._response_id or as_text(chunk.get("id"))
        self.billing.service_tier = as_text(chunk.get("service_tier")) or self.billing.service_tier
        self._add_usage(as_object(chunk.get("usage") or as_object(chunk.get("x_groq")).get("usage")))
        if event == "error" or chunk.get("error") or chunk.get("object") == "error":
            raise stream_failure(chunk)
        for choice in as_objects(chunk.get("choices")):
            if not choice.get("index"):
                self._add_choice(choice)

    def _add_choice(self, choice: JsonObject) -> None:
        # Moonshot puts usage in the choice, and OpenRouter some errors.
        self._add_usage(as_object(choice.get("usage")))
        if choice.get("error"):
            raise stream_failure(choice)
        delta = as_object(choice.get("delta"))
        self._reasoning.add_delta(delta)
        self._text.add(as_text(delta.get("content")))
        for part in as_objects(delta.get("content")):
            if part.get("type") == "thinking":
                self._reasoning.add_content_part(part)
            else:
                self._text.add(as_text(part.get("text")))
        for fragment in as_objects(delta.get("tool_calls")):
            self._calls.add(fragment)
        if refusal := as_text(delta.get("refusal")):
            self.size.add(len(refusal))
            self._refusal.append(refusal)
        # A gateway's final "stop" must not overwrite an earlier error or cut-off.
        if STOP_REASONS.get(self._finish or "stop") == "stop":
            # Gemini adds a cause, as in "content_filter: PROHIBITED_CONTENT".
            self._finish = as_text(choice.get("finish_reason")).lower().partition(":")[0] or self._finish

    def _add_usage(self, usage: JsonObject) -> None:
        if not usage:
            return
        details = as_object(usage.get("prompt_tokens_details"))
        prompt = as_count(usage.get("prompt_tokens"))
        # xAI and Gemini count reasoning only in the total.
        output = max(as_count(usage.get("completion_tokens")), as_count(usage.get("total_tokens")) - prompt)
        cached = (
            details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
        )
        if prompt or output:
            self.usage = Usage(prompt, output, as_count(cached), as_count(details.get("cache_write_tokens")))

    def reply(self) -> Reply:
        calls = self._calls.blocks()
        blocks: list[Block] = []
        if thinking := self._reasoning.block(beside_calls=bool(calls)):
            blocks.append(thinking)
        if text := self._text.finish():
            blocks.append(Text(text))
        blocks += calls
        stop = stop_reason(self._finish, STOP_REASONS, ended=self.ended, blocks=blocks)
        if self._refusal:
            blocks.append(Native({"refusal": storable_text("".join(self._refusal))}))
            stop = "content_filter"
        return Reply(
            tuple(blocks), stop, self._provider, label(self._model), label(self._response_id), self.usage
        )
