"""Those who send prompts: clients that watch their runs, and a service that has only Redis."""

import asyncio
import contextlib
from functools import partial
from itertools import chain

from tests.simulation.load.receiver import reply_to
from tests.simulation.load.team import PICK
from tests.simulation.record import Sent
from wakeline import Client, Image, Refused, Unavailable
from wakeline.store.connection.endpoint import Endpoint
from wakeline.store.connection.link import Link

SESSIONS = ("s1", "s2", "s3")
_BUSY_MODES = ["queue"] * 5 + ["steer", "steer", "interrupt", "reject"]


async def persist(attempt):
    while True:
        with contextlib.suppress(Unavailable):
            return await attempt()
        await asyncio.sleep(0.1)


def next_prompt(world, sender, session=None):
    sent = Sent(
        sender, session or world.random.choice(SESSIONS), f"p{len(world.record.sent)}", world.loop.now
    )
    world.record.sent.append(sent)
    return sent, world.random.choice(world.prompted).name, world.random.choice(_BUSY_MODES)


def prompt_of(world, text):
    if world.has_archive and not world.has_workflows and world.random.random() < 0.4:
        return [text, Image(text.encode().ljust(300), "image/png")]
    return text


@contextlib.asynccontextmanager
async def a_client(world):
    """It is not opened here, since Redis may be away."""
    client = Client(world.url, patience=1, durability=world.durability)
    async with contextlib.aclosing(_Closing(client)):
        yield client


@contextlib.asynccontextmanager
async def a_link(world):
    link = Link(Endpoint(world.url), patience=None, replicated=world.durability == "replicated")
    async with contextlib.aclosing(_Closing(link)):
        yield link


async def use_a_client(world, name):
    random = world.random
    async with a_client(world) as client, asyncio.TaskGroup() as watchers:
        for _ in range(random.randint(1, 3) if world.style else random.randint(2, 4)):
            await asyncio.sleep(random.choice([0, 0.1, 1]) * random.random())
            sent, agent, on_busy = next_prompt(world, name)
            settings = {"session": sent.session, "key": sent.text, "on_busy": on_busy, **sent.standing}
            settings |= reply_to(world, sent)
            settings["deadline"] = random.choice([None] * 7 + [random.uniform(0, 2)])
            if world.is_thrifty:
                settings["budget"] = {"total_tokens": random.choice([300, 600, 1500, 30_000])}
            if world.style:
                sent.version = random.choice([None] * 7 + [world.first_version])
                settings |= {"version": sent.version, "client_tools": random.choice([[], [PICK]])}
            try:
                run = await persist(partial(client.send, agent, prompt_of(world, sent.text), **settings))
            except Refused as refusal:
                sent.refusal = refusal.kind
                continue
            sent.run, sent.accepted_at = run.id, world.loop.now
            world.record.note(f"has {sent.text} accepted as {run.id} of {sent.session} ({on_busy})")
            watchers.create_task(watch(world, run, sent))
            if random.random() < (0.35 if world.style else 0.2):
                await asyncio.sleep(random.random())
                world.record.note(f"cancels in {sent.session}")
                await persist(lambda: client.cancel(sent.session))  # noqa: B023


async def publish(world, name):
    random = world.random
    async with a_link(world) as link:
        for _ in range(random.randint(1, 2) if world.style else random.randint(2, 5)):
            await asyncio.sleep(random.choice([0, 0.1, 1]) * random.random())
            sent, agent, on_busy = next_prompt(world, name)
            fields = {
                "agent": agent,
                "text": sent.text,
                "session": sent.session,
                "key": sent.text,
                **sent.standing,
                **reply_to(world, sent),
            }
            sent.is_bad = random.random() < 0.15
            fields["on_busy"] = "nonsense" if sent.is_bad else on_busy
            for _ in range(random.choice([1, 1, 2])):
                entry = await link.call(
                    "XADD", "wakeline:prompts", "*", *chain(*fields.items()), confirm=True
                )
                sent.entries.append(entry.decode())
                world.record.note(
                    f"has {sent.text} for {sent.session} accepted as {entry.decode()} ({on_busy})"
                )


async def watch(world, run, sent):
    """Some follow the stream, and now and then drop it and come back with their cursor."""
    items = []

    async def follow():
        async with contextlib.aclosing(run.stream(items[-1].cursor if items else None)) as stream:
            async for item in stream:
                items.append(item)
                if world.random.random() < 0.1:
                    raise Unavailable("The viewer drops.")

    if world.random.random() < 0.5:
        await persist(follow)
        # A parked run still logs its shadow's events, the signals that it keeps, and late results.
        parked = ("run_waiting", "signal_received", "tool_reported_late")
        while items[-1].type in parked or _is_of_a_branch(items[-1]):
            await persist(follow)
        sent.items = items
    while (result := await persist(run.result)).status == "waiting":
        sent.waits.append(result)
        await asyncio.sleep(0.3)
    sent.result = result


def _is_of_a_branch(item):
    return hasattr(item, "event") and item.event.branch is not None


class _Closing:
    def __init__(self, closable):
        self.aclose = closable.close
