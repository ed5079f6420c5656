"""How a model's calls count against its provider's limits."""

import hashlib
from dataclasses import dataclass

from wakeline.kernel.run.billing import estimated_usage
from wakeline.kernel.types.messages import Usage
from wakeline.kernel.types.rate_limits import RateLimits
from wakeline.kernel.types.request import ModelRequest

TENANT_MARK = "#"


@dataclass(frozen=True)
class Meter:
    """`account` is stored in Redis, so it must contain no part of an API key.

    `counts_cap`: a call takes at least its output cap, as with OpenAI. `cached_is_free`: tokens read from the
    prompt cache are free, as with Anthropic. `is_per_tenant`: a function gives the credentials, so each
    tenant has an account of its own.
    """

    account: str
    limits: RateLimits | None
    counts_cap: bool = False
    cached_is_free: bool = False
    is_per_tenant: bool = False

    def account_of(self, tenant: str | None) -> str:
        if not (self.is_per_tenant and tenant):
            return self.account
        # Limited tokens see accounts, and must not learn their tenant's name.
        return f"{self.account}{TENANT_MARK}{hashlib.sha256(tenant.encode()).hexdigest()[:16]}"

    def expected_input(self, request: ModelRequest) -> int:
        if self.cached_is_free:
            # All that came before the last reply was in the previous request, and so should be in the cache.
            for place in reversed(range(len(request.messages))):
                if request.messages[place].role == "assistant":
                    return estimated_usage(ModelRequest(request.messages[place:]), "").input_tokens
        return estimated_usage(request, "").input_tokens

    def counted(self, request: ModelRequest, usage: Usage) -> int:
        tokens = usage.total_tokens - (usage.cached_tokens if self.cached_is_free else 0)
        return max(tokens, (self.counts_cap and request.max_output_tokens) or 0)
