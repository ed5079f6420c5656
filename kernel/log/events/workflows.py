"""Events about a workflow. Its steps are calls, so their starts, waits and results are those of any call."""

from wakeline.kernel.log.events.base import Conversational, Event, Public
from wakeline.kernel.types.definition import EffectClass
from wakeline.kernel.types.messages import JsonObject, ToolUse
from wakeline.kernel.types.steps import StepKind


class StepScheduled(Event, kw_only=True, tag="step_scheduled"):
    """A workflow's function asks for a step. `step` is the name by which a replay finds it again.

    The events of any call follow, with the same `call`, up to one `tool_executed` or `tool_blocked`. A wait's
    `tool` is `flow.sleep`, `flow.wait_for` or `flow.approval`. After a resume, a call that was cut short is
    `reopened` under its old id, and a `child` that had stopped is resumed.
    """

    call: Public[str]
    step: Public[str]
    kind: Public[StepKind]
    tool: Public[str]
    arguments: Conversational[JsonObject] = {}
    effect: Public[EffectClass] = "read"
    reopened: Public[bool] = False
    child: Public[str] = ""

    @property
    def use(self) -> ToolUse:
        return ToolUse(self.tool, self.arguments, self.call)


class StepCancelled(Event, kw_only=True, tag="step_cancelled"):
    """Nothing waits for this step any more. Its call still gets a result."""

    call: Public[str]
    tool: Public[str]


class WorkflowCancelled(Event, kw_only=True, tag="workflow_cancelled"):
    """`CancelledError` is raised in the function, for a `cancel`, an `interrupt` or the `deadline`.

    More steps may follow. `id` is the cancel's own, which tells a repeat of it from a second one.
    """

    reason: Public[str]
    id: Public[str] = ""
