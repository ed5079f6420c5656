"""An agent's settings for compaction."""

from dataclasses import dataclass
from typing import Any

from wakeline.kernel.types.definition import KEEP_TOKENS, Definition
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.models.base import Model
from wakeline.workers.models.names import ModelLike, model_from


@dataclass(frozen=True, kw_only=True)
class Compaction:
    """When a summary takes the place of a session's oldest messages in requests. The transcript stays whole.

    Args:
        at_tokens: Before a request larger than this. It always happens when a provider says "too long".
        keep_tokens: How much of the newest messages stays word for word, up to half of the history.
        model: The one that writes the summary. The default is the agent's.
    """

    at_tokens: int | None = None
    keep_tokens: int = KEEP_TOKENS
    model: ModelLike | None = None

    def __post_init__(self) -> None:
        counts = {
            "at_tokens": 1 if self.at_tokens is None else self.at_tokens,
            "keep_tokens": self.keep_tokens,
        }
        for name, value in counts.items():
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
