"""Reads the public names' signatures and docstrings.

Type hints are read as they are written, with griffe, so they come out the same on every Python.
"""

import functools
import inspect
import json
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import griffe

import wakeline
import wakeline.testing

EXPORTS = {name: getattr(module, name) for module in (wakeline, wakeline.testing) for name in module.__all__}
_SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises):\n((?:\n* +.*\n)+)", re.MULTILINE)
_LONGEST_ALIAS = 72
_WIDTH = 100


@dataclass
class Docstring:
    prose: str = ""
    sections: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, *owners: griffe.Object | None) -> "Docstring":
        text = "".join(f"{each.docstring.value}\n\n" for each in owners if each and each.docstring)
        sections = {title: textwrap.dedent(body).strip() for title, body in _SECTION.findall(text)}
        return cls(re.sub(r"\n{3,}(?![^`]*```)", "\n\n", _SECTION.sub("", text)).strip(), sections)

    def entries(self, *titles: str) -> dict[str, str]:
        """What these sections say of each name. One entry may be for several: `a, b: text`."""
        found = {}
        for title in titles:
            for entry in filter(None, re.split(r"\n(?=\S)", self.sections.get(title, ""))):
                names, _, text = entry.partition(":")
                found |= {name.strip("* "): " ".join(text.split()) for name in names.split(",")}
        return found


@functools.cache
def _package() -> Any:
    return griffe.load("wakeline", search_paths=[Path(wakeline.__file__).parents[1]], allow_inspection=False)


def definition(name: str) -> Any:
    """The class or function that is exported under this name."""
    return _resolved(_package()[name if name in wakeline.__all__ else f"testing.{name}"])


def _resolved(found: Any) -> Any:
    return found.final_target if found.is_alias else found


def _find(name: griffe.ExprName) -> Any:
    return _resolved(_package()[name.canonical_path.removeprefix("wakeline.")])


def members(cls: griffe.Class) -> dict[str, Any]:
    """A class's own members, and then those that it inherits."""
    found: dict[str, Any] = {}
    for each in (cls, *cls.mro()):
        found |= {name: member for name, member in each.members.items() if name not in found}
    return {name: member for name, member in found.items() if not member.is_alias}


class Types:
    """Writes type hints. `unexported` collects the names in them that a user cannot import."""

    def __init__(self) -> None:
        self.unexported: dict[str, Any] = {}

    def text(self, hint: Any) -> str:
        if isinstance(hint, griffe.ExprName):
            return self._name(hint)
        if isinstance(hint, griffe.ExprAttribute) and hint.canonical_path.startswith("wakeline."):
            return self._name(hint.last)
        if isinstance(hint, griffe.ExprSubscript) and "[" in (alias := self.text(hint.left)):
            filled = re.sub(r"\b[A-Z]\b", self.text(hint.slice), alias)  # The alias has a type variable.
            return filled.removeprefix("None | ").replace("None | None", "None")
        if isinstance(hint, griffe.Expr):
            return "".join(map(self.text, hint.iterate(flat=False)))
        return str(hint).replace("'", '"')

    def _name(self, name: griffe.ExprName) -> str:
        if not name.canonical_path.startswith("wakeline.") or name.name in EXPORTS:
            return name.name
        try:
            found = _find(name)
        except griffe.AliasResolutionError as outside:  # Another package's name, which a module passes on.
            return f"{outside.alias.target_path.partition('.')[0]}.{name.name}"
        if found.is_attribute:
            if re.match(r"TypeVar|ParamSpec", str(found.value)):
                return name.name
            if len(meaning := self.text(found.value)) <= _LONGEST_ALIAS:
                return meaning
        self.unexported[name.name] = found
        return name.name

    def signature(self, title: str, given: list[inspect.Parameter], result: Any) -> str:
        shown = [
            each.replace(annotation=_Verbatim(self.text(each.annotation)) if each.annotation else each.empty)
            for each in given
        ]
        ending = f" -> {self.text(result)}" if result else ""
        line = f"{title}{inspect.Signature(shown)}{ending}"
        if len(line) <= _WIDTH:
            return line
        # The standard library knows where `/` and `*` go.
        bare = inspect.Signature([each.replace(annotation=each.empty, default=each.empty) for each in shown])
        by_name = {each.name: str(each) for each in shown}
        lines = [f"    {by_name.get(word.lstrip('*'), word)},\n" for word in str(bare)[1:-1].split(", ")]
        return f"{title}(\n{''.join(lines)}){ending}"


def parameters(value: Any, sources: Iterable[Any]) -> list[inspect.Parameter]:
    """The parameters of a function or class, each with the hint that is written for it in `sources`."""
    written, found = {each.name: each for each in sources}, []
    for each in inspect.signature(value).parameters.values():
        if each.name == "self" or each.name.startswith("_"):
            continue
        source = written[each.name]
        if str(source.annotation).startswith("Unpack["):
            found += [
                inspect.Parameter(key, each.KEYWORD_ONLY, default=_Verbatim("..."), annotation=one.annotation)
                for key, one in _find(source.annotation.slice).members.items()
            ]
        else:
            default = each.empty if each.default is each.empty else _default(each.default, source)
            found.append(each.replace(annotation=source.annotation, default=default))
    return found


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def _default(value: Any, source: Any) -> _Verbatim:
    if isinstance(value, str):
        return _Verbatim(json.dumps(value))
    if isinstance(value, int | float | tuple | timedelta | None):
        return _Verbatim(repr(value).removeprefix("datetime."))
    written = source.default if isinstance(source, griffe.Parameter) else source.value
    if isinstance(written, griffe.ExprName):
        written = _find(written).value
    return _Verbatim(re.sub(r".*field\(default_factory=(\w+).*", r"\1()", str(written)))
