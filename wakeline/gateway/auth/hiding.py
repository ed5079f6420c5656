"""Redacts what a limited token reads. An event's field is hidden unless its class marks it as visible."""

from msgspec.structs import replace

from wakeline.kernel.log import events
from wakeline.kernel.log.visibility import redacted
from wakeline.kernel.types.branch_kinds import ROUTERS
from wakeline.kernel.types.messages import Block, Message, ToolResult, ToolUse
from wakeline.projections.branches import Branch
from wakeline.projections.results import Result

_READ_SKILL = "read_skill"
_NO_CAUSE = "A limited token is not told the cause. The session's log has it."


def in_event(event: events.Event) -> events.Event:
    shown = redacted(event)
    if isinstance(event, events.ToolExecuted | events.ToolReportedLate) and event.tool == _READ_SKILL:
        return replace(shown, content=(), kept=())
    if isinstance(event, events.ReasoningFailed | events.RunFailed):
        return replace(shown, message=_cause(event.kind, "" if event.branch else event.message))
    if type(event) is events.RemoteCancelled and event.error:
        return replace(shown, error=_NO_CAUSE)
    return shown


def in_result(result: Result) -> Result:
    if failure := result.failure:
        return result.replace(failure=failure.replace(message=_cause(failure.kind, failure.message)))
    return result


def in_transcript(messages: list[Message]) -> list[Message]:
    uses = (block for each in messages for block in each.blocks if type(block) is ToolUse)
    skills = {use.call for use in uses if use.tool == _READ_SKILL}

    def hidden(block: Block) -> Block:
        return block.replace(content=()) if type(block) is ToolResult and block.call in skills else block

    return [each.replace(blocks=tuple(map(hidden, each.blocks))) for each in messages]


def in_branch(branch: Branch) -> Branch:
    """A variant's answer stays, since it is there to be chosen."""
    is_shown = branch.purpose in (*ROUTERS, "variant")
    return branch.replace(variant=None, result=branch.result if is_shown else None)


def _cause(kind: str, message: str) -> str:
    """A provider's refusal may quote the request, and others name hosts and agents."""
    return message if kind == "invalid_prompt" else _NO_CAUSE
