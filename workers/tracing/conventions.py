"""Span names and attributes, following OpenTelemetry's GenAI conventions.

Failure messages are left out, since they may quote a conversation. The log has them.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import msgspec

from wakeline.kernel.effects import CallModel, RunTool
from wakeline.kernel.inputs import AttemptFailed, Input, ModelDeferred, ModelFailed, ModelReplied
from wakeline.kernel.log import events
from wakeline.kernel.log.commands import ToolReport
from wakeline.kernel.types.messages import Block, Text, Thinking, ToolResult, ToolUse, Usage, text_of
from wakeline.projections.results import status_of

Attributes: TypeAlias = dict[str, Any]

_SPAN_EVENTS: dict[type[events.Event], tuple[str, ...]] = {
    events.RunTakenOver: ("crashes",),
    events.ReasoningDeferred: ("account", "reason"),
    events.RepairTried: ("suspect",),
    events.ContextCompacted: ("cause", "message_count"),
    events.HandedOff: ("agent",),
    events.StateChanged: ("state",),
    events.ToolBlocked: ("call", "hook"),
    events.ToolRetrying: ("call", "attempt"),
    events.StepScheduled: ("call", "step", "kind"),
    events.StepCancelled: ("call",),
    events.WorkflowCancelled: ("reason",),
    events.WaitStarted: ("call", "kind"),
    events.WaitEnded: ("call", "reason"),
    events.ApprovalRequested: ("call", "kind"),
    events.ApprovalDecided: ("call", "decision"),
    events.ChildStarted: ("call", "agent", "child"),
    events.BranchCommitted: ("branch", "purpose"),
    events.BranchDiscarded: ("branch", "purpose", "reason"),
    events.BranchCancelled: ("branch", "purpose", "reason"),
    events.BranchFailed: ("branch", "purpose", "kind"),
}


def common_attributes(session: str, run: str, agent: str, purpose: str) -> Attributes:
    attributes = {"gen_ai.conversation.id": session, "gen_ai.agent.name": agent, "wakeline.run": run}
    return attributes | {"wakeline.purpose": purpose} if purpose else attributes


def run_span(agent: str, version: str | None) -> tuple[str, Attributes]:
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.version": version or None}
    return f"invoke_agent {agent}", _without_none(attributes)


def outcome_attributes(event: events.RunEnded) -> Attributes:
    kind = event.kind if type(event) is events.RunFailed else None
    return _without_none({"wakeline.status": status_of(event), "error.type": kind})


def event_attributes(event: events.Event) -> Attributes | None:
    fields = _SPAN_EVENTS.get(type(event))
    return None if fields is None else {f"wakeline.{name}": getattr(event, name) for name in fields}


def model_call_span(effect: CallModel, with_text: bool) -> tuple[str, Attributes]:
    provider, _, model = effect.request.model.partition(":")
    request, operation = effect.request, "invoke_agent" if effect.remote else "chat"
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model or provider,
        "gen_ai.request.temperature": request.temperature,
        "gen_ai.request.max_tokens": request.max_output_tokens,
    }
    if with_text:
        messages = [{"role": each.role, "parts": _parts(each.blocks)} for each in request.messages]
        attributes["gen_ai.input.messages"] = _json(messages)
        attributes["gen_ai.system_instructions"] = _json(_parts([Text(request.instructions)]))
    return f"{operation} {model or provider}", _without_none(attributes)


def tool_call_span(effect: RunTool, with_text: bool) -> tuple[str, Attributes]:
    use = effect.use
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": use.tool,
        "gen_ai.tool.call.id": use.call,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.arguments": _json(use.arguments) if with_text else None,
    }
    return f"execute_tool {use.tool}", _without_none(attributes)


def result_attributes(result: Input | None, with_text: bool) -> Attributes:
    if type(result) is ModelFailed:
        return {"error.type": result.kind} | _usage_attributes(result.usage)
    if type(result) is ToolReport:
        kind = None if result.outcome == "ok" else result.outcome
        text = text_of(result.content) if with_text else None
        return _without_none({"error.type": kind, "gen_ai.tool.call.result": text})
    if type(result) is AttemptFailed:
        return {"error.type": "error"}
    if type(result) is ModelDeferred:
        return {"wakeline.status": "deferred"}
    if type(result) is not ModelReplied:
        return {"wakeline.status": "cancelled"}
    reply = result.reply
    attributes: Attributes = {
        "gen_ai.response.id": reply.response_id or None,
        "gen_ai.response.model": reply.model or None,
        "gen_ai.response.finish_reasons": [reply.stop_reason],
    }
    if with_text:
        reason = "tool_call" if reply.stop_reason == "tool_calls" else reply.stop_reason
        message = {"role": "assistant", "parts": _parts(reply.blocks), "finish_reason": reason}
        attributes["gen_ai.output.messages"] = _json([message])
    return _without_none(attributes) | _usage_attributes(reply.usage)


def _usage_attributes(usage: Usage | None) -> Attributes:
    if usage is None or usage.estimated:
        return {}
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
    }


def _parts(blocks: Iterable[Block]) -> list[Attributes]:
    """Message parts. For images, files and provider-specific blocks, only the type is recorded."""
    parts: list[Attributes] = []
    for block in blocks:
        match block:
            case Text():
                parts += [{"type": "text", "content": block.text}] if block.text else []
            case Thinking():
                parts.append({"type": "reasoning", "content": block.text})
            case ToolUse():
                call = {"id": block.call or None, "name": block.tool, "arguments": block.arguments}
                parts.append({"type": "tool_call"} | call)
            case ToolResult():
                parts.append({"type": "tool_call_response", "id": block.call, "response": block.text})
            case _:
                parts.append({"type": block.__struct_config__.tag})
    return parts


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _without_none(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}
