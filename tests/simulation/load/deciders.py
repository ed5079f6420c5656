"""People who decide the calls that wait: by client, by the prompts stream, and with a prompt."""

import asyncio
import contextlib
import json
from functools import partial
from itertools import chain

from tests.simulation.load.senders import a_client, a_link, next_prompt, persist, watch
from tests.simulation.record import Listing, Ruling
from wakeline import NotFound, Refused

_WAYS = ["client"] * 5 + ["stream"] * 3 + ["prompt"]


async def attend(world, name):
    """Some calls get rival decisions, and some get none and expire."""
    random, seen = world.random, set()
    async with (
        a_client(world) as client,
        a_client(world) as rival,
        a_link(world) as link,
        asyncio.TaskGroup() as group,
    ):
        while not world.is_closing:
            await asyncio.sleep(random.uniform(0.1, 0.5))
            for approval in await persist(partial(_list, world, client)):
                if (approval.call, approval.kind) in seen:
                    continue
                seen.add((approval.call, approval.kind))
                for _ in range(random.choice([0, 1, 1, 1, 2, 2, 3, 3])):
                    group.create_task(_decide(world, name, random.choice([client, rival]), link, approval))


async def _list(world, client):
    began = world.loop.now
    listed = await client.approvals()
    # Listings do not wait for the replica, so they may show what a failover then undoes.
    if world.durability == "master":
        world.record.listings.append(Listing(began, world.loop.now, listed))
    return listed


async def _decide(world, name, client, link, approval):
    random, record = world.random, world.record
    until_expiry = approval.until.timestamp() - world.server.now_ms / 1000
    last_moment = max(until_expiry + random.uniform(-0.01, 0.005), 0)
    await asyncio.sleep(random.choice([0, 0, 0, 0, 0.005, 0.05, 0.3, last_moment]))
    way, by = random.choice(_WAYS), f"d{len(record.rulings)}"
    # A child's call may be decided on the child too.
    is_below = approval.child and way != "prompt" and random.random() < 0.3
    session = approval.child if is_below else approval.session
    word, fields = _verdict(random, approval, by)
    ruling = Ruling(by, way, session, approval.call, approval.kind, word, fields, world.loop.now)
    ruling.shown = approval.arguments
    record.rulings.append(ruling)
    record.note(f"decides as {by}, by {way}: {word} {approval.call} of {session} {fields}")
    if way == "client":
        await persist(partial(_by_client, client, ruling))
    elif way == "stream":
        await _by_stream(random, link, ruling)
    else:
        sent, agent, _ = next_prompt(world, f"{name} {by}", session)
        decisions = {ruling.call: {"decision": word, "by": by, **fields}}
        send = partial(client.send, agent, sent.text, session=session, key=sent.text, decisions=decisions)
        try:
            run = await persist(send)
            sent.run = run.id
        except Refused as refusal:
            sent.refusal = refusal.kind
    ruling.ended = world.loop.now
    record.note(f"has sent {by}, and is told {ruling.told}")
    if way == "prompt" and sent.run:
        await watch(world, run, sent)


def _verdict(random, approval, by):
    verdicts = [("deny", {"reason": f"{by} says no"}), ("answer", {"result": f"{by} answers"})]
    if approval.kind != "approval":
        return random.choice([*verdicts, verdicts[1], ("approve", {})])
    verdicts += [("approve", {})] * 3
    if word := approval.arguments.get("word"):
        edits = [f"{word} for {by}"] * 4 + [["no text"]]
        verdicts += [("approve", {"arguments": {"word": random.choice(edits)}})] * 2
    return random.choice(verdicts)


async def _by_client(client, ruling):
    ruling.tries += 1
    # It may not fit, or be for an ephemeral child that is gone.
    with contextlib.suppress(Refused, NotFound):
        act = getattr(client, ruling.word)
        ruling.told = await act(ruling.session, ruling.call, by=ruling.by, **ruling.fields)


async def _by_stream(random, link, ruling):
    fields = {"op": ruling.word, "session": ruling.session, "call": ruling.call, "by": ruling.by}
    fields |= {
        name: json.dumps(each) if name == "arguments" else each for name, each in ruling.fields.items()
    }
    for _ in range(random.choice([1, 1, 2])):
        await link.call("XADD", "wakeline:prompts", "*", *chain(*fields.items()), confirm=True)
