"""What a model's tokens cost, from the user's `Price` or from the tables of `genai-prices`."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, TypeAlias

import msgspec

from wakeline.kernel.rules import Cost
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import Usage, Value


class Price(Value, frozen=True, kw_only=True):
    """What a model's tokens cost, in US dollars for a million tokens. It holds for every service tier.

    A model with no `price` uses the tables of `genai-prices`, if the extra `prices` is installed. They are
    searched by the model's name and base URL, and an unknown server counts as a proxy of OpenAI or Anthropic.
    The tables price the reported tier or speed, web searches and Anthropic's one-hour cache writes. OpenAI's
    12-hour writes count as ordinary ones.

    Args:
        input: The price of input tokens.
        output: The price of output tokens, including reasoning.
        cached: The price of input that is read from the cache. The default is `input`.
        cache_write: The price of input that is written to the cache. The default is `input`.
    """

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            is_left_out = value is None and name.startswith("cache")
            if not is_left_out and not (type(value) in (int, float) and 0 <= value < 2**53):
                raise SetupError(f"A price's `{name}` is {value!r}. Give dollars a million tokens, from 0.")


@dataclass
class Billing:
    """What decides a call's price besides its tokens. `hour_writes` are cache writes that last an hour."""

    service_tier: str = ""
    speed: str = ""
    hour_writes: int = 0
    web_searches: int = 0

    def cost(self, pricing: "Pricing") -> Cost:
        """A cost function for estimates. If `hour_writes` is set, all cache writes are priced as hourly."""
        return lambda usage: pricing(
            usage, replace(self, hour_writes=self.hour_writes and usage.cache_write_tokens)
        )


Pricing: TypeAlias = Callable[[Usage, Billing], float]


def checked_price(price: Any) -> Price | None:
    if not isinstance(price, Price | None):
        raise SetupError(f"`price` takes `Price(input=, output=)`, not {price!r}.")
    return price


def cost_from_price(price: Price) -> Cost:
    cached = price.input if price.cached is None else price.cached
    written = price.input if price.cache_write is None else price.cache_write

    def cost(usage: Usage) -> float:
        fresh = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
        of_input = fresh * price.input + usage.cached_tokens * cached + usage.cache_write_tokens * written
        return (of_input + usage.output_tokens * price.output) / 1e6

    return cost


def pricing_of(price: Price | None, vendor: str, model: str, url: str) -> Pricing | None:
    """Use `price`, or else the listed price at `url`. An unlisted server counts as the vendor's proxy."""
    if price:
        cost = cost_from_price(price)
        return lambda usage, _: round(cost(usage), 12)
    if find_spec("genai_prices") is None:
        return None
    import genai_prices

    for where in ({"provider_api_url": url}, {"provider_id": vendor}):
        with contextlib.suppress(LookupError):
            found = genai_prices.calc_price(genai_prices.Usage(), model, **where)  # type: ignore[call-overload]
            break
    else:
        return None

    def listed(usage: Usage, billing: Billing) -> float:
        counts = genai_prices.Usage(
            # The library refuses parts that exceed their whole, and some servers report such.
            input_tokens=max(usage.input_tokens, usage.cached_tokens + usage.cache_write_tokens),
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cache_write_1h_tokens=min(billing.hour_writes, usage.cache_write_tokens),
            output_tokens=usage.output_tokens,
            web_searches=billing.web_searches,
        )
        context = {"service_tier": billing.service_tier, "speed": billing.speed}
        return round(
            float(found.model.calc_price(counts, found.provider, price_context=context).total_price), 12
        )

    return listed
