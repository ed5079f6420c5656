"""Keeps all the live model calls of a replay within one budget.

A call first holds the most that it can cost, and its reply is capped at that.
"""

import asyncio
import bisect
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from wakeline.kernel.history.token_estimates import BYTES_PER_TOKEN, block_tokens
from wakeline.kernel.run.billing import estimated_usage
from wakeline.kernel.run.budgets import LONGEST_REPLY, SHORTEST_REPLY, USUAL_CAP, unpriced
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.messages import Reply, Usage
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.models.base import Connection, ModelFailure

USED_UP = "the budget is used up"


class LiveBudget:
    def __init__(self, total: Budget) -> None:
        self.total, self.spent, self.is_used_up = total, Usage(), False
        self._runs, self._calls = list[Usage](), list[Usage]()
        self._changed = asyncio.Condition()
        self._hidden_tokens: int | None = None
        """The most that a provider has been seen to add to a request."""

    def room_for_run(self, recorded: Usage) -> contextlib.AbstractAsyncContextManager[None]:
        """Near the budget's end runs go one at a time, or it would leave many of them half done."""
        return self._holding(self._runs, recorded + recorded + Usage(output_tokens=USUAL_CAP))

    async def call(
        self,
        complete: Callable[[ModelRequest], Awaitable[Reply]],
        request: ModelRequest,
        model: Connection,
        recorded_input: int,
    ) -> Reply:
        """Raises a ModelFailure of the kind `budget` if too little is left for the whole reply."""
        if self.total.usd is not None and model.cost is None:  # A resolver has built its agent.
            raise ModelFailure("provider_permanent", unpriced(request.model))

        def priced(usage: Usage) -> Usage:
            return usage.replace(usd=model.cost(usage)) if model.cost and usage.usd is None else usage

        def most(cap: int) -> Usage:
            written = Usage(longest_input, cap, cache_write_tokens=longest_input)
            return max(priced(Usage(longest_input, cap)), priced(written), key=lambda each: each.usd or 0)

        # No token is shorter than a byte.
        size = (guess := estimated_usage(request, "").input_tokens) * BYTES_PER_TOKEN
        hidden = recorded_input if self._hidden_tokens is None else self._hidden_tokens
        longest_input = max(size + hidden, recorded_input)
        own_cap = request.max_output_tokens or model.reply_cap
        longest = own_cap or (LONGEST_REPLY if self._fits(most(LONGEST_REPLY)) else USUAL_CAP)
        async with self._holding(self._calls, most(longest)):
            cap = bisect.bisect(range(1, longest + 1), False, key=lambda each: not self._fits(most(each)))
            if self.is_used_up or cap < min(longest, SHORTEST_REPLY):
                self.is_used_up = True
                raise ModelFailure("budget", USED_UP)
            if is_capped := cap < (own_cap or LONGEST_REPLY):
                # With no cap of its own, the model's limit is not known, and it may refuse a higher one.
                request = request.replace(max_output_tokens=cap if own_cap else min(cap, USUAL_CAP))
            try:
                reply = await complete(request)
            except ModelFailure as failure:
                is_billed = failure.kind == "provider_stream"
                self.spent += priced(failure.usage) if failure.usage else most(cap) if is_billed else Usage()
                raise
            usage = reply.usage
            if not (usage and usage.total_tokens):
                usage = Usage(guess, block_tokens(reply.blocks), estimated=True)
            self.spent += priced(usage)
            self._hidden_tokens = max(self._hidden_tokens or 0, usage.input_tokens - size)
        if reply.stop_reason == "length" and is_capped:
            raise ModelFailure("budget", USED_UP)
        return reply

    def _fits(self, *amounts: Usage) -> bool:
        whole, tokens, usd = sum(amounts, self.spent), self.total.total_tokens, self.total.usd
        return (tokens is None or whole.total_tokens <= tokens) and (usd is None or (whole.usd or 0) <= usd)

    @contextlib.asynccontextmanager
    async def _holding(self, held: list[Usage], amount: Usage) -> AsyncIterator[None]:
        """Wait until the amount fits beside the others, or there are no others."""
        async with self._changed:
            await self._changed.wait_for(lambda: not held or self._fits(amount, *held))
            held.append(amount)
        try:
            yield
        finally:
            held.remove(amount)
            async with self._changed:
                self._changed.notify_all()
