"""A worker and a client in one block, for scripts, notebooks and tests."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from typing import Any

from wakeline.client.client import Client
from wakeline.dev import private_archive
from wakeline.dev.private_server import private_server
from wakeline.kernel.types.limits import Limits
from wakeline.workers.agents.agent import Agent
from wakeline.workers.common import settings
from wakeline.workers.worker import Worker

# The agents are all here, so a misspelt name need not wait a minute for a deploy.
_PRIVATE_DEFAULTS = Limits(unknown_agent_seconds=1)


@contextlib.asynccontextmanager
async def local(
    agents: Agent | Iterable[Agent],
    url: str | None = None,
    *,
    namespace: str | None = None,
    durability: settings.Durability | None = None,
    limits: Limits | None = None,
    **worker_settings: Any,
) -> AsyncIterator[Client]:
    """Run a worker in this process and yield a `Client` for it. Use it in `async with`.

    Args:
        agents: The agents and workflows to serve. Their delegates and handoffs are served too, as are those
            that a workflow's function names.
        url: The Redis URL, or `memory://` to store nothing. The default is `WAKELINE_URL`. With neither, a
            private durable server is started under `./.wakeline/`.
        namespace, durability, limits: As for `Client` and `Worker`, which both get it.
        **worker_settings: `Worker`'s other arguments. `policy` defaults to `embedded`.
    """
    worker_settings.setdefault("policy", "embedded")
    url = url or settings.variable("url")
    is_private = not url or url.startswith("memory://")
    limits = settings.limits_from(limits, _PRIVATE_DEFAULTS if is_private else None)
    async with contextlib.AsyncExitStack() as stack:
        if not url:
            server = private_server()
            url = await asyncio.to_thread(server.__enter__)
            stack.push_async_callback(asyncio.to_thread, server.__exit__, None, None, None)
            if not (worker_settings.get("archive") or settings.variable("archive")):
                worker_settings["archive"] = await private_archive.recorded_url(url, namespace)
        await stack.enter_async_context(
            Worker(
                _with_their_teams(agents),
                url,
                namespace=namespace,
                durability=durability,
                limits=limits,
                **worker_settings,
            )
        )
        provider = worker_settings.get("credential_provider")
        yield await stack.enter_async_context(
            Client(
                url, namespace=namespace, durability=durability, limits=limits, credential_provider=provider
            )
        )


def _with_their_teams(agents: Agent | Iterable[Agent]) -> list[Agent]:
    found = list(agents) if isinstance(agents, Iterable) else [agents]
    for agent in found:
        team = agent._teammates() if isinstance(agent, Agent) else []
        found += [each for each in dict.fromkeys(team) if each not in found]
    return found
