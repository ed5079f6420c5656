"""The `resend` command."""

from typing import Annotated

from cyclopts import Parameter
from rich.text import Text

from wakeline.admin import dead_entries
from wakeline.admin.wording import counted
from wakeline.cli.arguments.options import Json
from wakeline.cli.arguments.target import READ_DEFAULTS, Target, WriteTarget
from wakeline.cli.output import terminal
from wakeline.kernel.types.errors import SetupError


async def resend(
    *ids: Annotated[str, Parameter(help="Dead entries, as `wakeline dead` lists them.")],
    webhook: Annotated[str | None, Parameter(help="Send all of this webhook's dead entries.")] = None,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    """Give either the entries' ids or `--webhook`. Each entry stays in `wakeline dead` until it is delivered.

    `--json` prints `resent`, the number of entries.
    """
    if bool(ids) == (webhook is not None):
        raise SetupError("Give either the ids of dead entries or --webhook NAME. `wakeline dead` lists them.")
    # An entry stays dead until it is delivered, so this need not wait for replicas.
    async with WriteTarget(target.url, target.namespace).read() as connection:
        if webhook is None:
            done = await dead_entries.resend(connection, ids)
        else:
            done = await dead_entries.resend_all(connection, webhook)
    if json:
        terminal.print_json(done)
    elif done.resent:
        count = counted(done.resent, "entry", "entries")
        terminal.stdout().print(Text(f"✓ Queued {count} to be posted again.", "green"))
        terminal.say("An entry stays in `wakeline dead` until a worker with its webhook has delivered it.")
    else:
        terminal.say(f"No dead entry is of a webhook named {webhook!r}.")
