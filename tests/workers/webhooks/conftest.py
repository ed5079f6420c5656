from itertools import chain

import pytest

from tests.support.receiver import Receiver
from wakeline.workers.background import webhooks


@pytest.fixture
async def receiver():
    async with Receiver() as receiver:
        yield receiver


@pytest.fixture
def hurry(monkeypatch):
    """Shortens the waits. Call it to set others, such as `hurry(give_up=0)`."""

    def set_seconds(**seconds):
        for name, value in seconds.items():
            monkeypatch.setattr(webhooks, f"_{name.upper()}_SECONDS", value)

    set_seconds(first_wait=0.02, longest_wait=0.2, rest=0.01, poll=0.05, stop=0.1)
    return set_seconds


@pytest.fixture
def publish(store):
    async def publish(text, **fields):
        fields = {"agent": "echo", "text": text, "reply_to": "crm", **fields}
        return (await store.link.call("XADD", store.keys.prompts, "*", *chain(*fields.items()))).decode()

    return publish
