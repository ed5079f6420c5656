"""The page of the `WAKELINE_*` variables and the limits."""

import re

import msgspec

from ops.docs.api import descriptions
from ops.docs.commands import arguments, meaning
from ops.docs.markdown import document, table
from ops.docs.source import Docstring, definition
from wakeline import Limits
from wakeline.cli.commands import make_app

# A variable with a flag is described by the flag's help, and named after it unless it is listed here.
_RENAMED = {("serve", "--drain"): "GATEWAY_DRAIN", ("serve", "--buffer"): "GATEWAY_BUFFER"}
_WITHOUT_FLAG = {
    "TOKEN": (
        "none",
        "The gateway's full token, which requests send as `Authorization: Bearer TOKEN`. It is needed on "
        "any address but loopback. It has no flag, because `ps` shows flags to other users.",
    ),
    "PATIENCE": ("10", "Seconds that a `Client` keeps trying while Redis is away, before `Unavailable`."),
    "PARTITIONS": ("16", "How many partitions a new namespace gets. An existing namespace keeps its number."),
    "RUNS_SECONDS": ("30 days", "Seconds that an ended run stays in the list of runs. Workers read it."),
    "CREDENTIAL_PROVIDER": (
        "none",
        "Where workers, clients and commands get their Redis login, as `MODULE:NAME`. It names one of "
        "redis-py's credential providers, or a class or function that makes one.",
    ),
}
# The help of a flag may name the variable as its first default.
_DEFAULT = re.compile(r" ?Default: (?:`?WAKELINE_\w+`?, or else )?(.*?)\.(?= |$)")
_INTRODUCTION = """\
A flag or a Python argument comes first, then the environment variable, and then the default.
A variable that is empty counts as not set. Clients and the other commands also read the variables
of the options that they have, such as `WAKELINE_URL`.
The keys of model providers are in [Models](../guides/models.md)."""


def page() -> str:
    worker, gateway = _flags("worker"), _flags("serve")
    sections = {
        "For workers and gateways": [row for row in worker if row in gateway],
        "For workers": [row for row in worker if row not in gateway],
        "For gateways": [row for row in gateway if row not in worker],
        "Variables with no flag": [(f"`WAKELINE_{name}`", "", *row) for name, row in _WITHOUT_FLAG.items()],
    }
    parts = [_INTRODUCTION]
    for title, rows in sections.items():
        parts += [f"## {title}", table(("Variable", "Flag", "Default", "Meaning"), rows)]
    said = descriptions(definition("Limits"))
    limits = [
        (f"`{each.name}`<br>`WAKELINE_{each.name.upper()}`", _amount(each), said.get(each.name, ""))
        for each in msgspec.structs.fields(Limits)
    ]
    parts += ["## Limits", Docstring.of(definition("Limits")).prose]
    parts.append(table(("Field of `Limits`, and variable", "Default", "Meaning"), limits))
    return document("Settings", "the flags' help, `Limits` and `ops/docs/settings.py`", parts)


def _flags(command: str) -> list[tuple[str, str, str, str]]:
    rows = []
    for each in arguments(make_app()[command]):
        if each.name.startswith("--"):
            name = _RENAMED.get((command, each.name), each.name[2:].upper().replace("-", "_"))
            default = _DEFAULT.search(meaning(each))
            text = _DEFAULT.sub("", meaning(each))
            rows.append((f"`WAKELINE_{name}`", f"`{each.name}`", default[1] if default else "none", text))
    return rows


def _amount(limit: msgspec.structs.FieldInfo) -> str:
    if limit.default is None:
        return "no limit"
    size, unit = (2**20, "MiB") if limit.name.endswith("_bytes") else (3600, "hours")
    is_round = limit.name.endswith(("_bytes", "_seconds")) and limit.default % size == 0
    return f"{limit.default}" + f" ({limit.default // size} {unit})" * is_round
