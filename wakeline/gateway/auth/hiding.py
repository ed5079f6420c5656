"""What a limited token does not see: instructions, wherever they are logged, and what the token carries."""

from typing import Any

from msgspec.structs import replace

from wakeline.kernel.log import events
from wakeline.kernel.types.branch_kinds import ROUTERS
from wakeline.kernel.types.messages import Block, Message, ToolResult, ToolUse
from wakeline.projections.branches import Branch
from wakeline.projections.results import Result
from wakeline.projections.withholding import without_text

_READ_SKILL = "read_skill"
_NO_CAUSE = "A limited token is not told the cause. The session's log has it."
_BLANKS: dict[type[events.Event], dict[str, Any]] = {
    events.UserMessage: {"context": None},
    events.RunStarted: {"context": None, "tenant": None, "priority": 0, "variants": ()},
    events.SessionForked: {"context": {}},
    events.ReasoningStarted: {"changes": None},
    events.ContextCompacted: {"summary": ""},
    events.HookActed: {"description": ""},
}


def in_event(event: events.Event) -> events.Event:
    if event.branch:
        event = without_text(event)
    if isinstance(event, events.ToolExecuted | events.ToolReportedLate) and event.tool == _READ_SKILL:
        return replace(event, content=())
    if isinstance(event, events.ReasoningFailed | events.RunFailed):
        return replace(event, message=_cause(event.kind, event.message))
    if type(event) is events.RemoteCancelled and event.error:
        return replace(event, error=_NO_CAUSE)
    return replace(event, **_BLANKS[type(event)]) if type(event) in _BLANKS else event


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
