"""Sessions are deleted, used again and expire, amid the faults. And what must hold after that."""

import asyncio
import contextlib
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count

from tests.simulation import reading
from tests.simulation import world as worlds
from tests.simulation.archive_watch import SUFFIX, lines_of
from tests.simulation.load import customers
from tests.simulation.load.app import COMMON, KeptTally
from tests.simulation.load.senders import a_client, a_link, persist, prompt_of
from tests.simulation.machine import faults
from tests.support.traces import read_command
from wakeline import Agent, NotFound, Refused, Unavailable
from wakeline.admin.verify import verify

DOOMED, KEPT, FORK = ("d1", "d2"), "kept", "fork"
BRIEF = Agent("brief", **COMMON, retention=0.3)
_ROUGH_SECONDS = 3
_SESSION_KEYS = (
    b":log:",
    b":inbox:",
    b":signals:",
    b":live:",
    b":view:",
    b":view-parts:",
    b":index",
    b":due:",
    b":line:",
    b":delay",
    b":call-checkpoints:",
    b":progress:",
    b":files:",
)


@dataclass
class Books:
    """`accepted` has prompts' texts by session. `gone` are those accepted before a delete that returned."""

    numbers: count = field(default_factory=count)
    accepted: dict = field(default_factory=lambda: defaultdict(list))
    gone: set = field(default_factory=set)
    entries: list = field(default_factory=list)
    faults: list = field(default_factory=list)

    def prompt(self, world):
        agent = world.random.choice(world.prompted).name
        session = f"of-{agent}" if agent == BRIEF.name else world.random.choice([*DOOMED, *DOOMED, KEPT])
        return agent, session, f"<text {next(self.numbers)}>"


async def _send(world, books):
    async def wait_for(run):
        with contextlib.suppress(NotFound):  # It had ended, and was then deleted.
            if world.random.random() < 0.5:
                await persist(lambda: _to_the_end(run))
            result = await persist(run.result)
            if result.status == "cancelled" and run.session == f"of-{BRIEF.name}":
                books.faults.append(f"Retention has not spared {run}.")
            if result.failure and result.failure.kind == "storage":
                books.faults.append(f"{run} was told: {result.failure.message}")

    async with a_client(world) as client, asyncio.TaskGroup() as waiters:
        for _ in range(4):
            await asyncio.sleep(world.random.random() * 0.7)
            agent, session, text = books.prompt(world)
            settings = {"session": session, "key": text[6:], "at": _maybe_later(world)}
            with contextlib.suppress(Refused):
                run = await persist(partial(client.send, agent, prompt_of(world, text), **settings))
                books.accepted[session].append(text)
                waiters.create_task(wait_for(run))
            if session in DOOMED and world.random.random() < 0.5:
                _, _, data = books.prompt(world)
                with contextlib.suppress(NotFound):
                    await persist(partial(client.signal, session, "unasked", data, key=data[6:]))
                    books.accepted[session].append(data)


def _maybe_later(world):
    return world.random.choice(
        [None, None, world.record.moment_of(world.loop.now + 2 * world.random.random())]
    )


async def _to_the_end(run):
    async for _ in run.stream():
        pass


async def _publish(world, books):
    async with a_link(world) as link:
        for _ in range(4):
            await asyncio.sleep(world.random.random() * 0.7)
            agent, session, text = books.prompt(world)
            fields = {"agent": agent, "text": text, "session": session}
            fields["on_busy"] = world.random.choice(["queue"] * 3 + ["steer", "nonsense"])
            fields |= {"at": at.isoformat()} if (at := _maybe_later(world)) else {}
            adding = ("XADD", "wakeline:prompts", "*", *chain(*fields.items()))
            # A resend would be a second prompt, which may come after the delete.
            with contextlib.suppress(Unavailable):
                books.entries.append((await link.call(*adding, confirm=True, resend=False)).decode())
                books.accepted[session] += [text] * (session != KEPT or fields["on_busy"] != "nonsense")


async def _fork(world, books):
    """The fork must keep its files, whatever becomes of its source."""
    await asyncio.sleep(world.random.uniform(0.5, 3))
    async with a_client(world) as client:
        with contextlib.suppress(NotFound, Refused):
            await persist(partial(client.fork, world.random.choice(DOOMED), to=FORK))


async def _delete(world, books, session):
    doomed = list(books.accepted[session])
    async with a_client(world) as client:
        with contextlib.suppress(NotFound):
            await persist(lambda: client.delete(session))
            world.record.note(f"has deleted {session}")
    books.gone.update(doomed)


async def _delete_now_and_then(world, books):
    """Some deleters die halfway."""
    tasks = []
    for number in range(3):
        await asyncio.sleep(world.random.random())
        process = world.loop.process(f"deleter{number}")
        task = process.start(_delete(world, books, world.random.choice(DOOMED)))
        if world.random.random() < 0.3:
            process.fuse, process.on_fuse = world.random.randint(20, 150), _ending(process)
        else:
            tasks.append(task)
    await asyncio.gather(*tasks)


def _ending(process):
    return lambda: setattr(process, "is_dead", True)


def _contents(world):
    ask = world.server.backend.ask
    return {key: repr(ask(*read_command(ask("TYPE", key).decode(), key))) for key in sorted(ask("KEYS", "*"))}


def _archived_contents(world):
    return {
        path: repr(lines_of(data) if path.endswith(SUFFIX) else data)
        for path, data in world.objects.stored.items()
        if not world.watch.is_excused(path)
    }


async def _calm(world, tasks=()):
    gives_up = world.loop.now + 120
    while not all(task.done() for task in tasks) or reading.leftovers(world) or reading.unarchived(world):
        if world.loop.now > gives_up:
            return [f"It does not come to rest: {reading.leftovers(world) + reading.unarchived(world)}"]
        await asyncio.sleep(0.5)
    return [repr(task.exception()) for task in tasks if task.exception()]


async def with_deletes(world):
    """Returns what is wrong."""
    books, ask = Books(), world.server.backend.ask
    # This group never reads, so it is owed every outcome.
    group = ("XGROUP", "CREATE", "wakeline:results", "absent", "0", "MKSTREAM")
    world.server.journal.append(group)
    ask(*group)
    world.is_timed = world.random.random() < 0.5
    worlds.start_workers(world)
    world.agents = [*world.agents, BRIEF]
    await worlds.settle_in(world)
    world.is_rough = True
    parts = (_send, _publish, _delete_now_and_then, *[customers.archive_eagerly, _fork] * world.has_archive)
    tasks = [world.loop.process(part.__name__).start(part(world, books)) for part in parts]
    await faults.inject(world, _ROUGH_SECONDS, [faults.clock_step])
    world.is_rough = False
    worlds.bring_back_old_code(world)
    found = await _calm(world, tasks)
    if world.has_archive:
        await _delete(world, books, FORK)
        found += await _calm(world)

    contents = _contents(world) | _archived_contents(world)
    found += [f"{key} holds {text}." for key in contents for text in books.gone if text in contents[key]]
    kept = repr(world.watch.log_of(KEPT, found))
    found += [f"The neighbour lacks {text}." for text in books.accepted[KEPT] if text not in kept]
    found += [finding.message async for finding in verify(world.url, "wakeline")]

    for session in (*DOOMED, KEPT):
        await _delete(world, books, session)
    gives_up = world.loop.now + 60
    while ask("HEXISTS", world.keys.of(f"of-{BRIEF.name}").head, "seq") and world.loop.now < gives_up:
        await asyncio.sleep(0.5)
    found += await _calm(world)
    found += [f"{path} is left." for path in world.watch.strays()] + world.record.gaps
    return found + list(_left_of_anything(world, books)) + books.faults + world.record.errors


def _left_of_anything(world, books):
    for key, content in _contents(world).items():
        # A bad entry makes no session, so retention has none to delete.
        if any(part in key for part in _SESSION_KEYS) or ("<text" in content and key != b"wakeline:dead"):
            yield f"{key} is left."
    yield from (
        f"{each} is left." for each in reading.entries(world, "dead") if each["session"] != "of-brief"
    )
    for projection in world.projections:
        if isinstance(projection, KeptTally) and projection.rows:
            yield f"The user's database still has {list(projection.rows)}."
    told = defaultdict(set)
    for result in reading.entries(world, "results"):
        told[result["prompt"]].add((result["status"], result.get("failure_kind")))
        if result["text"] or ("run" in result and "deleted" not in result):
            yield f"The result {result} is left."
    yield from (
        f"Entry {each} has the outcomes {told[each]}." for each in books.entries if len(told[each]) != 1
    )
