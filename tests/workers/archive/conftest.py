import pytest

from tests.support.models import echo
from wakeline import Agent


@pytest.fixture
def parrot():
    return Agent("parrot", model=echo())
