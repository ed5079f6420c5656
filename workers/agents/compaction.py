"""An agent's settings for compaction."""

from dataclasses import dataclass
from typing import Any

from wakeline.kernel.types.definition import KEEP_TOKENS, Definition
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.models.base import Model
from wakeline.workers.models.registry import ModelLike, model_from


@dataclass(frozen=True, kw_only=True)
class Compaction:
    """Settings for replacing a session's oldest messages with a summary in requests. The transcript is kept.

    The cut is made between turns. If one turn is most of the history, it is made between that turn's tool
    rounds, and the turn's prompt stays unless it is over half of the history. The newest result is summarised
    only after a refusal, when nothing else would make room. A prompt that has no reply yet is never
    summarised, so one that is too long by itself fails its run as `compaction`. So does a summary that is
    empty, or no shorter than what it replaces.

    The summary is a branch with the purpose `summary`. It is retried, passes the model hooks, and is not
    streamed. A history that is too long for one request is summarised in parts. The result is logged as
    `context_compacted`, and a fork starts from it. Variants, shadows and remote backends never compact.

    Args:
        at_tokens: Compact before a request that is estimated to be larger, if that frees a quarter of it. A
            request that the provider refuses as too long is compacted in any case.
        keep_tokens: How much of the newest messages stays word for word. At most half of the history stays,
            or a quarter after a refusal.
        model: The model that writes the summary. The default is the agent's.
    """

    at_tokens: int | None = None
    keep_tokens: int = KEEP_TOKENS
    model: ModelLike | None = None

    def __post_init__(self) -> None:
        at_tokens = 1 if self.at_tokens is None else self.at_tokens
        for name, value in (("at_tokens", at_tokens), ("keep_tokens", self.keep_tokens)):
            if type(value) is not int or not 0 < value < 2**53:
                raise SetupError(f"Compaction's `{name}` is {value!r}. Give a whole number from 1.")


WHEN_TOO_LONG = Compaction()


def summariser_of(owner: str, compaction: Any) -> Model | None:
    if not isinstance(compaction, Compaction | None):
        raise SetupError(f"{owner}: `compaction` takes `Compaction(at_tokens=)` or None, not {compaction!r}.")
    return model_from(compaction.model) if compaction and compaction.model is not None else None


def with_compaction(
    definition: Definition, compaction: Compaction | None, summariser: Model | None
) -> Definition:
    if compaction is None:
        return definition.replace(compacts=False)
    return definition.replace(
        compact_at_tokens=compaction.at_tokens,
        compact_keep_tokens=compaction.keep_tokens,
        summariser=summariser.name if summariser else None,
    )
