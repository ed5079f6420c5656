import pytest

from tests.support.models import calling, echo
from wakeline import Agent, ToolUse, tool
from wakeline.workers.background import archiving


@pytest.fixture
def parrot():
    return Agent("parrot", model=echo())


@pytest.fixture
def payer():
    @tool(approval=True)
    def pay() -> str:
        return "paid"

    return Agent("payer", model=calling(ToolUse("pay")), tools=[pay])


@pytest.fixture(autouse=True)
def sweeping_often(monkeypatch):
    monkeypatch.setattr(archiving, "_SWEEP_SECONDS", 0.1)
