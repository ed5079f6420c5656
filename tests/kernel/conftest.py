import pytest

from tests.kernel.driver import Session


@pytest.fixture
def session():
    """A session whose first run, `r1`, is waiting for the model."""
    session = Session()
    session.send()
    return session
