"""Repair messages that came from outside the log, so that every call has one result, next to it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from wakeline.kernel.log.events import AssistantMessage, Event, ToolExecuted, UserMessage
from wakeline.kernel.types.messages import Content, Message, StopReason, Text, ToolResult, ToolUse

NO_RESULT = (Text("No result was recorded for this call. It may or may not have taken effect."),)


def call_id(nonce: str, index: int) -> str:
    return f"call_{nonce}{index}"


def paired(messages: Iterable[Message]) -> Iterator[Message]:
    """Unanswered calls get an error result, and results with no call are dropped."""
    for message, results in _matched(messages):
        yield message
        if results:
            blocks = (result or ToolResult(use.call, NO_RESULT, "error") for use, result in results)
            yield Message("tool", tuple(blocks))


def supplied_events(messages: Sequence[Message], nonce: str | None, *, leave_last_open: bool) -> list[Event]:
    """The events that start a session from a history. With a `nonce`, calls get ids of the kernel's own."""
    matched = _matched(messages)
    last_reply = next((message for message, _ in reversed(matched) if message.role == "assistant"), None)
    events: list[Event] = []
    count = 0
    for message, results in matched:
        if message.role == "user":
            events.append(UserMessage(blocks=tuple(b for b in message.blocks if isinstance(b, Content))))
            continue
        ids = [call_id(nonce, at) if nonce else use.call for at, (use, _) in enumerate(results, count)]
        count += len(ids)
        events.append(_supplied_reply(message, iter(ids)))
        for call, (use, result) in zip(ids, results, strict=True):
            if result is None and leave_last_open and message is last_reply:
                continue
            result = result or ToolResult(call, NO_RESULT, "error")
            events.append(
                ToolExecuted(call=call, tool=use.tool, outcome=result.outcome, content=result.content)
            )
    return events


def _supplied_reply(message: Message, ids: Iterator[str]) -> AssistantMessage:
    blocks = tuple(
        _renamed(each, next(ids)) if isinstance(each, ToolUse) else each for each in message.blocks
    )
    stop_reason: StopReason = "cancelled" if message.incomplete else "stop"
    if any(isinstance(block, ToolUse) for block in blocks):
        stop_reason = "tool_calls"
    return AssistantMessage(blocks=blocks, stop_reason=stop_reason, provider=message.provider)


def _renamed(use: ToolUse, call: str) -> ToolUse:
    return use if call == use.call else use.replace(call=call, provider_id=use.provider_id or use.call)


def _matched(messages: Iterable[Message]) -> list[tuple[Message, list[tuple[ToolUse, ToolResult | None]]]]:
    """User and assistant messages, each with its calls. A result goes to the latest reply with its id."""
    matched = []
    waiting: dict[str, deque[tuple[list[tuple[ToolUse, ToolResult | None]], int]]] = {}
    for message in messages:
        for block in message.blocks:
            if isinstance(block, ToolResult) and waiting.get(block.call):
                slots, at = waiting[block.call].popleft()
                slots[at] = (slots[at][0], block)
        misplaced = ToolResult if message.role == "assistant" else ToolResult | ToolUse
        blocks = tuple(block for block in message.blocks if not isinstance(block, misplaced))
        if message.role not in ("user", "assistant") or (message.blocks and not blocks):
            continue
        slots = [(block, None) for block in blocks if isinstance(block, ToolUse)]
        waiting |= {use.call: deque() for use, _ in slots}
        for at, (use, _) in enumerate(slots):
            waiting[use.call].append((slots, at))
        matched.append((message.replace(blocks=blocks), slots))
    return matched
