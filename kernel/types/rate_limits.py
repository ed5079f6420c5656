"""The rate limits of a provider account."""

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import Value

_MOST = 10**12
_LONGEST_NAME = 100


class RateLimits(Value, frozen=True, kw_only=True):
    """A model's `limits`, which all workers of a namespace keep to together. Every model call counts.

    Limits hold for all of a worker's models with the same account, including those given as strings. Two that
    give one account different limits are a `SetupError`. Workers that differ, as during a deploy, share the
    count and each uses its own figures, but a queue moves by the strictest. A worker with no limits is not
    counted.

    A call that can start within 1.5 s waits on its worker. Any other joins the account's queue, and runs its
    `before_model` hooks again when its turn comes. A shadow is dropped instead. `requests_per_minute` adds
    one Redis round trip to a call, and the other limits add two. On a Cluster, all accounts are on one node.

    A dead worker's calls stop counting as concurrent after one lease, and so do all calls if Redis is away
    that long. A failover can let a few extra calls through. If it loses a run's place in the queue, the run
    asks again after 30 s plus a second for each call that was ahead, and within 10 minutes.

    Args:
        requests_per_minute: Calls start evenly spaced at 95% of this, since providers also count by the
            second.
        tokens_per_minute: The most tokens in any 60 seconds. A call counts as its input plus its output, but
            for OpenAI's protocols as at least its output cap, and for Anthropic without cached input. Until
            it reports its usage, it counts as its estimated input plus the size of recent replies.
        concurrent_calls: The most calls in flight at once.
        account: Models with the same account share one count. The default is the provider, host and model, as
            in `openai:api.openai.com/NAME`. It is stored and logged, so it must not be a secret.
    """

    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    concurrent_calls: int | None = None
    account: str | None = None

    def __post_init__(self) -> None:
        for name in ("requests_per_minute", "tokens_per_minute", "concurrent_calls"):
            value = getattr(self, name)
            if value is not None and not (type(value) is int and 0 < value <= _MOST):
                raise SetupError(f"RateLimits: `{name}` is {value!r}. Give a whole number from 1 to 10**12.")
        account = self.account
        if account is not None and not (
            isinstance(account, str) and account.isprintable() and 0 < len(account) <= _LONGEST_NAME
        ):
            raise SetupError(f"RateLimits: `account` must be a name of 1 to {_LONGEST_NAME} characters.")


def checked_limits(limits: RateLimits | None) -> RateLimits | None:
    if not isinstance(limits, RateLimits | None):
        raise SetupError(
            f"A model's `limits` is a {type(limits).__name__}. Give RateLimits(requests_per_minute=...)."
        )
    return limits
