"""What was seen of one trial, from outside."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

SLEEP, TIMEOUT, SIGNAL, EARLY_SIGNAL, WORKFLOW = "sleep", "timeout", "signal", "early-signal", "workflow"


class Outcome(NamedTuple):
    run: str
    status: str
    text: str


@dataclass
class Sent:
    """An accepted prompt. Its text is unique, and is also its key."""

    session: str
    text: str
    entry: str | None = None
    """Its id in the prompts stream, if it went by XADD."""
    told: set[Outcome] = field(default_factory=set)
    """Every outcome that its sender was given."""
    logged: list[Outcome] = field(default_factory=list)
    """Those that the log has in the end."""
    seconds: float = 0
    """From its sending to its result."""
    kind: str = ""
    """What its run waits for after it has paid, if anything. A workflow sleeps."""
    wait_seconds: float = 0
    """How long that takes, unless a signal ends it."""
    wakes: float = 0
    """When its log says that the wait ends, if no signal ends it."""
    due: float = 0
    """The time of a delayed prompt. The ledger, Redis and the senders share one clock."""
    signalled: float = 0
    """The time just before its signal was sent."""
    retry: Outcome | None = None
    """What came of retrying it, once it had ended."""


@dataclass
class Record:
    sent: list[Sent] = field(default_factory=list)
    """Each session's prompts are in the order accepted."""
    answered_entries: set[str] = field(default_factory=set)
    effects: list[dict] = field(default_factory=list)
    """The ledger's lines."""
    findings: list[str] = field(default_factory=list)
    surprises: list[str] = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    events: Counter = field(default_factory=Counter)
    """How many the logs have of each type, and of `unknown` and `reconciled` calls."""
    archivings: int = 0
    """The segments that the archive has in the end."""
    files: int = 0
    returns: int = 0
    """The prompts and retries that were sent to a session whose whole log had left Redis."""
    firings: Counter = field(default_factory=Counter)
    """How often the logs have each wait end, each signal arrive, and each prompt start."""
    killed: set[int] = field(default_factory=set)
    before_kill: list[Sent] = field(default_factory=list)
    taken_over: set[str] = field(default_factory=set)
    unknown: list[tuple[str, str, bool]] = field(default_factory=list)
    """The prompt and tool of each `unknown` call, and whether its session had been taken over."""
