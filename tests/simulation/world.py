"""One simulation: a pool and its senders go through some seconds of faults, then get time to finish."""

import asyncio
import contextlib
import logging
import os
import random
import secrets
import time
from dataclasses import dataclass
from functools import partial
from unittest import mock

from tests.simulation import reading
from tests.simulation.archive_watch import Watch
from tests.simulation.load import (
    choosers,
    customers,
    deciders,
    planners,
    receiver,
    rewinders,
    senders,
    signallers,
    team,
)
from tests.simulation.load.app import AGENTS, COMPACTING, SCOUT, WAITING_AGENTS, KeptTally, Tally
from tests.simulation.load.dice import the_world
from tests.simulation.machine import faults, objects
from tests.simulation.machine.loop import Loop, Process, current
from tests.simulation.machine.network import Connection, Network
from tests.simulation.machine.server import Backend, Server
from tests.simulation.record import Deploy, Record
from tests.simulation.workflows.served import served, stop_and_resume
from tests.support.servers import RedisServer
from wakeline import Limits, RateLimits, Unavailable, Worker
from wakeline.admin.dead_entries import resend_all
from wakeline.kernel.log import stored_files
from wakeline.store.archive import segments, uploads
from wakeline.store.connection import bucket
from wakeline.store.connection.endpoint import Endpoint
from wakeline.store.keys import Keys
from wakeline.store.sessions import commit
from wakeline.workers import lifecycle
from wakeline.workers.background import archiving, intake, maintenance, webhook_request, webhooks
from wakeline.workers.models.http import transport
from wakeline.workers.schedules import ticks
from wakeline.workers.sessions import renewal, session_log

PARTITIONS = 2
_ROUGH_SECONDS = 3
_CALM_SECONDS = 60
_LIMITS = Limits(undecided_seconds=2, approval_seconds=1.5, max_delegation_depth=2)
# Room for every session, for one, and for none.
_CACHE_BYTES = (1 << 20, 20_000, 1)
_RATE_LIMITS = (
    RateLimits(concurrent_calls=2),
    RateLimits(requests_per_minute=300, tokens_per_minute=10**6),
    RateLimits(),  # Only a 429 slows these.
)


@dataclass
class Member:
    """A worker. Its renewals have their own process, as they have their own thread."""

    name: str
    process: Process
    renewer: Process
    stopping: asyncio.Event
    pool: str | None
    edition: str | None
    is_spoken_for: bool = False
    has_started: bool = False


class World:
    url = "redis://simulated"
    lease = 1.0
    keys = Keys("wakeline", PARTITIONS)

    def __init__(self, backend, seed):
        self.random = random.Random(seed)
        self.loop = Loop()
        self.record = Record(self.loop, seed)
        self.server = Server(backend, self.loop, self.record)
        self.network = Network(self.loop, self.server, self.random, self.record)
        self.durability = "replicated" if seed % 3 == 0 else "master"
        self.rate_limits = None
        self.is_rough = self.is_closing = False
        self.server_turn = asyncio.Lock()
        self.has_archive = False
        self.watch = Watch(self)
        self.objects, self.store_turn = objects.Objects(self.loop, self.random, self.watch), asyncio.Lock()
        self.workers = []
        self.concurrency = None
        self.agents, self.projections = AGENTS, []
        self.has_workflows = has_workflows(seed)
        self.has_rewinds = self.record.has_rewinds = has_rewinds(seed)
        self.has_team = seed % 2 == 1 and not (self.has_workflows or self.has_rewinds)
        self.is_thrifty = seed % 5 == 4
        """Prompts have budgets, and the model's context is small."""
        self.is_timed = False
        """Prompts are delayed, tools wait or take long, and results go to a webhook."""
        self.app_schedule, self.schedules = None, []
        """The schedule that the app may have, and those that a worker is now started with."""
        self.style = self.edition = self.first_version = None
        """These are set once the workers serve a team, and not `agents`."""
        self._seed = seed
        self._renewers = {}

    def run(self, story):
        """Run `story(world)` with the product's clock, randomness and connections replaced."""
        logger, outside = logging.getLogger("wakeline"), random.getstate()
        random.seed(self._seed)
        with (
            mock.patch.object(time, "monotonic", self.loop.time),
            mock.patch.object(secrets, "token_hex", lambda size: self.random.randbytes(size).hex()),
            mock.patch.object(Endpoint, "connection", lambda *_, **__: Connection(self.network)),
            mock.patch.object(lifecycle, "renewing", self._renewing),
            # What a dead projector left is swept up sooner, so that a seed need not idle for it.
            mock.patch.object(maintenance, "_ROUNDS_PER_SWEEP", 3),
            # Its logs are short, so they are cached and get checkpoints sooner.
            mock.patch.object(session_log, "_SHORT_LOG", 0 if self.is_thrifty else 16),
            mock.patch.object(session_log, "_CHECKPOINT_EVENTS", 24),
            # Intake falls behind with a few entries, so that some overtake.
            mock.patch.object(intake, "_PAGE", 1 if self._seed % 4 == 2 else intake._PAGE),
            # Ticks are missed, and posts retried and given up, within a seed's few seconds.
            mock.patch.object(ticks, "_SLACK_MS", 1500),
            mock.patch.multiple(webhooks, _FIRST_WAIT_SECONDS=0.3, _GIVE_UP_SECONDS=0.2),
            mock.patch.object(webhook_request, "TIMEOUT_SECONDS", 1.5),
            mock.patch.object(transport, "open_client", partial(receiver.open_client, self)),
            mock.patch.object(logger, "propagate", False),
            mock.patch.object(logger, "handlers", [self.record]),
            mock.patch.dict(os.environ, WAKELINE_PARTITIONS=str(PARTITIONS)),
            self._archive() if self.has_archive else contextlib.nullcontext(),
        ):
            try:
                return self.loop.run(story(self))
            finally:
                self.record.errors += [
                    f"{each['message']}: {each.get('exception')!r}" for each in self.loop.unhandled
                ]
                # What the dead do as they are wound up is no part of the story.
                self.record = logger.handlers[0] = self.network.record = Record(self.loop)
                self.server.go_down()
                self.loop.wind_up()
                random.setstate(outside)

    @contextlib.contextmanager
    def _archive(self):
        """Sizes and times are small, so that a seed has many segments and files, and uploads that lapse."""
        self.server.watch, large_bytes = self.watch, self.random.choice([16, 200, 200])
        with (
            mock.patch.object(bucket.Bucket, "_opened", lambda _: self.objects),
            mock.patch.object(bucket, "_TIMEOUT_SECONDS", 1),
            mock.patch.object(secrets, "token_urlsafe", lambda size: self.random.randbytes(size).hex()),
            mock.patch.multiple(segments, BYTES=self.random.choice([1500, 6000, 1 << 20]), _chains={}),
            mock.patch.object(stored_files, "LARGE_BYTES", large_bytes),
            mock.patch.object(commit, "LARGE_BYTES", large_bytes),
            mock.patch.multiple(uploads, UPLOAD_MS=self.random.choice([700, 2500]), _CLAIM_MS=1000),
            mock.patch.multiple(archiving, _SWEEP_SECONDS=1, _LOCK_SECONDS=2),
            # For a session with no agent, since its only prompt was cancelled before it started.
            mock.patch.object(archiving, "ARCHIVE_AFTER_MS", 1000),
        ):
            yield

    @property
    def prompted(self):
        if self.has_workflows:
            return [each for each in self.agents if each.name in ("program", "brief")]
        return team.team(self.style, self.edition)[:1] if self.style else self.agents

    def take_team(self, style, edition):
        self.style, self.edition = style, edition
        self.record.versions = team.versions(style)
        self.first_version = next(
            key for key, each in self.record.versions.items() if each == ("desk", edition)
        )

    def start_worker(self, pool=None):
        name = f"worker{len(self._renewers) + 1}"
        member = Member(
            name, self.loop.process(name), self.loop.process(name), asyncio.Event(), pool, self.edition
        )
        self._renewers[member.process] = member.renewer
        self.workers.append(member)
        member.process.start(self._serve(member))

    def kill(self, member):
        self.workers.remove(member)
        member.process.is_dead = member.renewer.is_dead = True
        for connection in list(self.server.connections):
            if connection.process in (member.process, member.renewer):
                connection.cut()

    def stop(self, member):
        self.workers.remove(member)
        member.stopping.set()

    @contextlib.asynccontextmanager
    async def some_worker(self):
        """One that no other fault is busy with, and by preference one that has just written."""
        while not (free := [member for member in self.workers if not member.is_spoken_for]):
            await asyncio.sleep(0.2)
        last = self.record.writes[-1].process if self.record.writes else ""
        member = self.random.choice(free + [each for each in free if each.name == last] * 3)
        member.is_spoken_for = True
        yield member
        member.is_spoken_for = False

    async def _serve(self, member):
        the_world.set(self)
        settings = {
            "concurrency": self.concurrency or self.random.choice([1, 2, 8]),
            "drain": self.random.choice([0, 0.3, 5]),
        }
        settings |= {
            "limits": _LIMITS.replace(max_cache_bytes=_CACHE_BYTES[self._seed % 7 % 3]),
            "projections": self.projections,
            "webhooks": [receiver.HOOK] * self.is_timed,
        }
        if self.has_workflows and self._seed % 4 == 3:
            settings["limits"] = settings["limits"].replace(max_calls_per_reply=2)
        if self.has_archive:
            settings |= {
                "archive": objects.URL,
                "limits": settings["limits"].replace(max_tool_result_bytes=600),
            }
        agents = team.served_by(member.pool, self.style, member.edition) if self.style else self.agents
        # A supervisor starts a worker again if it cannot reach Redis.
        while not member.stopping.is_set():
            deploy = Deploy([each.name for each in agents], member.edition, self.loop.now)
            deploy.is_gone = lambda: member not in self.workers
            self.record.deploys.append(deploy)
            settings["schedules"] = self.schedules if planners.TICK_AGENT in deploy.agents else []
            with contextlib.suppress(Unavailable):
                async with Worker(
                    agents, self.url, deps=self, lease=self.lease, durability=self.durability, **settings
                ):
                    # A failover during the start may have undone a part of it.
                    if self.record.rewound_at < deploy.began:
                        deploy.ended, deploy.number = self.loop.now, len(self.server.journal)
                    member.has_started = True
                    await member.stopping.wait()
            await asyncio.sleep(0.2)

    @contextlib.asynccontextmanager
    async def _renewing(self, services, holders):
        own, renewer = current.get(), renewal._Renewer(services, holders)
        renewer._call_on_worker_loop = lambda callback: own.start(_call(callback))
        task = self._renewers[own].start(renewer.run())
        try:
            yield
        finally:
            task.cancel()


async def _call(callback):
    callback()


def _cast(world):
    """Each seed has only some, so that it stays short."""
    random = world.random
    if world.has_rewinds:
        rival = (
            {"rival": lambda world, _: rewinders.retry_as_a_rival(world, "s1")}
            if random.random() < 0.4
            else {}
        )
        return dict.fromkeys(["s1", "s2"], rewinders.go_back_and_forth) | rival | _archive_cast(world)
    if world.has_workflows:
        other = random.choice([senders.use_a_client, senders.publish, stop_and_resume])
        return {"owner1": stop_and_resume, "owner2": stop_and_resume, "other": other} | _archive_cast(world)
    cast = {"client1": senders.use_a_client, "publisher": senders.publish}
    cast["client2"] = random.choice([senders.use_a_client, choosers.try_variants])
    if world.style and random.random() < 0.6:
        del cast["client2"]
    extras = {"forker": choosers.fork, "rebuilder": choosers.rebuild_views, "lister": choosers.list_branches}
    if world.is_timed:
        # It takes the place of another, so that the seed is no longer for it.
        del cast[random.choice(["client1", "publisher"])]
        cast["planner"] = planners.send_for_later
        if world.app_schedule or random.random() < 0.3:
            cast["keeper"] = planners.keep_a_schedule
    if world.has_archive and random.random() < 0.7:
        del cast[random.choice([name for name in cast if name not in ("planner", "keeper")])]
        cast["customer"] = customers.come_back
    return (
        cast | {name: part for name, part in extras.items() if random.random() < 0.3} | _archive_cast(world)
    )


def _archive_cast(world):
    if not world.has_archive:
        return {}
    extras = {"archiver": customers.archive_eagerly, "reader": customers.browse}
    return {name: part for name, part in extras.items() if world.random.random() < 0.6}


def start_workers(world):
    random, pools = world.random, [None] * 3
    if world.has_rewinds:
        world.agents = rewinders.AGENTS
    elif world.has_workflows:
        world.agents = served(world.record.seed, is_hooked=random.random() < 0.3)
    elif world.has_team:
        world.take_team(
            random.choice(team.STYLES) + " waiting" * world.is_timed, random.choice(team.EDITIONS)
        )
        pools = random.choice([pools, [*team.POOLS, random.choice([None, *team.POOLS])]])
    else:
        agents = WAITING_AGENTS if world.is_timed else AGENTS
        world.agents = [random.choice(agents[:2]), random.choice(agents[2:])]
        world.agents += [COMPACTING] * world.is_thrifty + [SCOUT] * world.is_timed
    world.projections = random.choice([[], [], [], [Tally()], [KeptTally(random)]])
    for pool in pools[: random.randint(2, 3)]:
        world.start_worker(pool)


def bring_back_old_code(world):
    """Runs wait for good if no worker has their tools."""
    if all(each.edition == team.LEAN_EDITION for each in world.workers if each.pool != "back"):
        world.edition = team.EDITIONS[-1]
        world.record.note(f"A worker of edition {world.edition} joins.")
        world.start_worker("front")


async def _until(world, gives_up, tasks):
    while world.loop.now < gives_up and (not all(task.done() for task in tasks) or reading.leftovers(world)):
        await asyncio.sleep(0.25)


async def _resend_dead_posts(world):
    async with senders.a_client(world) as client:
        await resend_all(client._connection, receiver.HOOK.name)


async def settle_in(world):
    """The namespace and its archive are older than any failover."""
    await asyncio.sleep(0.1)
    while world.has_archive and not all(each.has_started for each in world.workers):
        await asyncio.sleep(0.05)
    world.server.confirmed = len(world.server.journal)


async def rough_then_calm(world):
    loop, record = world.loop, world.record
    if world.is_timed and world.random.random() < 0.4:
        world.app_schedule = planners.a_schedule(world.random, "beat")
        world.schedules = [world.app_schedule]
    start_workers(world)
    await settle_in(world)
    world.is_rough = True
    tasks = [loop.process(name).start(send(world, name)) for name, send in _cast(world).items()]
    is_asked = world.style or world.has_workflows
    people = [loop.process("people").start(deciders.attend(world, "people"))] if is_asked else []
    if world.is_timed or world.has_workflows:
        people.append(loop.process("provider").start(signallers.send_signals(world, "provider")))
    await faults.inject(world, _ROUGH_SECONDS * (2 if world.has_rewinds else 1))
    world.is_rough = False
    record.note("The faults are over.")
    gives_up = loop.now + _CALM_SECONDS * (5 if world.rate_limits else 1)
    bring_back_old_code(world)
    await _until(world, gives_up, tasks)
    world.is_closing, tasks = True, tasks + people
    await _until(world, gives_up, tasks)
    while loop.now < gives_up and any("webhook" in each for each in reading.entries(world, "dead")):
        await _until(world, gives_up, [loop.process("operator").start(_resend_dead_posts(world))])
    while loop.now < gives_up and reading.unarchived(world):
        await asyncio.sleep(0.25)
    await _until(world, gives_up, [])
    record.errors += [repr(task.exception()) for task in tasks if task.done() and task.exception()]
    for member in list(world.workers):
        world.kill(member)
    await reading.read_back(world)
    return record


def is_timed(seed):
    return seed % 11 > 6 and not (has_workflows(seed) or has_rewinds(seed))


def has_archive(seed):
    return seed % 13 in (0, 1, 3, 7, 9)


def has_workflows(seed):
    """Every second thousand."""
    return seed // 1000 % 2 == 1 and not has_rewinds(seed)


def has_rewinds(seed):
    """The last fifth of each thousand."""
    return seed % 1000 >= 800


def simulate(backend, seed):
    world = World(backend, seed)
    world.is_timed, world.has_archive = is_timed(seed), has_archive(seed)
    if seed % 7 == 6:
        # Durability goes by the seed's remainder of 3, so this must not.
        world.rate_limits = world.record.rate_limits = _RATE_LIMITS[seed // 21 % 3]
    return world.run(rough_then_calm)


@contextlib.contextmanager
def real_backend():
    with (
        RedisServer("--unixsocket", "socket") as server,
        contextlib.closing(Backend(server.folder / "socket")) as backend,
    ):
        yield backend
