"""The scenes of the tour. Each checks its claims against the log and the ledger."""

import asyncio
import shlex
import time

from rich.text import Text

from wakeline.admin.wording import counted
from wakeline.cli.demo.shop import LIMIT_DOLLARS
from wakeline.cli.demo.stage import ModelStrayed, Stage, only, seconds_between
from wakeline.cli.demo.worker_pool import LEASE_SECONDS
from wakeline.cli.output import branch_tree, render, terminal
from wakeline.cli.output.render import json_text, time_text, tokens_text, use_text
from wakeline.kernel.log.events import (
    AssistantMessage,
    Commit,
    Event,
    RunTakenOver,
    ToolBlocked,
    ToolExecuted,
    ToolStarted,
)
from wakeline.kernel.types.branch_kinds import ROUTERS
from wakeline.kernel.types.messages import ToolUse, text_of
from wakeline.projections.audit import Audit
from wakeline.projections.branches import Branch
from wakeline.workers.worker import DEFAULT_LEASE_SECONDS

_ALLOWED_DOLLARS = 15
_POLL_SECONDS = 0.01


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


async def winning_draft(stage: Stage) -> None:
    stage.tell(
        "Before this agent answers, routers pick its state, a skill and a reasoning mode. "
        "Those three model calls start at once, beside a draft of the answer.",
        "dim",
    )
    _, turn, draft = await _routed_turn(stage, "When are you open?")
    if picks := _picks(turn):
        raise ModelStrayed(f"The model picked {picks}, so the draft lost.")
    stage.confirm(
        draft.status == "committed",
        "No router picked anything, so the draft is the answer. "
        f"It had run for {time_text(draft.saved_ms)} by the time that they had all replied.",
    )


async def losing_draft(stage: Stage) -> None:
    events, turn, draft = await _routed_turn(stage, "Can you wrap a gift?")
    if not (picks := _picks(turn)):
        raise ModelStrayed("The model picked nothing, so the draft won.")
    replies = [each for each in only(AssistantMessage, events) if not each.branch]
    stage.confirm(
        draft.reason == "outranked"
        and all(each.adopted_from != draft.id for each in replies)
        and stage.streamed == "".join(text_of(each.blocks) for each in replies),
        f"The router picked {picks}, so draft {draft.id} lost, and no word of it was streamed.",
    )
    if (wasted := branch_tree.wasted(turn)).total_tokens:
        stage.tell(f"That is the price of speculation: {tokens_text(wasted)} for nothing.", "dim", label="  ")


async def _routed_turn(stage: Stage, prompt: str) -> tuple[list[Event], list[Branch], Branch]:
    """The log, the branches, and the first draft among them."""
    events = await stage.ask(prompt)
    turn = await stage.client.branches(stage.session)
    branch_tree.draw(stage.console, Text("The turn, as `wakeline branches` draws it:", "dim"), turn)
    return events, turn, next(each for each in turn if each.purpose == "draft")


def _picks(turn: list[Branch]) -> str:
    taken = [each for each in turn if each.purpose in ROUTERS and each.status == "committed"]
    return " and ".join(f"`{each.result}`" for each in taken)


async def parked_call(stage: Stage) -> None:
    stage.tell("`give_voucher` needs a person's approval. The demo plays the manager.", "dim")
    view = await stage.send("Order 8 is late. Please give me a $50 voucher.")
    await stage.show(view)
    waiting = await stage.client.approvals(stage.session)
    if len(waiting) != 1:
        await stage.client.cancel(stage.session)
        raise ModelStrayed("The model did not call `give_voucher` once, so there was nothing to approve.")
    [call], killed = waiting, stage.workers.pids
    stage.tell(
        f"The run is parked, and needs no worker. kill -9 {' '.join(map(str, killed))}", "red", label="! "
    )
    for pid in killed:
        stage.workers.kill(pid)
    stage.confirm(
        await stage.client.approvals(stage.session) == waiting and not stage.ledger.payments(stage.session),
        f"With no worker left, {use_text(call.tool, call.arguments)} still waits.",
    )
    allowed = {"order": 8, "dollars": _ALLOWED_DOLLARS}
    stage.tell(
        f"The manager allows ${_ALLOWED_DOLLARS}, and new workers start. In a terminal, that is:", "dim"
    )
    words = [stage.session, call.call, "--arguments", json_text(allowed)]
    stage.console.print(terminal.one_line(f"  wakeline approve {shlex.join(words)}"), style="cyan")
    await stage.client.approve(stage.session, call.call, by="manager", arguments=allowed)
    await stage.workers.fill_to(2)
    events = await stage.finish(view)
    payments = stage.ledger.payments(stage.session)
    stage.confirm(
        [each.dollars for each in payments] == [_ALLOWED_DOLLARS] and not only(RunTakenOver, events),
        f"The same run went on, and the ledger has 1 payment, of ${_ALLOWED_DOLLARS}.",
    )


async def killed_worker(stage: Stage) -> None:
    await stage.workers.fill_to(2)
    stage.tell(
        "`refund` pays into a ledger, a file outside Redis. Its worker is killed "
        "after the money has moved and before the result is stored.",
        "dim",
    )
    killed_at: list[float] = []

    async def kill_the_payer() -> None:
        while not (payments := stage.ledger.payments(stage.session)):
            await asyncio.sleep(_POLL_SECONDS)
        payer = payments[0].pid
        if payer in stage.workers.pids:
            stage.workers.kill(payer)
            killed_at.append(time.monotonic())
            stage.tell(f"Worker {payer} has paid ${payments[0].dollars}. kill -9 {payer}", "red", label="! ")
            stage.tell(
                f"Its lease runs out within {LEASE_SECONDS} s ({DEFAULT_LEASE_SECONDS:g} s by default).",
                "dim",
                label="  ",
            )

    events = await stage.ask("Please refund order 7.", kill_the_payer)
    payments = stage.ledger.payments(stage.session)
    starts = [event for event in only(ToolStarted, events) if event.tool == "refund"]
    if not payments:
        raise ModelStrayed("The model did not call `refund` for order 7, so no worker was killed.")
    if (asked := len({event.call for event in starts})) > 1:
        raise ModelStrayed(f"The model itself asked for {asked} refunds, and {len(payments)} were paid.")
    took = time.monotonic() - (killed_at or [time.monotonic()])[0]
    stage.confirm(
        killed_at and only(RunTakenOver, events),
        f"Worker {stage.workers.pids[0]} took over, and finished the run {took:.1f} s after the kill.",
    )
    stage.confirm(
        len(starts) == 1 and any(event.reconciled for event in only(ToolExecuted, events)),
        "It did not run `refund` again. The tool's `reconcile` found the payment.",
    )
    stage.confirm(
        len(payments) == 1,
        f"Paid once: the ledger has {counted(len(payments), 'payment')}, "
        f"of ${sum(payment.dollars for payment in payments)} for order {payments[0].order}.",
    )


async def retried_run(stage: Stage) -> None:
    if not stage.ledger.payments(stage.session):  # The scripted model stands in, in a new session.
        await stage.ask("Please refund order 7.")
    stage.tell("The operator has that prompt answered again, from the start.", "dim")
    before, paid = len(await stage.client.events(stage.session)), stage.ledger.payments(stage.session)
    events = (await stage.retry())[before:]
    is_served = any(event.record for event in only(ToolExecuted, events))
    how = "`refund` got its recorded result" if is_served else "The model was told that the refund stands"
    stage.confirm(
        paid and stage.ledger.payments(stage.session) == paid,
        f"{how}, and the ledger still has {counted(len(paid), 'payment')}.",
    )


async def its_log(stage: Stage) -> None:
    events = await stage.client.events(stage.session)
    audit, batch = Audit(), list[Event]()
    for event in events:
        batch.append(event)
        if type(event) is Commit:
            audit.see(batch)
            batch = []
        else:
            line = render.event_line(event)
            if terminal.is_terminal(stage.console):
                line.truncate(stage.console.width, overflow="ellipsis")
            line.rstrip()
            stage.console.print(line)
    takeover = only(RunTakenOver, events)[0]
    intent = [event for event in only(ToolStarted, events) if event.seq < takeover.seq][-1]
    stage.tell(
        f"Event {intent.seq} was stored before the tool began. The next worker saw it there with no result, "
        "so it knew that money might have moved. (The gaps are commit events.)",
        "dim",
    )
    stage.confirm(not audit.faults and audit.open_run is None, "An audit of this log finds no fault.")
