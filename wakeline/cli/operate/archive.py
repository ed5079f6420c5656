"""The `archive` command."""

import math
from typing import Annotated

from cyclopts import CycloptsError, Parameter
from rich.filesize import decimal
from rich.text import Text

from wakeline.admin.archive import archive_idle
from wakeline.admin.wording import counted
from wakeline.cli.arguments.options import Archive, Json
from wakeline.cli.arguments.prompt_options import seconds_in
from wakeline.cli.arguments.target import WRITE_DEFAULTS, WriteTarget
from wakeline.cli.output import terminal
from wakeline.cli.output.exit_codes import FAILED
from wakeline.cli.output.progress import Progress
from wakeline.kernel.admission.checks import quoted
from wakeline.kernel.types.errors import NotFound
from wakeline.workers.background.archiving import Archived, archive_from


async def archive(
    *,
    idle: Annotated[
        str | None,
        Parameter(
            help="Take the sessions that have been idle this long, like 2h. With 0, take all that are idle. "
            "Default: each agent's archive_after."
        ),
    ] = None,
    archive: Archive = None,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> int:
    """Workers archive idle sessions by themselves. This command needs no worker: it does one pass, and
    returns when that is done. It also removes what deleted sessions have left in the archive. With
    `--archive`, it gives an archive to a namespace that has none.

    It exits with 1 if the namespace does not exist or has no archive, if the archive is away, or if it meets
    a damaged session. A damaged session stays in Redis, and later passes skip it until its next run.
    `wakeline verify` finds it again.

    `--json` prints `status` (`ok` or `broken`), `sessions`, `bytes` and `damaged`.
    """
    idle_ms, url, tally = None if idle is None else _idle_ms(idle), archive_from(archive), Archived()
    async with target.read() as connection:
        # Connecting to write would create it.
        if not await connection.has_namespace():
            raise NotFound(f"There is no namespace {connection.namespace!r}. Check --namespace and --url.")
    async with target.write() as connection:
        with Progress(lambda: (tally.sessions, None, f" archived, {decimal(tally.size)}")):
            await archive_idle(connection, url, idle_ms, tally)
    if json:
        counts = {"sessions": tally.sessions, "bytes": tally.size, "damaged": tally.damaged}
        terminal.print_json({"status": "broken" if tally.damaged else "ok", **counts})
    elif tally.sessions:
        done = f"✓ Archived {counted(tally.sessions, 'session')}: {decimal(tally.size)} of logs left Redis."
        terminal.stdout().print(Text(done, "green"))
    elif not tally.damaged:
        terminal.print_line(
            "No session in Redis has been idle for long enough. `--idle 0` takes all idle ones."
        )
    if tally.damaged:
        terminal.complain(
            f"Left {counted(tally.damaged, 'damaged session')} in Redis. See `wakeline verify`."
        )
    return FAILED if tally.damaged else 0


def _idle_ms(text: str) -> float:
    try:
        if 0 <= (idle_ms := seconds_in(text) * 1000) < math.inf:
            return idle_ms
    except ValueError:
        pass
    raise CycloptsError(msg=f"--idle is {quoted(text)}. Give a duration, like 0, 90s, 2h or 7d.")
