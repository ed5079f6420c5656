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
    """It prints a line for each check, with advice. It exits with 1 if a check is `broken`, but not for a
    `warning`. It works with `CONFIG` turned off, and on a server that workers refuse. In a Cluster it checks
    every master, and names one that differs from the rest.

    - `model` needs APP but no Redis, and covers fallbacks too. It is broken if a key or a package is missing,
      the call fails, or no reply comes in 60 seconds. It warns if the model calls no tool, or refuses the
      agent's `temperature` or `reasoning_effort`.
    - `server` is broken if the URL or password is wrong, no answer comes, or slots have no master. It warns
      if the URL leaves a Sentinel out, or if `INFO` is refused. Under `replicated`, a refused `INFO` is
      broken.
    - `version` is broken before Redis 7.0.
    - `role` is broken on a replica, and on a Cluster node behind a `redis://` URL.
    - `eviction` is broken under an `allkeys-*` policy, and warns under a `volatile-*` one.
    - `persistence` is broken if the last write to disk failed. It warns of what a crash can lose, unless
      Redis has `appendonly yes` and `appendfsync always`.
    - `failover` is broken under `replicated` if `WAIT` is refused, or a replica that must confirm is missing
      or silent. It warns of replicas under `master`, of only one under `replicated`, and of none in a
      Sentinel group or a Cluster.
    - `memory` warns from 80% of `maxmemory`, and is broken from 90%.
    - `rights` is broken if the Redis user lacks a right that workers or clients need. It warns if the user
      can only read, or lacks an optional right.
    - `namespace` is broken if its storage format is newer, or its format key is lost. It warns if the
      namespace does not exist yet, or awaits its upgrade.
    - `workers` is broken for an agent if sessions wait and no worker listens. It warns if none listens, or if
      a session has waited 30 seconds.
    - `versions` appears only when it is broken: sessions are stranded on a version that no worker serves.
    - `rollout` warns if no worker serves a rollout's version, or if it keeps runs from a newer deploy.
    - `prompts` is broken if the stream has unread entries and no worker runs. It warns of an entry that has
      been unread for 30 seconds.
    - `delayed` warns if a delayed prompt is over 30 seconds late.
    - `dead` warns if the dead stream has entries.
    - `archive` is broken if the URL is wrong or is not the recorded one, a right or the extra is missing, or
      no answer comes. It warns if deletes or idle sessions wait for a worker.
    - `forecast` warns if Redis's memory will run out within 14 days.

    `--json` prints `check`, `status`, `message`, `advice`, `agent`, `node` and `case`. The last names your
    case in the manual's page on durability.
    """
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
