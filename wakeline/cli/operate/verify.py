"""The `verify` command."""

import contextlib
from typing import Annotated

import msgspec
from cyclopts import Parameter
from rich.console import Console
from rich.text import Text

from wakeline.admin import verify as checking
from wakeline.admin.verify import Finding, Tally
from wakeline.admin.wording import counted
from wakeline.cli.arguments.options import Json
from wakeline.cli.arguments.target import READ_DEFAULTS, Target, checked_session
from wakeline.cli.output import terminal
from wakeline.cli.output.exit_codes import FAILED
from wakeline.cli.output.progress import Progress


async def verify(
    session: Annotated[
        str | None, Parameter(allow_leading_hyphen=True, help="The session to check. Default: all.")
    ] = None,
    /,
    *,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> int:
    """It only reads, so workers may run meanwhile. It exits with 1 on any finding. There are two kinds:

    - `chain`: an entry was edited or deleted, a log ends before or after its head, or the head is missing. A
      log is not read past its first break.
    - `promise`: two runs at once, a second outcome, a reply with no `reasoning_started`, a `write` call
      started twice, a call with no result or with two, or an accepted prompt that is neither queued nor
      logged.

    The chain of hashes has no secret, so it shows damage, but not a forger who computes the hashes again. Nor
    can it show writes that Redis lost as a whole, such as the last second before a crash.

    With `--json`, each finding is a line of `type` `finding`, with `status`, `session`, `seq`, `kind` and
    `message`. The last line is of `type` `summary`, with `status` (`ok` or `broken`), `sessions`, `events`
    and `findings`.
    """
    (url, namespace), console = target.resolve(), terminal.stdout()
    session = None if session is None else checked_session(session)
    tally, faults = Tally(), 0
    with Progress(lambda: (tally.sessions, tally.total, f", {counted(tally.events, 'event')}")) as progress:
        async with contextlib.aclosing(checking.verify(url, namespace, session, tally=tally)) as findings:
            async for finding in findings:
                faults += 1
                with progress.hidden():
                    _print_finding(console, finding, json)
    checked = f"{counted(tally.sessions, 'session')} and {counted(tally.events, 'event')}"
    if json:
        counts = {"sessions": tally.sessions, "events": tally.events, "findings": faults}
        terminal.print_json({"type": "summary", "status": "broken" if faults else "ok", **counts})
    elif faults:
        console.print(Text(f"\nChecked {checked}: {counted(faults, 'fault')}.", "bold red"))
    elif tally.sessions:
        console.print(Text(f"✓ Checked {checked}: no broken chain or promise.", "green"))
    else:
        console.print(f"There are no sessions to check in the namespace {namespace!r}.")
    return FAILED if faults else 0


def _print_finding(console: Console, finding: Finding, json: bool) -> None:
    if json:
        terminal.print_json({"type": "finding", "status": "broken", **msgspec.structs.asdict(finding)})
        return
    place = f"seq {finding.seq}" if finding.seq else "its head"
    console.print(Text(f"✗ Session {terminal.one_line(finding.session)}, {place}", "bold red"))
    terminal.print_hanging(console, Text("  "), Text(terminal.one_line(finding.message)))
