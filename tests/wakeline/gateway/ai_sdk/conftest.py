import contextlib
from functools import partial

import pytest

from tests.wakeline.gateway.ai_sdk.pages import HERE, Page
from tests.wakeline.gateway.node import Node


@pytest.fixture(scope="session")
def sdk_node():
    with contextlib.closing(Node(HERE, "ai")) as node:
        yield node


@pytest.fixture
def new_page(sdk_node, http):
    return partial(Page, sdk_node, http)


@pytest.fixture
def page(new_page):
    return new_page()
