"""Events about a run as a whole."""

from datetime import datetime
from typing import Any, Literal

from wakeline.kernel.log.events.base import Conversational, Event, Public, Wait
from wakeline.kernel.types.definition import Variant
from wakeline.kernel.types.failures import Mismatch
from wakeline.kernel.types.messages import Artifact, Content, Image, JsonObject, StoredFile, Usage
from wakeline.kernel.types.plans import Parent, RunOptions, RunPlan


class UserMessage(Event, kw_only=True, tag="user_message"):
    """A prompt, or a message from the kernel. `prompt` is the id of a prompt that joined a run in progress.

    The kernel writes a `correction`, and the message that asks for `step` of a plan.
    """

    blocks: Conversational[tuple[Content, ...]]
    key: Public[str | None] = None
    context: JsonObject | None = None
    prompt: Public[str | None] = None
    correction: Public[bool] = False
    step: Public[int] = 0


class RunStarted(Event, kw_only=True, tag="run_started"):
    """A run begins. `version` and `plan` are null if the run is refused, or if `run_resolved` gives them.

    `context` is one given to `resume`. `traceparent` is the run's span, or else its sender's.
    """

    _may_be_outside_run = True

    agent: Public[str]
    version: Public[str | None]
    role: Public[Literal["root", "delegate"]]
    resumed: Public[bool] = False
    context: JsonObject | None = None
    deadline: Public[datetime | None] = None
    variants: tuple[Variant, ...] = ()
    wishes: Public[RunOptions | None] = None
    parent: Public[Parent | None] = None
    plan: Public[RunPlan | None] = None
    traceparent: Public[str | None] = None
    tenant: str | None = None
    priority: int = 0


class RunResolved(Event, kw_only=True, tag="run_resolved"):
    """The plan that a custom resolver gave, or that the run has after a handoff."""

    plan: Public[RunPlan]


class HandedOff(Event, kw_only=True, tag="handed_off"):
    """The run goes on as another agent."""

    agent: Public[str]
    previous: Public[str]


class RunTakenOver(Event, kw_only=True, tag="run_taken_over"):
    """The run's worker was lost and another goes on. `crashes` counts losses since the last progress."""

    crashes: Public[int]


class RunWaiting(Event, kw_only=True, tag="run_waiting"):
    """The run holds no worker until one of its waits ends. Variants expire at `until`."""

    waiting_for: Public[tuple[Wait, ...]]
    until: Public[datetime | None] = None
    usage: Public[Usage | None] = None
    joined: Public[tuple[str, ...]] = ()


class SessionForked(Event, kw_only=True, tag="session_forked"):
    """A fork: the next messages are those of `source` up to `source_seq`. `states` has each agent's state.

    `kept` are the fork's own copies of the long results in those messages.
    """

    source: Public[str]
    source_seq: Public[int]
    context: JsonObject = {}
    states: Public[dict[str, str]] = {}
    kept: Conversational[tuple[StoredFile, ...]] = ()


class RunEnded(Event, kw_only=True):
    """A run's outcome. `joined` lists the prompts that steered the run and share its outcome."""

    text: Public[str | None] = None
    usage: Public[Usage | None] = None
    joined: Public[tuple[str, ...]] = ()


class RunSucceeded(RunEnded, kw_only=True, tag="run_succeeded"):
    """The run ended with an answer. `output` is the validated answer of an agent with an output type.

    `files_withheld` counts the images and files that the model could not take, and so got a note for.
    """

    output: Public[Any] = None
    artifacts: Public[tuple[Artifact | Image, ...]] = ()
    files_withheld: Public[int] = 0


class RunFailed(RunEnded, kw_only=True, tag="run_failed"):
    """The run ended in a failure of the named kind. `final`: a step of its workflow has followed that."""

    kind: Public[str]
    message: str
    mismatches: Public[tuple[Mismatch, ...]] = ()
    final: Public[bool] = False


class RunCancelled(RunEnded, kw_only=True, tag="run_cancelled"):
    """The run was cancelled. `reason` is `cancel`, or `interrupt` when a newer prompt ended the run.

    A run none of whose variants was committed ends as `discarded`, `stale` or `expired`. One that was
    unfinished in an imported backup ends as `restored`. `deleted` is never logged: it ends the stream of
    a run whose session is deleted.
    """

    reason: Public[str]
