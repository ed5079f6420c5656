import contextlib
from functools import partial

import pytest

from tests.wakeline.gateway.agui.pages import HERE, Page
from tests.wakeline.gateway.node import Node


@pytest.fixture(scope="session")
def node():
    with contextlib.closing(Node(HERE, "@ag-ui/client")) as node:
        yield node


@pytest.fixture
def new_page(node, http):
    return partial(Page, node, http)


@pytest.fixture
def page(new_page):
    return new_page()
