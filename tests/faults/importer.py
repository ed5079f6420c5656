"""An app with a long job, which notes each row in the ledger. Each worker gets through three rows."""

import time

from tests.faults.shop import note
from tests.support.models import calling
from wakeline import Agent, ToolContext, tool
from wakeline.testing import call


@tool(effect="idempotent")
def import_rows(ctx: ToolContext):
    first = ctx.last_checkpoint or 0
    for row in range(first, first + 3):
        ctx.checkpoint(row + 1)
        note(f"row {row}")
    while row < 8 and not ctx.cancelled:
        time.sleep(0.01)
    return "imported"


importer = Agent("importer", model=calling(call("import_rows")), tools=[import_rows])
