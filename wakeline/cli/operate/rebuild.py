"""The `rebuild` command."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter
from rich.text import Text

from wakeline.cli.arguments.apps import described, load_app
from wakeline.cli.arguments.options import Json, Namespace, Url
from wakeline.cli.arguments.target import Target
from wakeline.cli.output import terminal
from wakeline.cli.output.progress import Progress
from wakeline.kernel.types.errors import NotFound, SetupError, WakelineError
from wakeline.projections import rebuilding
from wakeline.projections.own_views import PREFIX, OwnView, own_views
from wakeline.store.sessions import index
from wakeline.store.shared import views
from wakeline.store.store import Store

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
    url: Url = None,
    namespace: Namespace = None,
) -> None:
    target = Target.to_act_on(url, namespace)
    # Outside the event loop, as a worker imports it.
    own = [] if app is None else own_views(load_app(app).projections)
    asyncio.run(_rebuild(target, own, list(dict.fromkeys(drop or ())), json))


async def _rebuild(target: Target, own: Sequence[OwnView], unwanted: Sequence[str], json: bool) -> None:
    kept = [each.name for each in own]
    async with target.look() as store:
        stored = sorted(
            name.removeprefix(PREFIX) for name in await views.names(store) if name.startswith(PREFIX)
        )
        for name in unwanted:
            _check_droppable(name, stored, kept)
        for name in unwanted:
            await views.drop(store, PREFIX + name)
            _tell(name, "dropped", json)
        count = await _fold_all(store, own)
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


async def _fold_all(store: Store, own: Sequence[OwnView]) -> int:
    done, total = 0, await index.session_count(store)
    progress = Progress(lambda: (done, max(done, total), ""))
    try:
        progress.show()
        async for count in rebuilding.rebuild(store, own):
            done += count
    except Exception as error:
        if isinstance(error, WakelineError) or not own:
            raise
        raise SetupError(
            f"The rebuild is unfinished. Fix this projection, and rebuild again. {described(error)}"
        ) from None
    finally:
        progress.hide()
    return done


def _tell(view: str, status: str, json: bool, sessions: int | None = None) -> None:
    if json:
        terminal.print_json({"view": view, "status": status, "sessions": sessions})
        return
    sentence, style = _SENTENCES[status]
    said = sentence.format(view=terminal.one_line(view), sessions=terminal.counted(sessions or 0, "session"))
    terminal.stdout().print(Text(said, style))
