"""The names of keys.

All keys of a partition share a hash tag, so each script touches one Cluster slot. User-supplied text
always comes last in a name, after the tag, where no character of it can change the slot or the kind of key.

docs/architecture.md describes the main keys. The others hold:

| Key                            | Holds                                                             |
|--------------------------------|-------------------------------------------------------------------|
| files                          | A session's imported files that have not moved to an archive      |
| call-checkpoints               | What each of its running tools has saved                          |
| delayed-times, delayed-prompts | Its prompts whose time has not come                               |
| delays, delaying               | The sessions that have those, by their earliest time and by id    |
| asking, newest                 | Sessions that wait for a person; each agent's route               |
| timers                         | When a session that waits for a version has a timer to fire       |
| clock, tenant-bytes            | The time of a recent claim by due set; what each tenant stores    |
| deleting                       | Deletes that are not finished                                     |
| resting, sweeping              | Idle sessions to archive; uploads under way and folders to remove |
| runs:records, runs:timelines   | A record for each run; runs and sessions by time                  |
"""

import binascii
import itertools
import zlib
from collections.abc import Iterable
from typing import NamedTuple

_SLOTS = 16384


class RunKeys(NamedTuple):
    """An index of runs."""

    records: bytes
    timelines: bytes


class Partition:
    def __init__(self, namespace: str, number: int, count: int) -> None:
        self.number = number
        self.prefix = prefix = f"{namespace}:{{{_tag(number, count)}}}:".encode()
        self.leases = prefix + b"leases"
        self.index = prefix + b"index"
        self.asking = prefix + b"asking"
        self.newest = prefix + b"newest"
        self.wanted = prefix + b"wanted"
        self.forwarded = prefix + b"forwarded"
        self.outbox = prefix + b"outbox"
        self.outbox_lock = prefix + b"outbox-2-lock"
        self.format_1_outbox_lock = prefix + b"outbox-lock"
        self.timers = prefix + b"timers"
        self.delays = prefix + b"delays"
        self.delaying = prefix + b"delaying"
        self.feed = prefix + b"feed"
        self.gone_sums = prefix + b"gone-sums"
        self.tenant_bytes = prefix + b"tenant-bytes"
        self.clock = prefix + b"clock"
        self.scratch = prefix + b"scratch"
        self.deleting = prefix + b"deleting"
        self.resting = prefix + b"resting"
        self.sweeping = prefix + b"sweeping"
        self.runs = RunKeys(prefix + b"runs:records", prefix + b"runs:timelines")
        # These have no logs, so a rebuild leaves them alone.
        self.ephemeral_runs = RunKeys(
            prefix + b"runs:ephemeral-records", prefix + b"runs:ephemeral-timelines"
        )

    def key(self, kind: bytes, name: str) -> bytes:
        return b"%b%b:%b" % (self.prefix, kind, name.encode())

    def due(self, agent: str) -> bytes:
        return self.key(b"due", agent)

    def tenant_queue(self, agent: str) -> bytes:
        return self.key(b"line", agent)

    def view(self, name: str) -> bytes:
        return self.key(b"view", name)

    def view_sums(self, name: str) -> bytes:
        return self.key(b"view-sums", name)

    def view_parts(self, name: str) -> bytes:
        return self.key(b"view-parts", name)


class SessionKeys:
    __slots__ = ("checkpoint", "head", "inbox", "live", "log", "name", "partition", "session", "signals")

    def __init__(self, partition: Partition, session: str) -> None:
        self.partition = partition
        self.session = session
        self.name = name = session.encode()
        prefix = partition.prefix
        self.head = b"%bhead:%b" % (prefix, name)
        self.log = b"%blog:%b" % (prefix, name)
        self.inbox = b"%binbox:%b" % (prefix, name)
        self.signals = b"%bsignals:%b" % (prefix, name)
        self.live = b"%blive:%b" % (prefix, name)
        self.checkpoint = b"%bcheckpoint:%b" % (prefix, name)

    @property
    def call_checkpoints(self) -> bytes:
        return self.partition.key(b"call-checkpoints", self.session)

    @property
    def files(self) -> bytes:
        return self.partition.key(b"files", self.session)

    @property
    def progress(self) -> bytes:
        return self.partition.key(b"progress", self.session)

    @property
    def delayed_times(self) -> bytes:
        return self.partition.key(b"delayed-times", self.session)

    @property
    def delayed_prompts(self) -> bytes:
        return self.partition.key(b"delayed-prompts", self.session)


class Keys:
    def __init__(self, namespace: str, partitions: int) -> None:
        self.namespace = namespace
        self.partitions = [Partition(namespace, number, partitions) for number in range(partitions)]
        self.run_indexes = [keys for each in self.partitions for keys in (each.runs, each.ephemeral_runs)]
        self.prefix = prefix = f"{namespace}:".encode()
        self.prompts = prefix + b"prompts"
        self.dead = prefix + b"dead"
        self.format = format_key(namespace)
        self.agents = prefix + b"{meta}:agents"
        self.definitions = prefix + b"{meta}:definitions-2"
        self.format_1_definitions = prefix + b"{meta}:definitions"
        self.published = prefix + b"{meta}:published"
        self.workers = prefix + b"{meta}:workers"
        self.intake_lock = prefix + b"{meta}:intake-2-lock"
        self.format_1_intake_lock = prefix + b"{meta}:intake-lock"
        self.moves = prefix + b"{meta}:moves"
        self.rebuilt_views = prefix + b"{meta}:rebuilt-views"
        self.rebuilding = prefix + b"{meta}:rebuilding"
        self.reply_names = prefix + b"{meta}:reply-names"
        self.reply_ages = prefix + b"{meta}:reply-ages"
        self.reply_lengths = prefix + b"{meta}:reply-lengths"
        self.slowed = prefix + b"{meta}:slowed"
        self.down = prefix + b"{meta}:down"
        self.archive = prefix + b"{meta}:archive"
        self.archive_lock = prefix + b"{meta}:archive-lock"
        self.archive_fault = prefix + b"{meta}:archive-fault"
        self.schedules = prefix + b"{meta}:schedules"
        self.schedules_revision = prefix + b"{meta}:schedules-revision"

    def schedules_due(self, owner: str) -> bytes:
        return self.prefix + b"{meta}:schedules-due:" + owner.encode()

    def of_account(self, kind: str, name: str) -> bytes:
        return self.prefix + f"{{meta}}:account-{kind}:{name}".encode()

    def quota(self, owner: str) -> bytes:
        return self.prefix + b"{meta}:quota:" + owner.encode()

    def tenant_slots(self, tenant: str) -> bytes:
        return self.prefix + b"{meta}:tenant-slots:" + tenant.encode()

    def results(self, reply_to: str) -> bytes:
        return self.prefix + (b"results:" + reply_to.encode() if reply_to else b"results")

    def retention_lock(self, shortest_ms: int) -> bytes:
        return self.prefix + b"{meta}:retention-%d-lock" % shortest_ms

    def finder(self, stream: bytes) -> bytes:
        return self.prefix + b"{meta}:finder:" + stream.removeprefix(self.prefix)

    def of(self, session: str) -> SessionKeys:
        return SessionKeys(self.partitions[zlib.crc32(session.encode()) % len(self.partitions)], session)

    def by_partition(self, sessions: Iterable[str]) -> dict[Partition, list[str]]:
        groups: dict[Partition, list[str]] = {}
        for session in sessions:
            groups.setdefault(self.of(session).partition, []).append(session)
        return groups


def format_key(namespace: str) -> bytes:
    return f"{namespace}:{{meta}}:format".encode()


def _tag(number: int, count: int) -> str:
    """A hash tag in this partition's range of the slots, so that partitions spread evenly over a Cluster."""
    tags = (f"{number}.{salt}" for salt in itertools.count())
    return next(tag for tag in tags if binascii.crc_hqx(tag.encode(), 0) % _SLOTS * count // _SLOTS == number)
