"""The agent's definition and the worker's settings, as `decide` reads them."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from wakeline.kernel.admission.resolution import Policy
from wakeline.kernel.requests.call_config import (
    READ_RESULT,
    CallConfig,
    call_config_of,
    fallback_chains,
    models_of,
)
from wakeline.kernel.state.state import AbandonedTask, State
from wakeline.kernel.types.definition import Definition, ToolSpec, version_of
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import ToolUse, Usage, Value
from wakeline.kernel.types.plans import RunOptions, names_custom_resolver
from wakeline.kernel.types.steps import WORKFLOW

Cost: TypeAlias = Callable[[Usage], float]
"""In US dollars."""


class ReplyCaps(Value, frozen=True):
    """A model's output caps: it sends `own` by default, and a budget sets none above `highest`."""

    own: int | None
    highest: int | None = None


class WorkerRules(Value, frozen=True):
    """The worker's own settings. `task_backends` are the kinds of backend whose work can be cancelled."""

    policy: Policy = "persistent"
    replaces_resolver: bool = False
    task_backends: frozenset[str] = frozenset()


_PLAIN_HOST = WorkerRules()


class Rules:
    """The agent that a lease holder serves, with what the kernel looks up on every step."""

    def __init__(
        self,
        definition: Definition,
        limits: Limits,
        host: WorkerRules = _PLAIN_HOST,
        version: str = "",
        *,
        is_published: bool = True,
        costs: Mapping[str, Cost] | None = None,
        reply_caps: Mapping[str, ReplyCaps] | None = None,
        is_down: Callable[[str, str | None], bool] = lambda slot, tenant: False,
    ) -> None:
        """`version` is needed if `definition` differs from the one that was published under it.

        `costs` and `reply_caps` are keyed by slot; a model with no known price has no cost. `is_down` says
        whether the workers believe that a slot's model is down for a tenant.
        """
        self.costs = costs or {}
        self.reply_caps = reply_caps or {}
        self.is_down = is_down
        self.models = models_of(definition)
        self.fallback_chains = fallback_chains(definition)
        self.unpriced = [name for slot, name in self.models.items() if slot not in self.costs]
        self.definition = definition
        self.limits = limits
        self.host = host
        self.version = version or version_of(definition)
        self.is_published = is_published
        self.tools = {READ_RESULT.name: READ_RESULT} | definition.all_tools
        self.is_workflow = definition.backend == WORKFLOW
        points = {point for hook in definition.hooks for point in hook.points}
        self.edits_requests = "before_model" in points
        self.edits_results = "after_tool" in points
        self.checks_calls = "before_tool" in points
        has_routed_skill = any(each.routed for each in definition.skills)
        self.routes = bool(definition.states) or definition.strategy != "none" or has_routed_skill
        self._plain = call_config_of(definition, State())

    def call_config(self, state: State) -> CallConfig:
        run = state.run
        is_special = run and (
            run.branch.part or run.plan.overrides or run.sender.parent or run.sender.options.client_tools
        )
        if self.routes or state.turn.variant or state.kept or is_special:
            return call_config_of(self.definition, state)
        return self._plain

    def spec_of(self, state: State, use: ToolUse) -> ToolSpec | None:
        """The tool of an open call. A workflow's tools are not declared: its function brings them."""
        if self.is_workflow:
            return state.function.specs.get(use.call)
        return self.call_config(state).tools.get(use.tool)

    def task_to_cancel(self, state: State) -> AbandonedTask | None:
        task = state.abandoned
        return task if task and task.backend in self.host.task_backends else None

    def asks_resolver(self, options: RunOptions) -> bool:
        return self.host.replaces_resolver or names_custom_resolver(options)
