"""Resolvers: a user's code that picks, or builds, the agent for a request."""

from collections.abc import Awaitable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.plans import Overrides, Target
from wakeline.workers.agents.agent import Agent
from wakeline.workers.common.context import ToolContext


@dataclass(frozen=True, kw_only=True)
class PlanRequest:
    """What a resolver is asked to plan.

    Attributes:
        agent: The name of the agent that was asked for.
        target: Who asks: `root` for a prompt, `delegate` for a delegate's call, or `handoff`.
        version: The version that the sender named, if any.
        overrides: The settings that the sender gave for this run, if any.
    """

    agent: str
    target: Target
    version: str | None = None
    overrides: Overrides | None = None


@dataclass(frozen=True)
class Plan:
    """A resolver's choice of the agent for a run. What you leave out stays as it was requested.

    Args:
        agent: The name of a published agent, or an `Agent` that the worker was given. Any worker can then
            finish the run. Any other `Agent` exists only in this process, which needs the policy `embedded`.
        version: The agent's version. If nobody names one, the run gets what any new run would.
        overrides: A dict that may hold `model`, `temperature`, `max_output_tokens` and `reasoning_effort`.
        target: `root`, `delegate` or `handoff`. A target that differs from the request's is refused.
    """

    agent: Agent | str
    _: KW_ONLY
    version: str | None = None
    overrides: Mapping[str, Any] | None = None
    target: Target | None = None


class Resolver:
    """Picks the agent for a request, for example by tenant. Subclass it, and define `resolve`.

    Give all workers the same resolvers, in a dict by name. A sender picks one with `resolver=NAME`. The one
    named `default` replaces the built-in resolver, also for delegates and handoffs.

    Attributes:
        pins: Whether a sender may name a `version` through this resolver.
    """

    pins: bool = False

    def resolve(self, ctx: ToolContext, request: PlanRequest, /) -> Plan | Awaitable[Plan]:
        """Return the plan for a `request`. The sender's context is in `ctx`. The method may be async.

        If it raises, or takes longer than the limit `hook_seconds`, the run fails as `runtime`.
        """
        raise NotImplementedError


def checked_resolvers(resolvers: Any) -> dict[str, Resolver]:
    if resolvers is None:
        return {}
    if not isinstance(resolvers, Mapping) or not all(isinstance(name, str) for name in resolvers):
        raise SetupError('`resolvers` is a dict by name, such as {"default": Mine()}.')
    for name, resolver in resolvers.items():
        if not isinstance(resolver, Resolver) or type(resolver).resolve is Resolver.resolve:
            raise SetupError(
                f"Resolver {name!r} must be an instance of a Resolver subclass that defines `resolve`."
            )
    return dict(resolvers)
