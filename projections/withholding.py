"""A branch's event as a viewer sees it: that it happened, and none of what was said."""

from typing import Any

from msgspec.structs import replace

from wakeline.kernel.log import events
from wakeline.kernel.types.branch_kinds import ROUTERS

_BLANKS: dict[type[events.Event], dict[str, Any]] = {
    events.UserMessage: {"blocks": ()},
    events.ReasoningStarted: {"changes": None},
    events.AssistantMessage: {"blocks": (), "output": None},
    events.ReasoningFailed: {"message": ""},
    events.ToolExecuted: {"content": ()},
    events.ToolBlocked: {"reason": ""},
    events.HookActed: {"description": ""},
    events.BranchScheduled: {"variant": None},
    events.BranchCompleted: {"result": None},
    events.BranchFailed: {"message": ""},
}


def without_text(event: events.Event) -> events.Event:
    """A router's pick stays: it is one of the agent's own names."""
    if type(event) is events.BranchCompleted and event.purpose in ROUTERS:
        return event
    return replace(event, **_BLANKS.get(type(event), {}))
