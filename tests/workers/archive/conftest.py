import pytest

from tests.support.models import echo
from wakeline import Agent
from wakeline.workers.background import archiving


@pytest.fixture
def parrot():
    return Agent("parrot", model=echo())


@pytest.fixture(autouse=True)
def sweeping_often(monkeypatch):
    monkeypatch.setattr(archiving, "_SWEEP_SECONDS", 0.1)
