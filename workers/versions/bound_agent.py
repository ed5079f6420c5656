"""One version of an agent, ready to run on this worker: its definition, and the code that goes with it."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from wakeline.kernel.requests import call_config
from wakeline.kernel.rules import ReplyCaps, Rules
from wakeline.kernel.run import budgets
from wakeline.kernel.types.definition import Definition
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.agents.agent import Agent
from wakeline.workers.agents.hooks.base import Hook
from wakeline.workers.agents.hooks.chain import HookChain
from wakeline.workers.agents.output import OutputType
from wakeline.workers.agents.states import Transition
from wakeline.workers.backends.base import Remote
from wakeline.workers.metrics.agent_metrics import AgentMetrics
from wakeline.workers.models.base import Connection
from wakeline.workers.models.meter import Meter
from wakeline.workers.runtime.model_health import health_key
from wakeline.workers.runtime.services import Services
from wakeline.workers.tools.decorator import Tool
from wakeline.workers.workflows.workflow import Workflow

T = TypeVar("T")
_CAPPED_CALLS_PER_MINUTE = 25
_NAMELESS = Definition(name="", model="")


@dataclass
class Code:
    """The parts of an agent that cannot be stored. `models` are by slot, and `transitions` by state."""

    models: Mapping[str, Connection] = field(default_factory=dict)
    remote: Remote | None = None
    tools: Mapping[str, Tool[..., Any]] = field(default_factory=dict)
    hooks: Sequence[Hook] = ()
    instructions: Callable[..., Any] | None = None
    transitions: Mapping[str, Sequence[Transition]] = field(default_factory=dict)
    output: OutputType | None = None
    workflow: Workflow[Any] | None = None

    @property
    def meters(self) -> list[Meter]:
        return [each.meter for each in self.models.values() if each.meter]


class BoundAgent:
    """A definition with its code. The default, empty one is used to fail the prompts of unknown agents."""

    def __init__(
        self,
        services: Services,
        definition: Definition = _NAMELESS,
        code: Code | None = None,
        version: str = "",
        *,
        is_published: bool = True,
    ) -> None:
        self.code = code or Code()
        self._services = services
        services.accounts.add(self.code.meters)
        if definition.fallbacks:
            services.health.start_watching()
        self.rules = Rules(
            definition,
            services.limits,
            services.host,
            version,
            is_published=is_published,
            costs={slot: each.cost for slot, each in self.code.models.items() if each.cost},
            reply_caps={slot: self._reply_caps(each) for slot, each in self.code.models.items()},
            is_down=self._is_down,
        )
        self.hooks = HookChain(self.code.hooks, services.limits, services.worker_label)
        # A resolver may make names up, and labels must stay bounded.
        self.metrics = AgentMetrics(
            services.metrics, definition if is_published else _NAMELESS, self.rules.version
        )

    def health_key(self, slot: str, tenant: str | None) -> str:
        connection = self.code.models[slot]
        # A model with no account is identified by the agent's version and its slot.
        name = self.rules.models[slot] if connection.meter else self.rules.version + slot
        return health_key(connection, name, tenant)

    def _reply_caps(self, connection: Connection) -> ReplyCaps:
        """If a reply's cap counts against the rate limit, a high cap would let few calls through."""
        meter = connection.meter
        limits = self._services.accounts.by_name[meter.account].limits if meter and meter.counts_cap else None
        most = limits.tokens_per_minute if limits else None
        return ReplyCaps(connection.reply_cap, most // _CAPPED_CALLS_PER_MINUTE + 1 if most else None)

    def _is_down(self, slot: str, tenant: str | None) -> bool:
        """Whether the model is down, or its account is paused after a 429."""
        services, meter = self._services, self.code.models[slot].meter
        account = services.accounts.by_name.get(meter.account_of(tenant)) if meter else None
        is_paused = account is not None and account.paused_ms > services.store.clock.now_ms()
        return is_paused or services.health.is_down(self.health_key(slot, tenant))


class Connections:
    """Models, backends and tool sources, each opened once however many agents share it."""

    def __init__(self, stack: contextlib.AsyncExitStack) -> None:
        self._stack = stack
        self._opened: dict[object, Any] = {}

    async def to(self, connect: Callable[[], contextlib.AbstractAsyncContextManager[T]]) -> T:
        if connect not in self._opened:
            self._opened[connect] = await self._stack.enter_async_context(connect())
        opened: T = self._opened[connect]
        return opened


async def open_agent(agent: Agent, connections: Connections) -> tuple[Definition, Code]:
    """Connect an agent's models, backend and tool sources. Raises SetupError if, say, a key is missing."""
    definition, tools = agent._definition, dict(agent._tools)
    for source in agent._tool_sources:
        for tool in await connections.to(source._connect):
            if tool._spec.name in definition.all_tools:
                raise SetupError(
                    f"Agent `{agent.name}` has two tools named `{tool._spec.name}`, one of them from "
                    f"{source!r}. Give that a `prefix`."
                )
            definition = definition.replace(tools=(*definition.tools, tool._spec))
            tools[tool._spec.name] = tool
    for slot, model in agent._models.items():
        if call_config.base_slot(slot) not in (call_config.ROUTER_SLOT, call_config.SUMMARY_SLOT):
            model._check_tools(f"Agent `{agent.name}`", _most_tools(definition))
    models = {slot: await connections.to(model._connect) for slot, model in agent._models.items()}
    unpriced = [agent._models[slot].name for slot, each in models.items() if each.cost is None]
    if unpriced and definition.budget and definition.budget.usd is not None:
        raise SetupError(f"Agent `{agent.name}`: {budgets.unpriced(unpriced[0])}")
    remote = await connections.to(agent._backend._connect) if agent._backend else None
    code = Code(models, remote, tools, agent._hooks, agent._instructions, agent._transitions, agent._output)
    code.workflow = agent if isinstance(agent, Workflow) else None
    return definition, code


def _most_tools(definition: Definition) -> int:
    """A request has the tools of one state at most, and of one routed skill."""
    always = len(definition.tools) + sum(len(each.tools) for each in definition.skills if not each.routed)
    of_skill = max((len(each.tools) for each in definition.skills if each.routed), default=0)
    return always + of_skill + max((len(each.tools) for each in definition.states), default=0)
