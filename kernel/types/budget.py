"""An amount that a run may spend."""

import math

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import Value


class _BadAmount(SetupError, ValueError):
    """Also a ValueError, so that a decoder reports it like any other wrong field."""


class Budget(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The most that one run may spend, with its retries, routers, drafts, shadows, summaries and children."""

    total_tokens: int | None = None
    """The most input and output tokens together."""
    usd: float | None = None
    """The most US dollars. Every model of the agent then needs a price."""

    def __post_init__(self) -> None:
        tokens, usd = self.total_tokens, self.usd
        if tokens is None and usd is None:
            raise _BadAmount("A budget needs `total_tokens`, `usd` or both.")
        if tokens is not None and not (type(tokens) is int and 0 <= tokens < 2**53):
            raise _BadAmount(f"A budget's `total_tokens` is {tokens!r:.40}. Give a whole number from 0.")
        if usd is not None and not (type(usd) in (int, float) and 0 <= usd < 2**53):
            raise _BadAmount(f"A budget's `usd` is {usd!r:.40}. Give a number of dollars from 0.")

    def __str__(self) -> str:
        tokens = [] if self.total_tokens is None else [f"{self.total_tokens:,} tokens"]
        return " and ".join(tokens + ([] if self.usd is None else [dollars(self.usd)]))


def dollars(usd: float) -> str:
    """Format an amount with its cents, or with three significant digits if it is below a dollar."""
    places = 2 - math.floor(math.log10(usd)) if 0 < usd < 1 else 2
    whole, _, fraction = f"{usd:,.{places}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0').ljust(2, '0')}"


def effective_budget(asked: Budget | None, *bounds: Budget | None) -> Budget:
    """The budget that applies. Each amount is what the sender asked for, or else the lowest bound."""

    def amount(name: str) -> float | None:
        given = [value for each in bounds if (value := getattr(each, name, None)) is not None]
        wanted: float | None = getattr(asked, name, None)
        return min(given, default=None) if wanted is None else wanted

    tokens = amount("total_tokens")
    return Budget(total_tokens=None if tokens is None else int(tokens), usd=amount("usd"))
