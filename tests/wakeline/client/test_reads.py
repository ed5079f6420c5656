"""Events, transcripts and the list of sessions."""

import json
from pathlib import Path

import jsonschema
import msgspec
import pytest

from tests.support.models import HeldEcho, calling, echo
from tests.support.waiting import outcome, until
from wakeline import Agent, NotFound, SetupError, tool
from wakeline.projections.projector import VIEW
from wakeline.store.keys import Keys
from wakeline.testing import call


@tool(effect="read")
def look():
    return "seen"


async def test_events_fit_the_published_schema_and_can_be_paged(serve, client):
    await serve(Agent("a", model=calling(call("look")), tools=[look]))
    await outcome(client, "a", "x", session="s")
    schema = json.loads((Path(__file__).parents[3] / "docs/reference/events.schema.json").read_text())

    events = await client.events("s")

    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    for event in events:
        jsonschema.validate(msgspec.json.decode(msgspec.json.encode(event)), schema)
        assert await client.events("s", after=event.seq, limit=3) == events[event.seq :][:3]
    assert [(each.role, each.text) for each in await client.transcript("s")] == [
        ("user", "x"),
        ("assistant", ""),
        ("tool", "seen"),
        ("assistant", "seen"),
    ]


async def test_sessions_are_listed_by_prefix_in_pages(client):
    names = sorted(f"{prefix}{number}" for prefix in "ab" for number in range(25))
    for name in names:
        await client.create(name)

    listed = []
    while page := await client.sessions(prefix="b", limit=10, after=listed[-1] if listed else None):
        listed += [each.session for each in page]

    assert listed == names[25:]


@pytest.mark.parametrize("projectors", [True, False])
async def test_the_listing_is_exact_whether_or_not_a_projector_runs(serve, client, projectors):
    model = HeldEcho()
    await serve(Agent("a", model=model), projectors=projectors)
    await client.create("idle")
    await outcome(client, "a", "x", session="succeeded")
    await outcome(client, "a", "x", session="failed", deadline=-1)
    await client.send("nobody", "x", session="queued")
    await client.send("a", "hold", session="running")
    await model.reached.wait()

    listed = await client.sessions()

    assert [each.status for each in listed] == [each.session for each in listed]
    assert [each.failure_kind for each in listed] == ["deadline", None, None, None, None]


async def test_the_projector_stores_the_list_and_empties_the_feed(serve, client, raw, namespace):
    await serve(Agent("a", model=echo()))
    for _ in range(3):
        await outcome(client, "a", "x", session="s")
    keys = Keys(namespace, 16).of("s")

    async def has_caught_up():
        return await raw.xlen(keys.partition.feed) <= 1 and await raw.hget(keys.partition.view(VIEW), "s")

    await until(has_caught_up)
    await raw.delete(keys.log)

    assert [(each.status, each.runs) for each in await client.sessions()] == [("succeeded", 3)]


async def test_what_is_not_there_is_named(client):
    await client.create("s")
    for looking in (client.events("t"), client.transcript("t"), client.cancel("t"), client.run("s", "t")):
        with pytest.raises(NotFound, match="'t'"):
            await looking
    with pytest.raises(SetupError, match="`limit` is 0"):
        await client.sessions(limit=0)
