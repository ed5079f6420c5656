"""Outside services that signal: early, in time, at the last moment, late, never, or unasked."""

import asyncio
import contextlib
import json
from itertools import chain

from tests.simulation.load.senders import SESSIONS, a_client, a_link, persist
from tests.simulation.load.waiting_tools import NAMES
from tests.simulation.record import Signal
from wakeline import NotFound, Unavailable


async def send_signals(world, _):
    random, record, answered = world.random, world.record, 0
    async with a_client(world) as client, a_link(world) as link, asyncio.TaskGroup() as group:

        def send(session, name, after):
            group.create_task(_signal(world, client, link, session, name, after))

        for _ in range(random.choice([0, 1, 3])):
            send(random.choice(SESSIONS), random.choice(NAMES), random.uniform(0, 3))
        while not world.is_closing:
            await asyncio.sleep(0.05)
            new, answered = [each for each in record.asked[answered:] if each.name], len(record.asked)
            for asked in new:
                for _ in range(random.choice([0, 1, 1, 1, 2])):
                    last_moment = asked.until - world.loop.now + random.uniform(-0.01, 0.005)
                    after = random.choice([0, 0, 0.1, 0.3, last_moment, last_moment, last_moment + 0.2])
                    send(random.choice(_lineage(record, asked.session)), asked.name, max(after, 0))


def _lineage(record, session):
    """A delegate's call hears the signals to its ancestors too."""
    events = (event for commit in record.commits if commit.session == session for event in commit.events)
    parent = next((event.parent for event in events if event.type == "run_started"), None)
    return [session, *(_lineage(record, parent.session) if parent else ())]


async def _signal(world, client, link, session, name, after):
    await asyncio.sleep(after)
    random, record = world.random, world.record
    signal = Signal(session, name, f"g{len(record.named_signals)}")
    record.named_signals.append(signal)
    key, way = random.choice([signal.data, signal.data, None]), random.choice(["client", "stream"])
    record.note(f"signals {name} to {session} as {signal.data}, by {way}, with the key {key}")

    async def by_client():
        signal.told.append(await client.signal(session, name, signal.data, key=key))

    async def by_stream():
        fields = {"op": "signal", "session": session, "name": name, "data": json.dumps(signal.data)}
        adding = ("XADD", "wakeline:prompts", "*", *chain(*fields.items()), *(("key", key) if key else ()))
        signal.entries.append((await link.call(*adding, confirm=True, resend=bool(key))).decode())

    attempt = by_client if way == "client" else by_stream
    # Without a key, a second try would be a second signal.
    with contextlib.suppress(NotFound, Unavailable):
        for _ in range(random.choice([1, 2]) if key else 1):
            await (persist(attempt) if key else attempt())
