"""Keeps the delegates under one run, at any depth, within `max_descendants`."""

from wakeline.kernel.effects import CheckCall
from wakeline.kernel.run.call_results import PARENT_HAS_ENDED, TOO_MANY_DELEGATES
from wakeline.kernel.run.delegation import context_bytes
from wakeline.kernel.types.failures import Failure
from wakeline.store.connection.link import CommandError
from wakeline.store.sessions import lineage
from wakeline.workers.runtime.services import Services

# Each child stores the context again, so a large one makes it count as several.
_CONTEXT_BYTES_PER_COUNT = 256 << 10
_MAX_REFUSALS = 1000


async def refusal(services: Services, session: str, effect: CheckCall) -> str | Failure | None:
    """Count a delegate's call. If it may not start: why, for the model, or the failure that ends its run.

    Descendants that call on after many refusals fail, or each would store refusals until its `max_steps`.
    """
    most, weight = (
        services.limits.max_descendants,
        1 + context_bytes(effect.context) // _CONTEXT_BYTES_PER_COUNT,
    )
    root_session, root_run = effect.root or (session, effect.run)
    try:
        refused = await lineage.count_descendant(services.store, root_session, root_run, weight, most)
    except CommandError:
        refused = None  # A damaged root fails when a worker loads it.
    if refused is None:
        return PARENT_HAS_ENDED
    if not refused:
        return None
    reason = f"one run may have {most:,} delegates under it in all {TOO_MANY_DELEGATES}"
    if weight > 1:
        reason += f", and each counts as {weight} because of the size of the `context`"
    if effect.root and refused > _MAX_REFUSALS:
        return Failure("limit", f"Models kept delegating, but {reason}. Look for a loop.")
    return f"Not run: {reason}. Do it yourself."
