"""Shows a workflow's calls under their steps' names, since a `map` calls one tool many times."""

from msgspec.structs import replace

from wakeline.kernel.log import events as ev


class StepNames:
    def __init__(self) -> None:
        self.open: dict[str, ev.StepScheduled] = {}

    def named(self, event: ev.Event) -> ev.Event:
        """Takes each event in order. One about a step comes back with the step's name as its `tool`."""
        if type(event) is ev.StepScheduled:
            self.open[event.call] = event
        if not (hasattr(event, "tool") and (step := self.open.get(getattr(event, "call", "")))):
            return event
        if isinstance(event, ev.ToolExecuted | ev.ToolBlocked):
            del self.open[event.call]
        # A step's wait is withdrawn when the step is cancelled, and its run may well go on.
        elif type(event) is ev.WaitEnded and event.reason == "withdrawn":
            event = replace(event, reason="is cancelled")
        elif type(event) is ev.ApprovalDecided and event.decision == "withdrawn":
            event = replace(event, decision="is cancelled")
        return replace(event, tool=step.step)
