"""Tells the worker's log and the listening hooks what a commit has stored."""

import logging
from collections.abc import Sequence

from wakeline.kernel.history.repairs import described
from wakeline.kernel.log.events import (
    AssistantMessage,
    BranchFailed,
    Event,
    ReasoningFailed,
    ReasoningStarted,
    RepairTried,
    RunEnded,
    RunFailed,
    RunStarted,
    RunTakenOver,
    ToolExecuted,
    ToolStarted,
)
from wakeline.kernel.requests.call_config import caller_of
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.state import State
from wakeline.kernel.types.failures import Failure
from wakeline.projections.results import result_of, status_of
from wakeline.workers.common.context import ToolContext
from wakeline.workers.common.logs import log, whereabouts
from wakeline.workers.jobs.base import JobContext

_UNSAID = frozenset({ReasoningStarted, AssistantMessage, ToolStarted})


def write_log(events: Sequence[Event]) -> None:
    for event in events:
        if type(event) in _UNSAID or event.adopted_from:
            continue
        if type(event) is BranchFailed:
            _say(
                logging.WARNING,
                event,
                "The %s branch failed (%s): %s",
                event.purpose,
                event.kind,
                event.message,
            )
        elif type(event) is RunStarted:
            _say(logging.INFO, event, "Run started, with agent %r.", event.agent)
        elif type(event) is RunFailed:
            _say(logging.WARNING, event, "Run failed (%s): %s", event.kind, event.message)
        elif isinstance(event, RunEnded):
            _say(logging.INFO, event, "Run %s.", status_of(event))
        elif type(event) is RunTakenOver:
            _say(logging.WARNING, event, "Run taken over from a lost worker.")
        elif type(event) is ReasoningFailed and event.retry_at:
            _say(
                logging.WARNING, event, "Model call failed (%s), to be retried: %s", event.kind, event.message
            )
        elif type(event) is RepairTried:
            _say(
                logging.WARNING,
                event,
                "The request was refused, and is sent again %s.",
                described(event.repair),
            )
        elif type(event) is ToolExecuted and event.outcome == "unknown":
            _say(logging.WARNING, event, "The outcome of `%s` (%s) is unknown.", event.tool, event.call)


async def tell_hooks(job_context: JobContext, events: Sequence[Event], before: State) -> None:
    hooks, session, state = job_context.served.hooks, job_context.lease.keys.session, before
    for event in events:
        earlier, state = state, apply(state, event)
        if not is_heard(event) or event.adopted_from:
            continue
        whereabouts.set((session, event.run or ""))
        if type(event) is RunStarted:
            await hooks.tell("on_run_start", _context(job_context, state))
        elif type(event) is ReasoningFailed:
            asker = state.branches[event.branch].state if event.branch else state
            await hooks.tell("on_error", _context(job_context, asker), Failure(event.kind, event.message))
        elif isinstance(event, RunEnded):
            await hooks.tell(
                "on_run_end", _context(job_context, earlier), result_of(event).replace(session=session)
            )


def _context(job_context: JobContext, state: State) -> ToolContext:
    assert state.run is not None
    caller = caller_of(job_context.served.rules.definition, state)
    return job_context.tool_context(state.run.id, state.context, caller, state.run.purpose)


def is_heard(event: Event) -> bool:
    return isinstance(event, RunStarted | ReasoningFailed | RunEnded)


def _say(level: int, event: Event, message: str, *arguments: object) -> None:
    if log.isEnabledFor(level):
        log.log(level, message, *arguments, extra={"run": event.run})
