"""Why a run or a model call failed, and which failures are tried again."""

from typing import Literal, TypeAlias

from wakeline.kernel.types.messages import Value

FailureKind: TypeAlias = Literal[
    "provider",
    "provider_stream",
    "provider_rate_limited",
    "provider_permanent",
    "truncated",
    "content_filter",
    "empty_reply",
    "hook",
    "storage",
    "max_steps",
    "budget",
    "compaction",
    "invalid_output",
    "invalid_prompt",
    "unknown_agent",
    "key_conflict",
    "busy",
    "limit",
    "deadline",
    "crash_loop",
    "worker_lost",
    "runtime",
    "unsupported_target",
    "unsupported_persistence",
    "capability_mismatch",
    "nested_scope_mismatch",
    "stale_branch",
    "settled_branch",
    "deleted",
    "unavailable",
    "workflow",
    "nondeterministic",
]

RETRIED: frozenset[FailureKind] = frozenset({"provider", "provider_stream", "provider_rate_limited"})

FIRST_BACKOFF_MS = 200
MAX_BACKOFF_MS = 30_000


class Mismatch(Value, frozen=True):
    """One thing that a run needs and its backend lacks."""

    dimension: str
    """The field of `BackendProfile` that falls short."""
    required: str
    """The level that the run needs."""
    actual: str
    """The level that the backend has."""


class Failure(Value, frozen=True):
    """Why a run or a model call failed.

    Attributes:
        kind: A word to branch on, such as `provider`, `budget` or `deadline`. A later release may add kinds.
        message: The cause, in words.
        mismatches: For the kind `capability_mismatch`, what the backend lacks.
    """

    kind: str
    message: str
    mismatches: tuple[Mismatch, ...] = ()


def backoff_ms(attempt: int, jitter: float) -> int:
    """The wait after failed attempt number `attempt`; `jitter`, from 0 to 1, adds up to a half."""
    doubled = FIRST_BACKOFF_MS << min(attempt - 1, 16)
    return int(min(doubled, MAX_BACKOFF_MS / 1.5) * (1 + jitter / 2))
