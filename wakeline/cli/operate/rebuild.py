"""The `rebuild` command."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter
from rich.text import Text

from wakeline.admin import maintenance
from wakeline.admin.wording import counted
from wakeline.cli.arguments.apps import described, load_app
from wakeline.cli.arguments.options import Json
from wakeline.cli.arguments.target import READ_DEFAULTS, Target, WriteTarget
from wakeline.cli.output import terminal
from wakeline.cli.output.progress import Progress
from wakeline.client.connection import Connection
from wakeline.kernel.types.errors import NotFound, SetupError, WakelineError
from wakeline.projections.custom_views import CustomView, own_views

_BUILT_IN = ("sessions", "branches")
_SENTENCES = {
    "dropped": ("✓ Dropped the view {view}.", "green"),
    "rebuilt": ("✓ Rebuilt the view {view} from {sessions}.", "green"),
    "left_alone": (
        "· Left the view {view} alone. Give its APP to rebuild it, or remove it with --drop {view}",
        "yellow",
    ),
}


def rebuild(
    app: Annotated[
        str | None, Parameter(help="A .py file or a module, whose projections are rebuilt too.")
    ] = None,
    /,
    *,
    drop: Annotated[
        list[str] | None,
        Parameter(allow_leading_hyphen=True, help="First remove this view of yours, which no worker keeps."),
    ] = None,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    """It rebuilds the views of sessions, runs, branches and usage. Workers may run meanwhile, and listings
    stay exact, even after an interrupted rebuild.

    With APP, it also rebuilds the `Projection` objects at the app's top level. It names the views of yours
    that it left alone. `--drop` does not delete rows in a database of your own.

    `--json` prints a line for each view, with `view`, `status` (`rebuilt`, `left_alone` or `dropped`) and
    `sessions`.
    """
    # Views are only caches, so this needs no namespace to be created and no server check.
    connection = WriteTarget(target.url, target.namespace).read()
    # Outside the event loop, as a worker imports it.
    own = [] if app is None else own_views(load_app(app).projections)
    asyncio.run(_rebuild(connection, own, list(dict.fromkeys(drop or ())), json))


async def _rebuild(
    connection: Connection, own: Sequence[CustomView], unwanted: Sequence[str], json: bool
) -> None:
    kept = [each.name for each in own]
    async with connection:
        stored = await maintenance.own_view_names(connection)
        for name in unwanted:
            _check_droppable(name, stored, kept)
        for name in unwanted:
            await maintenance.drop_own_view(connection, name)
            _tell(name, "dropped", json)
        count = await _fold_all(connection, own)
    for name in (*_BUILT_IN, *kept):
        _tell(name, "rebuilt", json, count)
    for name in stored:
        if name not in (*kept, *unwanted):
            _tell(name, "left_alone", json)


def _check_droppable(name: str, stored: Sequence[str], kept: Sequence[str]) -> None:
    if name in kept:
        raise SetupError(
            f"The app still keeps the view {name!r}. Take its Projection out before you drop it."
        )
    if name not in stored:
        others = f"Yours are: {', '.join(stored)}." if stored else "This namespace has none."
        raise NotFound(f"There is no view of yours named {name!r}. {others}")


async def _fold_all(connection: Connection, own: Sequence[CustomView]) -> int:
    counts = (0, 0)
    try:
        with Progress(lambda: (*counts, "")):
            async for latest in maintenance.rebuild_views(connection, own):
                counts = latest
    except Exception as error:
        if isinstance(error, WakelineError) or not own:
            raise
        raise SetupError(
            f"The rebuild is unfinished. Fix this projection, and rebuild again. {described(error)}"
        ) from None
    return counts[0]


def _tell(view: str, status: str, json: bool, sessions: int | None = None) -> None:
    if json:
        terminal.print_json({"view": view, "status": status, "sessions": sessions})
        return
    sentence, style = _SENTENCES[status]
    said = sentence.format(view=terminal.one_line(view), sessions=counted(sessions or 0, "session"))
    terminal.stdout().print(Text(said, style))
