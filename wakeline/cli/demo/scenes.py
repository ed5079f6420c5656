"""The scenes in which nothing goes wrong. Each works its claims out from the log and the ledger."""

from wakeline.cli.demo.shop import LIMIT_DOLLARS
from wakeline.cli.demo.stage import ModelStrayed, Stage, only, seconds_between
from wakeline.cli.output.terminal import counted
from wakeline.kernel.log.events import AssistantMessage, ToolBlocked, ToolExecuted, ToolStarted
from wakeline.kernel.types.messages import ToolUse


async def streamed_answer(stage: Stage) -> None:
    replies = only(AssistantMessage, await stage.ask("Hello! Who are you?"))
    if stage.pieces < 2:
        raise ModelStrayed("The answer came all at once.")
    stage.confirm(
        replies,
        f"It came through Redis in {stage.pieces} pieces. "
        f"The log keeps it as {counted(len(replies), 'event')}.",
    )


async def parallel_tools(stage: Stage) -> None:
    events = await stage.ask("Where are my orders 7 and 8?")
    ended = {event.call: event for event in only(ToolExecuted, events) if event.outcome == "ok"}
    batches = [
        [block.call for block in reply.blocks if type(block) is ToolUse and block.call in ended]
        for reply in only(AssistantMessage, events)
    ]
    calls = max(batches, key=len)
    if len(calls) < 2:
        raise ModelStrayed("The model did not look both orders up in one reply.")
    starts = [event for event in only(ToolStarted, events) if event.call in calls]
    ends = [event for event in ended.values() if event.call in calls]
    took, work = seconds_between(starts[0], ends[-1]), sum(event.duration_ms for event in ends) / 1000
    stage.confirm(
        starts[-1].seq < ends[0].seq and took < work,
        f"{len(calls)} calls ran side by side: {work:.1f} s of work in {took:.1f} s.",
    )


async def blocked_tool(stage: Stage) -> None:
    stage.tell(f"A hook sees each call first, and refuses refunds over ${LIMIT_DOLLARS}.", "dim")
    events = await stage.ask("Please refund order 8.")
    blocked = {event.call for event in only(ToolBlocked, events)}
    if not blocked:
        raise ModelStrayed("The model did not call `refund` for order 8, so there was nothing to block.")
    started = blocked & {event.call for event in only(ToolStarted, events)}
    paid = [payment for payment in stage.ledger.payments(stage.session) if payment.order == 8]
    stage.confirm(not started and not paid, "The tool never started, and the ledger has no payment for it.")
