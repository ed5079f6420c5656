"""An agent whose tool waits, and a record of its calls."""

import pytest

from tests.workers.time.waiters import on_x
from wakeline import Agent, ToolContext, tool
from wakeline.testing import call


@pytest.fixture
def ran():
    return []


@pytest.fixture
def waiter(ran):
    """An agent whose tool waits for the signal `paid`, or sleeps."""

    def make(name="a", *, seconds=3600, sleeps=False, calls=1, hooks=(), **options):
        @tool(**options)
        def charge(ctx: ToolContext):
            ran.append(ctx.session)
            return ctx.sleep(seconds) if sleeps else ctx.wait_for("paid", timeout=seconds)

        return Agent(name, model=on_x(*[call("charge")] * calls), tools=[charge], hooks=hooks)

    return make
