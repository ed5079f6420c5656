"""Imports the `APP` argument, and finds its agents."""

import importlib
import importlib.util
import logging
import sys
import sysconfig
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from wakeline.cli.output.log_format import without_passwords
from wakeline.kernel.types.errors import SetupError, WakelineError
from wakeline.projections.custom_views import Projection
from wakeline.workers.agents.agent import Agent
from wakeline.workers.agents.webhook import Webhook
from wakeline.workers.runtime.loop_guard import show_own_task
from wakeline.workers.schedules.schedule import Schedule

log = logging.getLogger("wakeline.cli")

T = TypeVar("T")

_FORMS = "APP is a .py file or a module, and may end in `:name`"


@dataclass(frozen=True)
class App:
    agents: list[Agent]
    deps: Any
    projections: list[Projection]
    resolvers: Any
    webhooks: list[Webhook]
    schedules: list[Schedule]


def load_app(app: str) -> App:
    """Import `file.py` or `module`, either with an optional `:name`. Raises SetupError for any fault."""
    show_own_task()
    source, _, name = app.rpartition(":")
    if not source or not name.isidentifier():
        source, name = app, ""
    module = _module(source)
    deps, resolvers = getattr(module, "deps", None), getattr(module, "resolvers", None)
    agents = _named(module, source, name) if name else _all_agents(module, source)
    # The schedules of an agent that `:name` leaves out are for the pool that serves it.
    left_out = {each.name for each in _top_level(module, Agent)} - {each.name for each in agents}
    schedules = _top_level(module, Schedule)
    # `import deps` brings in a module of the app, not its deps.
    return App(
        list(dict.fromkeys(agents)),
        None if isinstance(deps, ModuleType) else deps,
        _top_level(module, Projection),
        None if isinstance(resolvers, ModuleType) else resolvers,
        _top_level(module, Webhook),
        [each for each in schedules if getattr(each.agent, "name", each.agent) not in left_out],
    )


def described(error: BaseException) -> str:
    """What was raised, and the last line of the user's own code on the way there."""
    log.debug("The whole traceback:", exc_info=error)
    frames = traceback.extract_tb(error.__traceback__)
    places = [(frame.filename, frame.lineno) for frame in frames if not _is_ours(frame.filename)]
    places = [place for place in places if not _is_installed(place[0])] or places
    if isinstance(error, SyntaxError) and error.filename and not _is_ours(error.filename):
        places, what = [(error.filename, error.lineno)], f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, SystemExit):
        what = f"it called sys.exit({'' if error.code is None else repr(error.code)})"
    elif isinstance(error, WakelineError):
        what = str(error)
    else:
        what = f"{type(error).__name__}: {error}".removesuffix(": ")
    where = "".join(f"{_short(file)}, line {line}: " for file, line in places[-1:])
    return without_passwords(where + what)


def _module(source: str) -> ModuleType:
    is_file = source.endswith(".py") or not all(part.isidentifier() for part in source.split("."))
    if is_file and not (source.endswith(".py") and Path(source).is_file()):
        problem = "is not a .py file" if Path(source).exists() else f"does not exist in {Path.cwd()}"
        raise SetupError(f"The app {source!r} {problem}. {_FORMS}.")
    _search_first(Path.cwd())
    try:
        return _import_file(Path(source).resolve()) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and not is_file and _names_part_of(error.name, source):
            raise SetupError(
                f"There is no module {source!r} in {Path.cwd()} or among the installed ones. {_FORMS}."
            ) from None
        raise SetupError(f"The app {source} does not import. {described(error)}") from None


def _names_part_of(missing: str | None, module: str) -> bool:
    return f"{module}.".startswith(f"{missing}.")


def _import_file(path: Path) -> ModuleType:
    """Imports it under its own name if possible, so that an `import app` elsewhere does not run it again."""
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    _search_first(root)
    name = ".".join(parts)
    if parts and all(part.isidentifier() for part in parts) and _origin(name) == path:
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location("_wakeline_app", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _origin(module: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None


def _search_first(folder: Path) -> None:
    if sys.path[:1] != [str(folder)]:
        sys.path.insert(0, str(folder))


def _all_agents(module: ModuleType, source: str) -> list[Agent]:
    agents = [agent for value in vars(module).values() for agent in _agents_in(value)]
    if not agents:
        file = getattr(module, "__file__", None)
        which = f" ({_short(file)})" if file and not source.endswith(".py") else ""
        raise SetupError(
            f"The app {source}{which} has no agent. "
            'Give it one at its top level, such as `support = Agent("support", model=...)`.'
        )
    return agents


def _named(module: ModuleType, source: str, name: str) -> list[Agent]:
    if not hasattr(module, name):
        names = ", ".join(each for each, value in vars(module).items() if _agents_in(value))
        hint = f"Its agents are in: {names}." if names else "It has no agent at all."
        raise SetupError(f"The app {source} has no `{name}`. {hint}")
    value = getattr(module, name)
    agents = _agents_in(value)
    if not agents:
        raise SetupError(
            f"`{name}` in {source} is not an Agent or a list of Agents. Its type is {type(value).__name__}."
        )
    return agents


def _top_level(module: ModuleType, kind: type[T]) -> list[T]:
    found = {id(each): each for value in vars(module).values() for each in _instances_in(value, kind)}
    return list(found.values())


def _agents_in(value: object) -> list[Agent]:
    return _instances_in(value, Agent)


def _instances_in(value: object, kind: type[T]) -> list[T]:
    # By `type`, since `isinstance` would wake lazy proxies such as Flask's `request`.
    members: Any = value if type(value) in (list, tuple) else [value]
    return list(members) if all(issubclass(type(each), kind) for each in members) else []


def _is_ours(file: str) -> bool:
    """Wakeline's own code, or the import system's."""
    return file.startswith("<") or any(
        Path(file).is_relative_to(folder)
        for folder in (Path(__file__).parents[2], Path(importlib.__file__).parent)
    )


def _is_installed(file: str) -> bool:
    return "site-packages" in Path(file).parts or Path(file).is_relative_to(sysconfig.get_path("stdlib"))


def _short(file: str) -> Path:
    path = Path(file)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
