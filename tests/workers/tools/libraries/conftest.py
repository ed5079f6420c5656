import os

import pytest

from tests.support.waiting import logged
from tests.workers.tools.libraries.helpers import DEPS, SECRET
from wakeline import Agent
from wakeline.testing import ScriptedModel, call


@pytest.fixture(autouse=True)
def no_tracing_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("LANGSMITH_", "LANGCHAIN_", "LOGFIRE_")):
            monkeypatch.delenv(name)


@pytest.fixture
def use(serve, client):
    """`await use(tool, {...}, ...)` has a model call the tool with each. It returns the logged results."""
    sessions = (f"s{number}" for number in range(100))

    async def run(tool, *calls, context=None, approve=False):
        session = next(sessions)
        name = getattr(tool, "name", None) or tool._spec.name
        model = ScriptedModel([*(call(name, **arguments) for arguments in calls or [{}]), "Done."])
        await serve(Agent(session, model=model, tools=[tool]), deps=DEPS)
        sent = await client.send(session, "Go.", session=session, context=context)
        result = await sent.result(30)
        if approve:
            assert (result.status, await logged(client, session, "tool_executed")) == ("waiting", [])
            (waiting,) = await client.approvals(session)
            await client.approve(session, waiting.call)
            result = await sent.result(30)
        assert result.status == "succeeded"
        assert SECRET not in repr(await logged(client, session))
        results = await logged(client, session, "tool_executed")
        return results if len(calls) > 1 else results[0]

    return run
