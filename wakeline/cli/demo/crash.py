"""The scenes of the crash: a worker is killed between a payment and its record, and the log tells of it."""

import asyncio
import time

from wakeline.cli.demo.crew import LEASE_SECONDS
from wakeline.cli.demo.stage import ModelStrayed, Stage, only
from wakeline.cli.output import render, terminal
from wakeline.kernel.log.events import Commit, Event, RunTakenOver, ToolExecuted, ToolStarted
from wakeline.projections.audit import Audit
from wakeline.workers.worker import DEFAULT_LEASE_SECONDS

_POLL_SECONDS = 0.01


async def killed_worker(stage: Stage) -> None:
    await stage.crew.fill_to(2)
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
        if payer in stage.crew.pids:
            stage.crew.kill(payer)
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
        f"Worker {stage.crew.pids[0]} took over, and finished the run {took:.1f} s after the kill.",
    )
    stage.confirm(
        len(starts) == 1 and any(event.reconciled for event in only(ToolExecuted, events)),
        "It did not run `refund` again. The tool's `reconcile` found the payment.",
    )
    stage.confirm(
        len(payments) == 1,
        f"Paid once: the ledger has {terminal.counted(len(payments), 'payment')}, "
        f"of ${sum(payment.dollars for payment in payments)} for order {payments[0].order}.",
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
