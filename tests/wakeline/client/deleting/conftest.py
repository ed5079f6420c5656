from functools import partial

import pytest

from tests.support.traces import keys_with
from tests.wakeline.client.deleting.aids import SECRET, a_store
from wakeline.workers.background import deleting, maintenance, retention


@pytest.fixture(autouse=True)
def brisk_chores(monkeypatch):
    monkeypatch.setattr(deleting, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(retention, "_SHORTEST_PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(maintenance, "_ROUND_SECONDS", 0.05)


@pytest.fixture
def traces(raw, namespace):
    """`await traces()` are the keys that hold the secret."""
    return partial(keys_with, raw, namespace, SECRET)


@pytest.fixture
def publish(raw, namespace):
    return lambda **fields: raw.xadd(f"{namespace}:prompts", fields)


@pytest.fixture
async def store(url, namespace):
    async with a_store(url, namespace) as store:
        yield store
