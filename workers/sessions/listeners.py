"""Reports committed events to the worker's log and to the hooks that listen for them."""

from collections.abc import Sequence
from copy import deepcopy
from logging import INFO, WARNING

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
from wakeline.workers.common.logs import log, log_context
from wakeline.workers.jobs.base import JobContext

_NOT_LOGGED = frozenset({ReasoningStarted, AssistantMessage, ToolStarted})


def write_log(events: Sequence[Event]) -> None:
    for event in events:
        if type(event) in _NOT_LOGGED or event.adopted_from:
            continue
        if type(event) is BranchFailed:
            _log_event(
                WARNING, event, "The %s branch failed (%s): %s", event.purpose, event.kind, event.message
            )
        elif type(event) is RunStarted:
            _log_event(INFO, event, "Run started, with agent %r.", event.agent)
        elif type(event) is RunFailed:
            _log_event(WARNING, event, "Run failed (%s): %s", event.kind, event.message)
        elif isinstance(event, RunEnded):
            _log_event(INFO, event, "Run %s.", status_of(event))
        elif type(event) is RunTakenOver:
            _log_event(WARNING, event, "Run taken over from a lost worker.")
        elif type(event) is ReasoningFailed and event.retry_at:
            _log_event(WARNING, event, "Model call failed (%s), to be retried: %s", event.kind, event.message)
        elif type(event) is RepairTried:
            _log_event(
                WARNING, event, "The request was refused, and is sent again %s.", described(event.repair)
            )
        elif type(event) is ToolExecuted and event.outcome == "unknown":
            _log_event(WARNING, event, "The outcome of `%s` (%s) is unknown.", event.tool, event.call)


async def notify_hooks(job_context: JobContext, events: Sequence[Event], before: State) -> None:
    hooks, session, state = job_context.agent.hooks, job_context.lease.keys.session, before
    for event in events:
        earlier, state = state, apply(state, event)
        if not has_hook(event) or event.adopted_from:
            continue
        log_context.set((session, event.run or ""))
        if type(event) is RunStarted:
            await hooks.tell("on_run_start", _context(job_context, state))
        elif type(event) is ReasoningFailed:
            asker = state.branches[event.branch].state if event.branch else state
            await hooks.tell("on_error", _context(job_context, asker), Failure(event.kind, event.message))
        elif isinstance(event, RunEnded):
            result = deepcopy(result_of(event).replace(session=session))  # The state holds the same output.
            await hooks.tell("on_run_end", _context(job_context, earlier), result)


def _context(job_context: JobContext, state: State) -> ToolContext:
    assert state.run is not None
    caller = caller_of(job_context.agent.rules.definition, state)
    return job_context.tool_context(state.run.id, state.context, caller, state.run.branch.purpose)


def has_hook(event: Event) -> bool:
    return isinstance(event, RunStarted | ReasoningFailed | RunEnded)


def _log_event(level: int, event: Event, message: str, *arguments: object) -> None:
    if log.isEnabledFor(level):
        log.log(level, message, *arguments, extra={"run": event.run})
