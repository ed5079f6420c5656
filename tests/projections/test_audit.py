"""Logs that the core could not have written. The core's tests show that those it writes are accepted."""

import msgspec
import pytest

from wakeline.kernel.log import events
from wakeline.kernel.types.branch_kinds import LABELS
from wakeline.kernel.types.messages import ToolUse
from wakeline.projections.audit import Audit

change = msgspec.structs.replace

PROMPT = events.UserMessage(run="r1", blocks=())
START = events.RunStarted(run="r1", agent="support", version="v", role="root")
STEER = events.UserMessage(run="r1", blocks=(), prompt="r2")
ASK = events.ReasoningStarted(run="r1", model="m", version="v", attempt=1, message_count=1)
FAILED = events.ReasoningFailed(run="r1", kind="provider", message="")
REPLY = events.AssistantMessage(run="r1", blocks=(), stop_reason="stop")
CALL = change(REPLY, blocks=(ToolUse("pay", call="c1"),))
WRITE = events.ToolStarted(run="r1", call="c1", tool="pay", effect="write")
READ = change(WRITE, effect="read")
RESULT = events.ToolExecuted(run="r1", call="c1", tool="pay", outcome="ok", content=())
UNKNOWN = change(RESULT, outcome="unknown")
BLOCKED = events.ToolBlocked(run="r1", call="c1", tool="pay", hook="guard", reason="")
LATE = events.ToolReportedLate(run="r1", call="c1", tool="pay", outcome="ok", content=())
ACT = events.HookActed(run="r1", hook="guard", point="after_tool", action="edited", description="")
END = events.RunCancelled(run="r1", reason="cancel")
CALLED = [PROMPT, START, ASK, CALL]


def audited(log):
    audit = Audit()
    audit.see([change(event, seq=seq) for seq, event in enumerate(log, 1)])
    return audit


@pytest.mark.parametrize(
    "log",
    [
        [*CALLED, READ, READ, RESULT, ASK, FAILED, ASK, REPLY, END],
        [*CALLED, WRITE, UNKNOWN, END, ACT, ACT, LATE],
        [*CALLED, BLOCKED, ASK, END],
        [change(PROMPT, run=None), change(CALL, run=None), change(RESULT, run=None), START, ASK],
        [change(CALL, run=None), PROMPT, START, WRITE, RESULT, ASK],
    ],
)
def test_a_sound_log_has_no_faults(log):
    assert audited(log).faults == []


@pytest.mark.parametrize(
    ("log", "promise"),
    [
        ([START, change(START, run="r2")], "one run at a time"),
        ([START, change(PROMPT, run="r2")], "one run at a time"),
        ([START, change(END, run="r2")], "one run at a time"),
        ([PROMPT], "one run at a time"),
        ([START, END, change(PROMPT, run=None)], "one run at a time"),
        ([START, END, END], "exactly one outcome"),
        ([START, END, START], "exactly one outcome"),
        ([START, END, ASK], "exactly one outcome"),
        ([START, END, ACT], "exactly one outcome"),
        ([START, STEER, STEER], "exactly one outcome"),
        ([START, STEER, END], "exactly one outcome"),
        ([START, REPLY], "announced"),
        ([START, ASK, REPLY, FAILED], "announced"),
        ([START, ASK, END, change(START, run="r2"), change(REPLY, run="r2")], "announced"),
        ([*CALLED, WRITE, WRITE], "never runs twice"),
        ([*CALLED, WRITE, READ], "never runs twice"),
        ([*CALLED, READ, WRITE], "never runs twice"),
        ([*CALLED, BLOCKED, READ], "exactly one result"),
        ([*CALLED, RESULT, RESULT], "exactly one result"),
        ([*CALLED, RESULT, BLOCKED], "exactly one result"),
        ([*CALLED, RESULT, ASK, CALL], "exactly one result"),
        ([START, RESULT], "exactly one result"),
        ([START, WRITE], "exactly one result"),
        ([*CALLED, ASK], "exactly one result"),
        ([*CALLED, END], "exactly one result"),
        ([*CALLED, LATE], "reported late"),
        ([*CALLED, RESULT, LATE], "reported late"),
        ([*CALLED, UNKNOWN, LATE, LATE], "reported late"),
        ([LATE], "reported late"),
    ],
)
def test_a_broken_promise_is_named_with_its_seq(log, promise):
    [fault] = audited(log).faults
    assert f"{log[-1].type} at seq {len(log)} " in fault
    assert promise in fault


def test_prompts_that_joined_a_run_start_and_end_with_it():
    audit = audited([PROMPT, START, STEER])
    assert (audit.open_run, audit.started, audit.ended) == ("r1", {"r1", "r2"}, set())
    audit.see([change(END, joined=("r2",)), events.Commit(run="r1", id="b", parent="a")])
    assert (audit.open_run, audit.ended, audit.faults) == (None, {"r1", "r2"}, [])


def moved(kind, branch="b1", purpose="variant", **fields):
    labels = LABELS[purpose]._asdict()
    return kind(run="r1", branch=branch, purpose=purpose, **labels, **fields)


SCHEDULED, COMMITTED = moved(events.BranchScheduled), moved(events.BranchCommitted)
DISCARDED = moved(events.BranchDiscarded, reason="requested")
CALLED_IN_BRANCH = [change(ASK, branch="b1"), change(CALL, branch="b1")]


@pytest.mark.parametrize(
    ("log", "promise"),
    [
        ([SCHEDULED, *CALLED_IN_BRANCH, change(WRITE, branch="b1")], "leaves no trace"),
        (
            [change(SCHEDULED, purpose="draft"), *CALLED_IN_BRANCH, change(READ, branch="b1")],
            "leaves no trace",
        ),
        ([SCHEDULED, DISCARDED, change(ASK, adopted_from="b1")], "leaves no trace"),
        ([SCHEDULED, change(SCHEDULED, branch="b2"), COMMITTED], "leaves no trace"),
        (
            [moved(kind, purpose="shadow") for kind in (events.BranchScheduled, events.BranchCommitted)],
            "no trace",
        ),
        ([SCHEDULED, DISCARDED, COMMITTED], "a final one stays"),
        ([SCHEDULED, DISCARDED, change(ASK, branch="b1")], "a final one stays"),
        ([COMMITTED], "a final one stays"),
        ([SCHEDULED, END], "a final one stays"),
        ([SCHEDULED, change(REPLY, branch="b1")], "announced"),
    ],
)
def test_a_branch_that_breaks_a_promise_is_named(log, promise):
    [fault] = audited([START, *log]).faults

    assert promise in fault
