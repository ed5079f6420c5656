"""The `delayed` command: the prompts whose time has not come."""

from itertools import chain
from typing import Annotated

from cyclopts import Parameter
from rich.text import Text

from wakeline.cli.arguments.options import Json
from wakeline.cli.arguments.target import READ_DEFAULTS, Target
from wakeline.cli.output import terminal
from wakeline.cli.output.paging import After, Prefix, SessionLimit, by_session, check_ids, pages
from wakeline.cli.output.render import local_time
from wakeline.cli.output.table import Table
from wakeline.cli.output.terminal import one_line
from wakeline.client.client import client_on
from wakeline.projections.delayed import DelayedPrompt

_EXCERPT = 60


async def delayed(
    *,
    session: Annotated[str | None, Parameter(allow_leading_hyphen=True, help="Only this session's.")] = None,
    prefix: Prefix = None,
    after: After = None,
    limit: SessionLimit = None,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    """`--prefix`, `--after` and `--limit` choose among sessions. To cancel a prompt, use
    `wakeline cancel SESSION --run RUN`.

    `--json` prints `session`, `run`, `agent`, `at`, `key`, and the first 1,000 characters of `text`.
    """
    check_ids(prefix, after, limit, "--session" if session is not None else None)
    table = Table(terminal.stdout(), "SESSION", "RUN", "AGENT", "AT", "TEXT")

    def show(found: list[DelayedPrompt]) -> None:
        if json:
            for each in found:
                terminal.print_json(each)
        elif found:
            table.add(map(_cells, found))
        else:
            terminal.say(f"No prompt is delayed in session {session!r}.")

    async with target.read() as connection:
        client = client_on(connection)
        if session is not None:
            await connection.session(session)
            show(await client.delayed(session))
            return
        such = "such " if prefix or after else ""
        async for page in pages(
            lambda last, count: by_session(client.delayed(prefix=prefix or "", after=last, limit=count)),
            lambda prompts: prompts[0].session,
            after,
            limit,
            None if json else f"No {such}prompt is delayed in the namespace {connection.namespace!r}.",
        ):
            show(list(chain(*page)))


def _cells(prompt: DelayedPrompt) -> list[Text]:
    cells = prompt.session, prompt.run, prompt.agent, local_time(prompt.at)
    return [*(Text(one_line(each)) for each in cells), Text(one_line(prompt.text or "-", _EXCERPT))]
