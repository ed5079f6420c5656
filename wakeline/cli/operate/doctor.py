"""The `doctor` command."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from typing import Annotated

from cyclopts import CycloptsError, Parameter
from rich.console import Console
from rich.text import Text

from wakeline.admin.doctor.namespace_checks import all_checks
from wakeline.admin.doctor.server_checks import Check
from wakeline.admin.wording import counted
from wakeline.cli.arguments.options import Durability, Json, Namespace, Url
from wakeline.cli.arguments.target import Target
from wakeline.cli.output import terminal
from wakeline.cli.output.exit_codes import FAILED
from wakeline.kernel.types.errors import WakelineError
from wakeline.workers.common import settings

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "broken": ("✗", "bold red")}


async def doctor(
    app: Annotated[
        str | None, Parameter(help="Also make one tiny, paid call with a tool to each model of this app.")
    ] = None,
    /,
    *,
    tenant: Annotated[str | None, Parameter(help="With APP: the tenant whose credentials are used.")] = None,
    json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    durability: Durability = None,
) -> int:
    if tenant is not None and app is None:
        raise CycloptsError(msg="--tenant is for the calls to an app's models. Give an APP too.")
    console, seen = terminal.stdout(), Counter[str]()
    async for check in _checks(app, tenant, Target(url, namespace), settings.is_replicated(durability)):
        seen[check.status] += 1
        if json:
            terminal.print_json(check._asdict())
        else:
            _print_check(console, check)
    if not json:
        broken = f"{counted(seen['broken'], 'thing is', 'things are')} broken"
        warnings = f"; {counted(seen['warning'], 'warning')}" if seen["warning"] else ""
        console.print(Text(f"\n{broken if seen['broken'] else 'Nothing is broken'}{warnings}.", "bold"))
    return FAILED if seen["broken"] else 0


async def _checks(
    app: str | None, tenant: str | None, target: Target, replicated: bool
) -> AsyncIterator[Check]:
    if app is not None:
        # Imported late, as they load all of a worker's code.
        from wakeline.cli.arguments.apps import load_app
        from wakeline.cli.operate.model_checks import model_checks

        # In a thread, as an app may run an event loop of its own while it is imported.
        async for check in model_checks(await asyncio.to_thread(load_app, app), tenant):
            yield check
    try:
        async for check in all_checks(*target.resolve(), replicated):
            yield check
    except WakelineError as error:
        yield Check("server", "broken", terminal.without_credentials(str(error)))


def _print_check(console: Console, check: Check) -> None:
    mark, style = _MARKS[check.status]
    lead = Text.assemble((f"{mark} {check.check:<12} ", style))
    message = Text(terminal.one_line(f"{check.node}: {check.message}" if check.node else check.message))
    if check.case:
        message.append(f" (Case {check.case} in docs/operations/durability.md.)", "dim")
    terminal.print_hanging(console, lead, message)
    if check.advice:
        terminal.print_hanging(console, Text("→ ".rjust(lead.cell_len)), Text(check.advice, "cyan"))
