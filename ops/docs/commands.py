"""The page of the commands, from the parser that `wakeline` itself uses."""

from collections.abc import Iterator

from cyclopts import App, Argument

from ops.docs.markdown import code, document, link, table
from wakeline.cli.commands import help_of, make_app

_INTRODUCTION = """\
`wakeline COMMAND --help` prints the same text. [The command line](cli.md) explains what the commands share:
how they find Redis, durations, `--json` and exit codes."""


def page() -> str:
    root = make_app()
    groups: dict[str, list[tuple[str, App]]] = {}
    for title, command in walk(root, "wakeline"):
        groups.setdefault(root[title.split()[1]].group[0].name, []).append((title, command))
    parts = [_INTRODUCTION]
    rows = [(link(f"`{title}`"), each.help) for members in groups.values() for title, each in members]
    parts.append(table(("Command", "What it does"), rows))
    for group, members in groups.items():
        parts.append(f"## {group}")
        for title, command in members:
            parts += _entry(title, command)
    return document("Commands", "the commands' help", parts)


def walk(command: App, title: str) -> Iterator[tuple[str, App]]:
    """Each command that can be run, with the words that name it."""
    if command.default_command:
        yield title, command
    for name in command:
        if not name.startswith("-"):
            yield from walk(command[name], f"{title} {name}")


def arguments(command: App) -> list[Argument]:
    found = command.assemble_argument_collection(default_parameter=make_app().default_parameter)
    return [each for each in found if each.show]


def meaning(argument: Argument) -> str:
    text, default = argument.parameter.help or "", argument.field_info.default
    if choices := argument.get_choices():
        text += f" One of {code(choices)}."
    if isinstance(default, str) and default:
        text += f" Default: `{default}`."
    return text


def _entry(title: str, command: App) -> list[str]:
    usage, rows = [title], []
    for each in arguments(command):
        name = each.name
        if each.is_var_positional():
            usage.append(f"[{name}...]")
        elif not name.startswith("-"):
            usage.append(name if each.required else f"[{name}]")
        elif not each.is_flag():
            name += " VALUE"
            usage += [name] * each.required
        rows.append((f"`{name}`", meaning(each)))
    synopsis = f"```text\n{' '.join(usage)} [OPTIONS]\n```"
    return [f"### `{title}`", synopsis, help_of(command), table(("Argument", "Meaning"), rows)]
