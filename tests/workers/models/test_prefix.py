"""Finished turns are encoded once, and the request is the same as if all were encoded for it."""

import gc
import random
import tracemalloc

import pytest

from tests.workers.models.aids import CALLER, assistant, user
from tests.workers.models.test_requests import histories
from wakeline.kernel.history.history import History
from wakeline.kernel.state.checkpoints import Checkpoint
from wakeline.kernel.state.state import State
from wakeline.kernel.types.messages import File, Image, Text
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.models.base import CallOptions, ModelFailure
from wakeline.workers.models.wire import history as wire_history
from wakeline.workers.sessions.cache import SessionCache


def body_of(wire, messages):
    try:
        return wire.body(ModelRequest(messages, "Be brief."), CallOptions(CALLER))
    except ModelFailure as failure:
        return failure.message


@pytest.fixture(params=["openai gpt", "openai mistral", "anthropic claude", "responses gpt"])
def wire(request, provider):
    model = provider.model(*request.param.split())
    return model._protocol(model._endpoint())


def test_a_history_that_grows_and_branches_gives_the_same_requests_as_a_list(wire):
    own, draw, memos = wire._provider, random.Random(1), 0
    item = Text("Done.", {"type": "message", "id": "same", "siblings": 1})
    pieces = [
        *histories(own).values(),
        [user("Read", File(b"\0", "application/x-unknown"))],
        *([[assistant(item, provider=own), user("Next")], [assistant("Done."), user("Next")]] * 4),
    ]
    for _ in range(30):
        versions = [History()]
        for _ in range(15):
            history = draw.choice(versions[-3:])
            for message in draw.choice(pieces):
                history = history.plus(message.replace())
                assert body_of(wire, history) == body_of(wire, list(history))
            versions.append(history)
        memos += bool(history.memo)

    assert memos > 20


def test_a_late_turn_encodes_no_more_messages_than_an_early_one(wire, monkeypatch):
    seen, real, counts = [], wire_history._block_to_send, []
    sessions = [State().conversation.history.plus(user(name)) for name in ("Ann", "Bob")]
    monkeypatch.setattr(wire_history, "_block_to_send", lambda *all: seen.append(all) or real(*all))
    for _ in range(50):
        seen.clear()
        sessions = [each.plus(assistant("Yes."), user("And?")) for each in sessions]
        for history in sessions:
            body_of(wire, history)
        counts.append(len(seen))

    assert set(counts) == {counts[0]} and counts[0] > 0


BLOCKS = {
    "image": lambda: Image(bytes(200_000), "image/png"),
    "text file with an emoji": lambda: File(("a" * 200_000 + "\U0001f600").encode(), "text/plain"),
}


@pytest.mark.parametrize("kind", BLOCKS)
def test_the_cache_counts_the_encoded_turns(wire, kind):
    cache, state = SessionCache(1 << 30), State()
    body_of(wire, [user("Warm", BLOCKS[kind]())])
    tracemalloc.start()
    history = History([user("Hi")])
    for _ in range(10):
        history = history.plus(assistant("Yes."), user("Look", BLOCKS[kind]()))
    history = history.plus(assistant("Yes."), user("Next"))
    body_of(wire, history)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    cache.take(b"s")
    state = state.replace(conversation=state.conversation.replace(history=history))
    cache.give_back(b"s", (Checkpoint(state=state), 0))
    assert held / cache.bytes < 1.1
