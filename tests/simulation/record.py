"""What happened in a simulation, as seen from outside the product."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from tests.simulation.machine.loop import EPOCH_MS, current
from wakeline.workers.common.logs import log_context

_EPOCH = datetime.fromtimestamp(EPOCH_MS / 1000, UTC)


class Planned(Exception):
    """Raised on purpose by the app's own code."""


class Write(NamedTuple):
    """A session was claimed or appended to. `number` is the command's place in the server's journal."""

    number: int
    process: str
    act: str
    session: str
    seq: int = 0


class Entry(NamedTuple):
    """Tokens were written to a session's live stream, or a command to its inbox."""

    number: int
    session: str
    text: str
    at: float = 0


class Stored(NamedTuple):
    """A commit, whether it gave the lease up, and whether its session was then listed as asking."""

    number: int
    at: float
    process: str
    session: str
    events: list
    releases: bool
    is_asking: bool


class ViewRow(NamedTuple):
    number: int
    session: str
    row: Any


class Listing(NamedTuple):
    began: float
    ended: float
    approvals: list


class Effect(NamedTuple):
    """A tool's body began. By then its `tool_started` may have been stored, and some branches `committed`."""

    tool: str
    effect: str
    session: str
    call: str
    key: str
    word: str
    was_announced: bool
    committed: set
    was_waiting: bool
    """Whether its wait was in the log that its worker had read or written."""

    @property
    def is_step(self):
        """Whether a workflow has asked for it, and not a model."""
        return "=" in self.word


class Asked(NamedTuple):
    """A tool's body is about to wait for the signal `name`, or to sleep, `until` then at the least."""

    session: str
    call: str
    name: str
    until: float


@dataclass
class Signal:
    """Its `data` is unique. A client is `told` whether it was new, and a publisher gets `entries`."""

    session: str
    name: str
    data: str
    told: list = field(default_factory=list)
    entries: list = field(default_factory=list)


class JobRun(NamedTuple):
    """One run of a long tool's body, by a worker that has `seen` so many of the journal's commands."""

    call: str
    found: dict | None
    seen: int
    saved: list


class Saved(NamedTuple):
    """A call's checkpoint or a schedule's record was stored. A schedule's is None when it is removed."""

    number: int
    at: float
    value: dict | None


class Post(NamedTuple):
    """A request that has reached the webhook's receiver."""

    id: str
    result: dict
    is_taken: bool


class Intent(NamedTuple):
    """A stored `reasoning_started`. `mark` is what its request can be known by."""

    mark: tuple
    commit: str
    seq: int
    run: str
    branch: str | None
    purpose: str | None


class ModelCall(NamedTuple):
    session: str
    request: Any
    intent: Intent | None


@dataclass
class Span:
    """The time of a model call."""

    began: float
    was_rough: bool
    ended: float = math.inf


class Fork(NamedTuple):
    source: str
    at: int | None
    session: str


class Reading(NamedTuple):
    """What a client got of a session's events, from the one after seq `after`."""

    began: float
    session: str
    after: int
    events: list


@dataclass
class Choice:
    """A commit or a discard of a variant. `told` is `done`, or the kind of the refusal."""

    session: str
    run: str
    branch: str
    commits: bool
    told: str | None = None


@dataclass
class Ruling:
    """A decision on a call that was listed as waiting for `kind`. Only a client is `told` if it was first."""

    by: str
    way: str
    session: str
    call: str
    kind: str
    word: str
    fields: dict
    began: float
    ended: float = math.inf
    shown: dict | None = None
    """The call's arguments, as they were listed."""
    tries: int = 0
    told: bool | None = None


@dataclass
class Deploy:
    """A worker's start. It has not `ended` until the worker runs, nor if a failover undoes its writes."""

    agents: list
    edition: str
    began: float
    ended: float = math.inf
    number: int = 0
    is_gone: Callable[[], bool] = bool
    """Whether its worker was stopped or killed later, which may bring an older deploy back."""


@dataclass
class Sent:
    """One prompt. `run` is known once a client has had it accepted, and `entries` once a publisher has."""

    sender: str
    session: str
    text: str
    at: float
    version: str | None = None
    is_bad: bool = False
    run: str | None = None
    entries: list = field(default_factory=list)
    refusal: str | None = None
    result: Any = None
    waits: list = field(default_factory=list)
    items: list | None = None
    has_reply_to: bool = False
    accepted_at: float = math.inf
    # These are for a prompt that is delayed.
    due: float | None = None
    on_busy: str | None = None
    was_listed: bool | None = None
    is_taken_back: bool = False
    cancelled_at: float = math.inf

    @property
    def standing(self):
        """Its tenant and priority, where it has them."""
        number = int(self.text[1:])
        given = {
            "tenant": (None, "t1", None, "t2", "t1")[number % 5],
            "priority": (0, 0, 1, 0, 0, -1)[number % 6],
        }
        return {name: value for name, value in given.items() if value}


class Record(logging.Handler):
    def __init__(self, loop, seed=None):
        super().__init__(logging.WARNING)
        self._loop = loop
        self.seed = seed
        self.trace = []
        self.writes = []
        self.effects = []
        self.model_calls = []
        self.usage = []
        self.answered = set()
        """The numbers of the model calls that ended in a reply."""
        self.spans = []
        self.rewound_at = -math.inf
        self.rate_limits = None
        self.tokens = []
        self.signals = []
        self.posts = []
        self.commits = []
        self.rows = []
        self.sent = []
        self.resumes = []
        self.mishaps = set()
        """The calls whose tool has raised an exception."""
        self.rulings = []
        self.listings = []
        self.deploys = []
        self.versions = {}
        self.choices = []
        self.forks = []
        self.glimpses = []
        self.asked = []
        self.named_signals = []
        self.jobs = []
        self.checkpoints = []
        self.schedule_states = []
        self.hook_posts = []
        self.archivings = []
        self.gaps = []
        """What a log lacked at some moment, in both Redis and the archive."""
        self.readings = []
        self.resends = []
        self.has_rebuilt = self.has_rewinds = False
        self.turns = 0
        self.errors = []
        self.warnings = []
        # These are read once the faults are over and all has had time to end.
        self.logs = {}
        self.children = {}
        self.removed = set()
        self.listing = []
        self.results = []
        self.replies = []
        self.kept_signals = {}
        self.dead = []
        self.findings = []
        self.leftovers = []
        self.strays = []
        self.transcripts = {}
        self.branches = {}
        self.runs = {}
        self.tallies = {}
        self.stored_views = {}
        self.workflow_runs = None
        # These keep all that was ever stored, even if a failover has lost it since.
        self._intents = defaultdict(list)
        self._purposes = {}
        self._started = set()
        self._committed = defaultdict(set)

    def note(self, text):
        process = current.get()
        self.trace.append((self._loop.now, process.name if process else "", text))

    def time_of(self, moment):
        return (moment - _EPOCH).total_seconds()

    def moment_of(self, time):
        return _EPOCH + timedelta(milliseconds=math.ceil(time * 1000))

    def wrote(self, number, process, command, key, word):
        if command == b"HSET" and key.endswith(b":leases"):
            write = Write(number, process.name, "claims", word.decode())
        elif command == b"XADD" and b":log:" in key:
            session, seq = key.decode().partition(":log:")[2], int(word.removesuffix(b"-0"))
            write = Write(number, process.name, "appends to", session, seq)
        else:
            return
        self.writes.append(write)
        at = f" at {write.seq}" if write.seq else ""
        self.trace.append((self._loop.now, process.name, f"{write.act} {write.session}{at}"))

    def stored(self, process, events):
        for event in events:
            session = event.session
            if event.type == "tool_started":
                self._started.add(event.call)
            elif event.type == "wait_started" and event.tool.startswith("flow.") and not event.child:
                self.asked.append(Asked(session, event.call, event.name, self.time_of(event.until)))
            elif event.type == "branch_scheduled":
                self._purposes[session, event.branch] = event.purpose
            elif event.type == "branch_committed":
                self._committed[session].add(event.branch)
            elif event.type == "reasoning_started" and not event.adopted_from:
                purpose = self._purposes.get((session, event.branch))
                question = None if purpose in ("draft", "shadow", "variant") else purpose
                mark = (process, event.run, event.model, question, event.temperature, event.message_count)
                intent = Intent(mark, events[-1].id, event.seq, event.run, event.branch, purpose)
                self._intents[session].append(intent)

    def rewind(self, length):
        self.rewound_at = self._loop.now
        saved = self.checkpoints, self.schedule_states
        for stored in (self.writes, self.tokens, self.signals, self.commits, self.rows, *saved):
            stored[:] = [each for each in stored if each.number <= length]
        # A holder may have seen a command that is now lost.
        self.posts = [each._replace(number=min(each.number, length)) for each in self.posts]
        for deploy in self.deploys:
            if deploy.number > length:
                deploy.ended = math.inf

    def intent_of(self, session, run, model, question, request):
        """The last that fits, of those that the calling process has stored."""
        mark = (current.get(), run, model, question, request.temperature, len(request.messages))
        return next((each for each in reversed(self._intents[session]) if each.mark == mark), None)

    def seen_by_holder(self, session):
        """The number of the calling process's last claim or commit. It may have lost the lease since."""
        own = (each for each in self.writes if (each.process, each.session) == (current.get().name, session))
        return max((each.number for each in own), default=0)

    def ran(self, tool, effect, ctx, word):
        seen = self.seen_by_holder(ctx.session)
        events = (event for commit in self.commits if commit.number <= seen for event in commit.events)
        was_waiting = any(event.type == "wait_started" and event.call == ctx.call for event in events)
        stored = ctx.call in self._started, set(self._committed[ctx.session]), was_waiting
        self.effects.append(Effect(tool, effect, ctx.session, ctx.call, ctx.idempotency_key, word, *stored))

    def emit(self, entry):
        error = entry.exc_info[1] if entry.exc_info else None
        text = f"[{log_context.get()[0] or ''}] {entry.getMessage()}" + (f" {error!r}" if error else "")
        self.note(text)
        self.warnings.append(text)
        # The oracle says whether a workflow's function was right to raise.
        is_planned = isinstance(error, Planned) or "workflow's function raised" in text
        is_planned |= "is held up: The archive at" in text and "it lacks" not in text
        if entry.levelno >= logging.ERROR and not is_planned:
            self.errors.append(self.format(entry))
