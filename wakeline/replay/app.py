"""An app's agents, bound to their code as on a worker, but with no store and no remote agent."""

import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn, cast

from wakeline.kernel.rules import WorkerRules
from wakeline.kernel.run.budgets import unpriced
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.limits import Limits
from wakeline.replay.live_budget import LiveBudget
from wakeline.store.keys import Keys
from wakeline.store.store import Clock, Store
from wakeline.workers.agents.agent import Agent
from wakeline.workers.agents.resolvers import Resolver, checked_resolvers
from wakeline.workers.backends.base import Backend
from wakeline.workers.common import settings
from wakeline.workers.metrics.worker_metrics import Metrics
from wakeline.workers.models.base import Connection, Model
from wakeline.workers.runtime.accounts import Accounts
from wakeline.workers.runtime.deps import open_deps
from wakeline.workers.runtime.model_health import ModelHealth
from wakeline.workers.runtime.services import Services
from wakeline.workers.tools.threads import Threads
from wakeline.workers.versions.bound_agent import Connections, open_agent
from wakeline.workers.versions.catalog import Catalog
from wakeline.workers.worker import checked_agents


class OpenApp(NamedTuple):
    """With a `budget`, the models are live."""

    services: Services
    catalog: Catalog
    budget: LiveBudget | None


class _Inline(Services):
    def spawn(self, work: Coroutine[Any, Any, None], on_done: Any = None) -> Any:
        """A job's work is awaited as it is. A replay runs one at a time, so a task would only cost time."""
        return work if on_done else super().spawn(work)


class _NoRemotes(Connections):
    """A remote agent may have effects, so its replies are recorded ones even when models are live."""

    async def to(self, connect: Callable[[], Any]) -> Any:
        return None if isinstance(getattr(connect, "__self__", None), Backend) else await super().to(connect)


class _NoModels(_NoRemotes):
    async def to(self, connect: Callable[[], Any]) -> Any:
        if isinstance(model := getattr(connect, "__self__", None), Model):
            return Connection(_never_called, model.name, None, *model._cost_and_cap())
        return await super().to(connect)


def _never_called(*_: object) -> NoReturn:
    raise AssertionError("a recorded model was called")


@contextlib.asynccontextmanager
async def open_app(
    agents: Agent | Iterable[Agent],
    *,
    deps: Any = None,
    resolvers: Mapping[str, Resolver] | None = None,
    limits: Limits | None = None,
    budget: Budget | None = None,
) -> AsyncIterator[OpenApp]:
    """With a `budget` the models are connected. Raises SetupError as a worker that starts would."""
    resolvers, metrics = checked_resolvers(resolvers), Metrics()
    async with contextlib.AsyncExitStack() as stack:
        connections = (_NoRemotes if budget else _NoModels)(stack)
        opened = [(agent, *await open_agent(agent, connections)) for agent in checked_agents(agents)]
        for agent, _, code in opened if budget and budget.usd is not None else ():
            if slots := [slot for slot, each in code.models.items() if each.cost is None]:
                raise SetupError(unpriced(agent._models[slots[0]].name))
        # It has no link, so no job can reach Redis.
        store = cast("Store", SimpleNamespace(clock=Clock(0), keys=Keys("replay", 1), bucket=None))
        services = _Inline(
            worker_id="replay",
            store=store,
            limits=settings.limits_from(limits),
            lease_seconds=0,
            metrics=metrics,
            threads=Threads(1, 1),
            host=WorkerRules("embedded", "default" in resolvers),
            accounts=Accounts(store, metrics),
            health=ModelHealth(store),
            deps=await open_deps(deps, stack),
        )
        catalog = Catalog(services, connections, resolvers)
        stack.push_async_callback(catalog.close)
        for each in opened:
            catalog.add(*each)
        yield OpenApp(services, catalog, LiveBudget(budget) if budget else None)
