"""Guesses which part of a request made a provider refuse it.

An error's text only decides which repair is tried first. `kernel/model_calls/refusals.py` tries the rest.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from wakeline.kernel.history.repairs import Refusal
from wakeline.workers.models.base import ModelFailure
from wakeline.workers.models.wire.output_schemas import STRUCTURED_OUTPUT

TOO_LONG = Refusal(("length",), ("failed_turns",))
FILTERED = Refusal(("failed_turns",))

# A hyphen next to the word makes it part of a model's name.
_ABOUT_IMAGES = (
    r"(?<![a-z-])(images?|vision|multi-?modal|pixels|media|download(ing)?|documents?|files?|pdfs?)(?![a-z-])"
)
_SUSPECTS = {
    "temperature": r"temperature|sampling",
    "reasoning_effort": r"effort|adaptive|thinking.{0,20}(type|level|budget)",
    "native": r"thinking|thought|signature|reasoning|encrypted|container|\bitem\b",
    "old_images": _ABOUT_IMAGES,
    "length": r"(?!)",
    "new_images": _ABOUT_IMAGES,
    "failed_turns": r"policy|flagged",
}
# Some providers say these with a 400. No repair helps.
_WRONG_KEY_OR_MODEL = re.compile(
    r"api[ _-]?key|model_not_found|(invalid|unknown|no such|unsupported|not a valid) model"
    r"|\bmodel:? (\S+ )?(does not exist|not exist|(is |was )?not found|is invalid|has been decommissioned)",
    re.IGNORECASE,
)


def refusal_of(status: int, message: str) -> Refusal:
    # An error may quote an image's URL, with any words in it.
    message = re.sub(r"https?://\S+", "", message)
    if status in (401, 402) or _WRONG_KEY_OR_MODEL.search(message):
        return Refusal()
    if status == 413:
        return Refusal(("old_images", "length", "new_images"), ("failed_turns",))
    # Anthropic refuses a cap that is below the tokens set aside for thinking.
    if "max_tokens" in message and "budget_tokens" in message:
        return Refusal(("short_cap",))
    named = _named(_SUSPECTS, message)
    is_about_request = status in (400, 422)
    return Refusal(named, tuple(each for each in _SUSPECTS if is_about_request and each not in named))


def with_settings(failure: ModelFailure, settings: Mapping[str, str]) -> ModelFailure:
    """Add the adapter's own `settings` to the suspects. Each has a regex for the errors that blame it."""
    refusal = failure.refusal
    if "native" not in (*refusal.named, *refusal.others):
        return failure
    named = _named(settings, failure.message)
    unnamed = (STRUCTURED_OUTPUT,) if STRUCTURED_OUTPUT in settings.keys() - named else ()
    return replace(failure, refusal=Refusal(named + refusal.named, unnamed + refusal.others))


def _named(patterns: Mapping[str, str], message: str) -> tuple[str, ...]:
    return tuple(name for name, pattern in patterns.items() if re.search(pattern, message, re.IGNORECASE))
