"""The events that start a session from an earlier point of another."""

from wakeline.kernel.log.events import Event, RunResolved, RunStarted, SessionForked, SessionRewound
from wakeline.kernel.log.supplied_history import supplied_events
from wakeline.kernel.state.state import State


def forked_events(source: str, seq: int, state: State) -> list[Event]:
    """`state` is the source's at `seq`. Open calls get errors, so that none runs in both sessions."""
    forked = SessionForked(
        source=source, source_seq=seq, context=state.context, states=state.states, kept=state.kept
    )
    return [forked, *supplied_events(state.conversation.messages(), None, leave_last_open=False)]


def agent_after(event: Event, before: State, agent: str | None) -> str | None:
    """The agent of the last plan, after `event`. One that a resolver built has the requested name."""
    if type(event) is RunStarted and event.version:
        return event.agent
    if type(event) is RunResolved and before.run:
        return event.plan.agent if event.plan.replayable else before.run.agent
    return event.agent if type(event) is SessionRewound else agent


def agent_in_charge(state: State, planned: str | None) -> str | None:
    """The session's current agent: `planned`, unless its run still waits for a plan, as after a handoff."""
    return state.run.agent if state.run and not state.run.plan.version else planned
