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
    """The agent that a prompt, a delegate call or a handoff asks for."""

    agent: str
    target: Target
    version: str | None = None
    overrides: Overrides | None = None


@dataclass(frozen=True)
class Plan:
    """A resolver's choice. Omitted fields keep their requested values; the version defaults to the newest.

    Args:
        agent: The name of a published agent, or one that was given to the worker: the plan is replayable.
            Any other `Agent` makes it live-only.
        overrides: A dict that may hold `model`, `temperature`, `max_output_tokens` and `reasoning_effort`.
        target: `root`, `delegate` or `handoff`. A target that differs from the request's is refused.
    """

    agent: Agent | str
    _: KW_ONLY
    version: str | None = None
    overrides: Mapping[str, Any] | None = None
    target: Target | None = None


class Resolver:
    """Subclass it and define `resolve`. Set `pins = True` if a sender may name a version through it."""

    pins: bool = False

    def resolve(self, ctx: ToolContext, request: PlanRequest, /) -> Plan | Awaitable[Plan]:
        """Return the plan for a request. The method may be plain or async."""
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
