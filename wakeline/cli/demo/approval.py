"""The scene of the approval: a run parks, loses every worker, and goes on when a person has decided."""

import shlex

from wakeline.cli.demo.stage import ModelStrayed, Stage, only
from wakeline.cli.output import terminal
from wakeline.cli.output.render import json_text, use_text
from wakeline.kernel.log.events import RunTakenOver

_ALLOWED_DOLLARS = 15


async def parked_call(stage: Stage) -> None:
    stage.tell("`give_voucher` needs a person's approval. The demo plays the manager.", "dim")
    view = await stage.send("Order 8 is late. Please give me a $50 voucher.")
    await stage.show(view)
    waiting = await stage.client.approvals(stage.session)
    if len(waiting) != 1:
        await stage.client.cancel(stage.session)
        raise ModelStrayed("The model did not call `give_voucher` once, so there was nothing to approve.")
    [call], killed = waiting, stage.crew.pids
    stage.tell(
        f"The run is parked, and needs no worker. kill -9 {' '.join(map(str, killed))}", "red", label="! "
    )
    for pid in killed:
        stage.crew.kill(pid)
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
    await stage.crew.fill_to(2)
    events = await stage.finish(view)
    payments = stage.ledger.payments(stage.session)
    stage.confirm(
        [each.dollars for each in payments] == [_ALLOWED_DOLLARS] and not only(RunTakenOver, events),
        f"The same run went on, and the ledger has 1 payment, of ${_ALLOWED_DOLLARS}.",
    )
