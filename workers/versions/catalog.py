"""The versions that a worker can run: its own, others that its code covers, and live-only ones."""

import contextlib
import secrets
from collections.abc import Iterable, Mapping

from wakeline.kernel.inputs import Input, Newest, Unresolvable
from wakeline.kernel.log.events import Event, RunEnded
from wakeline.kernel.log.formats import FORMAT
from wakeline.kernel.state.state import Need, PassedOn
from wakeline.kernel.types.definition import Definition
from wakeline.kernel.types.errors import NewerFormat
from wakeline.kernel.types.failures import Failure
from wakeline.store.keys import Partition
from wakeline.store.scheduling import queues
from wakeline.store.scheduling.routes import Route
from wakeline.store.shared import agents
from wakeline.workers.agents.agent import Agent
from wakeline.workers.agents.resolvers import Resolver
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services
from wakeline.workers.versions.bound_agent import BoundAgent, Code, Connections, open_agent
from wakeline.workers.versions.pinning import Binder, MissingCode

_LIVE = "live-"
_MAX_VERSIONS = 256
_LOST = Failure(
    "unsupported_persistence",
    "The run's plan was live-only, and the worker that had it is gone. Resume the session.",
)


class Catalog:
    def __init__(
        self, services: Services, connections: Connections, resolvers: Mapping[str, Resolver]
    ) -> None:
        self.resolvers = resolvers
        self.own: dict[str, BoundAgent] = {}
        self.routes: dict[str, Route] = {}
        """The routes of its own agents, as last read."""
        self.unknown_agent = BoundAgent(services)
        self._services, self._connections = services, connections
        self._agents: dict[str, Agent] = {}
        self._binders: dict[str, Binder] = {}
        self._bound: dict[tuple[str, str], BoundAgent | MissingCode] = {}
        self._live: dict[str, tuple[str, BoundAgent, contextlib.AsyncExitStack]] = {}

    @property
    def definitions(self) -> dict[str, Definition]:
        return {each.rules.version: each.rules.definition for each in self.own.values()}

    @property
    def other_versions(self) -> list[str]:
        return [version for (_, version), each in self._bound.items() if isinstance(each, BoundAgent)]

    def add(self, agent: Agent, definition: Definition, code: Code) -> None:
        self._services.accounts.add(code.meters, are_own=True)
        self._agents[agent.name], self.routes[agent.name] = agent, Route()
        self._binders[agent.name] = Binder(agent, definition, code, self._connections)
        self.own[agent.name] = BoundAgent(self._services, definition, code)

    def was_given(self, agent: Agent) -> bool:
        return self._agents.get(agent.name) is agent

    async def meet(self, need: Need, partition: Partition, session: str) -> BoundAgent | Input:
        """The agent that a run needs, or else the input that tells the kernel why there is none yet."""
        if need.is_pinned and need.version and need.version.startswith(_LIVE):
            live = self._live.get(need.version)
            return live[1] if live and live[0] == need.run else Unresolvable(need.run, _LOST)
        if need.agent not in self.own:
            return PassedOn(need)
        if need.version is None:
            version = await agents.newest_in(self._services.store, partition, need.agent, session)
            return Newest({need.agent: version})
        found = await self.version(need.agent, need.version)
        if isinstance(found, MissingCode):
            unpinned = queues.for_new_run(self.routes[need.agent], need.version)
            return PassedOn(need, need.version if need.is_pinned else unpinned)
        if found is None and need.is_pinned:
            return Unresolvable(need.run, unknown_version(need.agent, need.version))
        return found or Newest({need.agent: ""})

    async def version(self, agent: str, version: str) -> BoundAgent | MissingCode | None:
        """None if no such version of the agent is published."""
        if version in ("", self.own[agent].rules.version):
            return self.own[agent]
        if (agent, version) not in self._bound:
            try:
                pinned = await agents.definition(self._services.store, version)
            except NewerFormat as error:
                return MissingCode(str(error))
            if pinned is None or pinned.name != agent:
                return None
            found = await self._bind(pinned, version)
            if len(self._bound) >= _MAX_VERSIONS:
                del self._bound[next(iter(self._bound))]
            self._bound[agent, version] = found
        return self._bound[agent, version]

    async def servable(self, waiting: Iterable[str]) -> list[str]:
        """Those of these due sets that this worker can serve, and of the ones that a rollout will fill."""
        expected = [
            queues.for_version(agent, queues.for_new_run(route, version))
            for agent, route in self.routes.items()
            for version in (route.shares if route.rollout.version else ())
        ]
        return [queue for queue in dict.fromkeys([*waiting, *expected]) if await self._can_serve(queue)]

    async def _can_serve(self, queue: str) -> bool:
        if (agent := queues.agent_of(queue)) not in self.own:
            return False
        version = queues.version_needed(queue, self.routes[agent])
        if least := queues.format_of(version):
            return least <= FORMAT
        return not isinstance(await self.version(agent, version), MissingCode)

    async def add_live(self, agent: Agent, run: str) -> BoundAgent:
        """Open a live-only agent for one run, until `forget_live` closes it. Raises SetupError."""
        async with contextlib.AsyncExitStack() as stack:
            definition, code = await open_agent(agent, type(self._connections)(stack))
            version = _LIVE + secrets.token_hex(6)
            bound = BoundAgent(self._services, definition, code, version, is_published=False)
            self._live[version] = run, bound, stack.pop_all()
        return bound

    def forget_live(self, events: Iterable[Event]) -> None:
        """Close the live-only agents of the runs that these events end."""
        for run in [event.run for event in events if isinstance(event, RunEnded)] if self._live else ():
            for version in [version for version, each in self._live.items() if each[0] == run]:
                self._services.spawn(self._live.pop(version)[2].aclose())

    async def close(self) -> None:
        while self._live:
            await self._live.popitem()[1][2].aclose()

    async def _bind(self, pinned: Definition, version: str) -> BoundAgent | MissingCode:
        try:
            return BoundAgent(self._services, *await self._binders[pinned.name].bind(pinned), version)
        except MissingCode as lacking:
            message = (
                "Version %s of agent %r needs %s, which this worker lacks. Its runs wait for one that has it."
            )
            log.warning(message, version, pinned.name, lacking)
            return MissingCode(str(lacking))


def unknown_version(agent: str, version: str) -> Failure:
    message = f"Agent {agent!r} has no published version {version!r}. `wakeline agents` lists them."
    return Failure("unsupported_target", message)
