"""The rate limits of a provider account."""

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import Value

_MOST = 10**12
_LONGEST_NAME = 100


class RateLimits(Value, frozen=True, kw_only=True):
    """A model's `limits`, which all workers of a namespace keep together. What is left out is not limited.

    Args:
        requests_per_minute: Calls start evenly spaced, 5% further apart than this allows.
        tokens_per_minute: In any 60 seconds, counted as the model's provider counts them.
        concurrent_calls: The calls in flight at once.
        account: Models with the same account share one count. By default each model of a host has its own.
            It is stored and logged, so it must be no secret.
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
