"""`doctor APP`: one tiny call with a tool to each of an app's models."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from wakeline.admin.doctor.server_checks import Check
from wakeline.cli.arguments.apps import App, described
from wakeline.kernel.model_calls.refusals import HISTORY_SUSPECTS, REQUEST_SETTINGS, without
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.failures import RETRIED
from wakeline.kernel.types.messages import Message, Reply, Text, ToolUse
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.agents.agent import Agent
from wakeline.workers.common.context import ToolContext
from wakeline.workers.models.base import CallOptions, Connection, Model, ModelFailure
from wakeline.workers.runtime.deps import open_deps

_PATIENCE_SECONDS = 60
_MOST_REFUSALS = 4
_PING = ToolSpec("ping", "Show that you can call a tool.", {"type": "object", "properties": {}})
_PROMPT = Message("user", (Text("Call the tool `ping`, and say nothing."),))


async def model_checks(app: App, tenant: str | None) -> AsyncIterator[Check]:
    """A model that several agents share is called once, with the settings of the first."""
    found: dict[object, tuple[Agent, Model]] = {}
    for agent in app.agents:
        for model in agent._models.values():
            # Each use of a model string makes a new object, so they are compared by value.
            found.setdefault((type(model), repr(vars(model))), (agent, model))
    async with contextlib.AsyncExitStack() as stack:
        deps = await open_deps(app.deps, stack)
        for agent, model in found.values():
            ctx = ToolContext(session="doctor", run="doctor", agent=agent.name, tenant=tenant, deps=deps)
            check = await _check(agent, model, ctx)
            yield check._replace(message=f"{model.name}: {check.message}", agent=agent.name)


async def _check(agent: Agent, model: Model, ctx: ToolContext) -> Check:
    settings = {name: getattr(agent._definition, name) for name in REQUEST_SETTINGS}
    request = ModelRequest([_PROMPT], tools=(_PING,), model=model.name, **settings)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS), model._connect() as connection:
            started = time.monotonic()
            reply, refused = await _ask(connection, request, ctx)
    except SetupError as error:
        return Check("model", "broken", f"{str(error).removesuffix('.')}.")
    except ModelFailure as failure:
        advice = "This may pass. Try again." if failure.kind in RETRIED and failure.has_status else None
        if ctx.tenant is None and "function" in failure.message and failure.is_fault:
            advice = "If its credentials depend on the tenant, name one with --tenant."
        return Check("model", "broken", f"{failure.message.removesuffix('.')} ({failure.kind}).", advice)
    except TimeoutError:
        return Check("model", "broken", f"No reply came in {_PATIENCE_SECONDS} s.", "Check its base URL.")
    except Exception as error:
        return Check("model", "broken", f"It raised {described(error)}.")
    if named := [f"`{name}`" for name in REQUEST_SETTINGS if name in refused]:
        advice = "Runs go on without it, after one refused call a session. Remove it from the agent."
        return Check("model", "warning", f"It refuses {' and '.join(named)}.", advice)
    if not any(isinstance(block, ToolUse) for block in reply.blocks):
        advice = "Check that the model and its server can use tools."
        return Check("model", "warning", f"It replied ({reply.stop_reason}), but called no tool.", advice)
    return Check("model", "ok", f"It called a tool, in {time.monotonic() - started:.1f} s.")


async def _ask(
    connection: Connection, request: ModelRequest, ctx: ToolContext
) -> tuple[Reply, frozenset[str]]:
    """Calls the model. Like a run, it retries without any setting that the provider refuses."""
    refused: frozenset[str] = frozenset()
    while True:
        try:
            return await connection.call(
                request, lambda kind, piece: None, CallOptions(ctx, None, refused)
            ), refused
        except ModelFailure as failure:
            settings = (
                each for each in failure.refusal.named if each not in HISTORY_SUSPECTS and each not in refused
            )
            setting = next((each for each in settings if getattr(request, each, True) is not None), None)
            if setting is None or len(refused) >= _MOST_REFUSALS:
                raise
        refused |= {setting}
        request = without(request, refused)
