"""Where a session stands: its open run, the calls that wait, and its last outcome."""

from wakeline.kernel.log import events
from wakeline.kernel.log.commands import TOOL_WAITS
from wakeline.kernel.types.steps import SLEEP
from wakeline.projections.approvals import Approval

VARIANTS = "The thread waits for a choice among variants. Commit one, or discard them all."


class ChatState:
    """A fold of events. It may start at any turn, since no run's state outlasts the run."""

    def __init__(self) -> None:
        self.seq = 0
        self.agent: str | None = None
        self.run: str | None = None
        """The open run."""
        self.asks: dict[str, events.ApprovalRequested] = {}
        """What waits for a person or a client tool, by call."""
        self.steps: dict[str, str] = {}
        """The names of a workflow's open steps, by call. Steps are no messages."""
        self.wait: events.RunWaiting | None = None
        self.outcome: events.RunEnded | None = None

    @property
    def tool_waits(self) -> list[events.Wait]:
        """The sleeps and the waits for signals that the run is parked on. No user can answer these."""
        return [each for each in self.wait.waiting_for if each.kind in TOOL_WAITS] if self.wait else []

    @property
    def wakes_on_a_message(self) -> bool:
        """A message that steers ends a tool's sleep. None wakes a workflow."""
        sleeps = any(each.kind == "sleep" and each.tool != SLEEP for each in self.tool_waits)
        return sleeps and not (self.asks or self.steps)

    def apply(self, event: events.Event) -> None:
        self.seq = event.seq
        if event.branch:
            return
        match event:
            case events.RunStarted():
                self.agent, self.run = event.agent, event.run
            case events.HandedOff():
                self.agent = event.agent
            case events.StepScheduled():
                self.steps[event.call], self.wait = event.step, None
            case events.ToolExecuted() | events.ToolBlocked():
                self.steps.pop(event.call, None)
            case events.ApprovalRequested():
                self.asks[event.call], self.wait = event, None
            case events.ApprovalDecided():
                self.asks.pop(event.call, None)
                self.wait = None
            case events.RunWaiting():
                self.wait = event
            case (
                events.ReasoningStarted()
                | events.WaitEnded()
                | events.WaitForwarded()
                | events.WorkflowCancelled()
            ):
                self.wait = None
            case events.RunEnded():
                self.outcome, self.run, self.wait = event, None, None
            case events.SessionRewound():
                self.outcome, self.run, self.wait, self.asks, self.steps = None, None, None, {}, {}


def ask_id(ask: events.ApprovalRequested | Approval) -> str:
    """One call can wait for approval and then for an answer. A resent approval must not be that answer."""
    return f"{ask.kind}:{ask.call}"


def is_front_end_call(ask: events.ApprovalRequested) -> bool:
    return ask.kind == "client_tool" and not ask.child
