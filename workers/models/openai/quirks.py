"""How servers differ in the requests that they accept. The parser handles differences in replies."""

import re
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

MaxTokensField: TypeAlias = Literal["max_tokens", "max_completion_tokens"]


@dataclass(frozen=True)
class Quirks:
    # Older servers silently ignore the newer field, so the cap would not apply.
    max_tokens_field: MaxTokensField = "max_tokens"
    # Some servers need their ids back as they were: with colons (Kimi), or long and holding a signature.
    legal_id: re.Pattern[str] = re.compile(r"[!-~]+")
    asks_for_usage: bool = True
    user_may_follow_tool: bool = True
    calls_need_reasoning: bool = False
    calls_need_signature: bool = False
    # vLLM and Ollama apply an output schema to the whole reply, so the model can then call no tool.
    schema_allows_calls: bool = False


# OpenAI's reasoning models refuse `max_tokens`, and all its models refuse a longer id.
OPENAI = Quirks(
    max_tokens_field="max_completion_tokens", legal_id=re.compile(r"[!-~]{1,40}"), schema_allows_calls=True
)

BY_DOMAIN = {
    "api.openai.com": OPENAI,
    "openai.azure.com": OPENAI,
    # Reports usage unasked, and refuses fields that it does not know.
    "mistral.ai": Quirks(asks_for_usage=False),
    # In thinking mode it wants `reasoning_content` beside all calls, even those that another model made.
    "api.deepseek.com": Quirks(calls_need_reasoning=True),
    # Gemini 3 wants a thought signature on calls, and accepts a fixed placeholder for other models' calls.
    "generativelanguage.googleapis.com": Quirks(calls_need_signature=True),
}

# These rules belong to Mistral's chat template, so they hold wherever its models are served.
MISTRAL_MODEL = re.compile(r"(mi|mini|magi|dev|code)stral|(mi|pi|vo)xtral", re.IGNORECASE)
MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
# On another host, these are behind a gateway to OpenAI.
GPT_MODEL = re.compile(r"(^|/)gpt-\d")


def quirks_of(host: str, model: str) -> Quirks:
    known = [quirks for domain, quirks in BY_DOMAIN.items() if f".{host}".endswith(f".{domain}")]
    quirks = known[0] if known else Quirks()
    if MISTRAL_MODEL.search(model) or host.endswith(".mistral.ai"):
        return replace(quirks, legal_id=MISTRAL_ID, user_may_follow_tool=False)
    return replace(quirks, schema_allows_calls=True) if GPT_MODEL.search(model) else quirks
