"""Finds an agent's skills. What the user names must load; what a search turns up may be left out."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.agents.skills.skill import FolderSkill, Skill
from wakeline.workers.agents.skills.skill_file import is_skipped, skill_from
from wakeline.workers.common.logs import log

MAX_DEPTH = 6

_MAX_DESCRIPTION = 1024

SkillSource: TypeAlias = Skill | str | os.PathLike[str]


def load_skills(value: SkillSource | Iterable[SkillSource]) -> tuple[Skill, ...]:
    """Skills from one source or several. A path is a skill's folder, or a folder with skills below it."""
    sources = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    found = [each for source in sources for each in _skills_of(source)]
    skills: dict[str, Skill] = {}
    # Skills in groups come last, so that one of them never takes the name of a skill nearer the top.
    for depth, skill in sorted(found, key=lambda each: max(each[0], 1)):
        first = skills.setdefault(skill.name, skill)
        if first is skill or (isinstance(skill, FolderSkill) and first == skill):
            continue
        clash = f"Two skills are named `{skill.name}`, in {_place(first)} and {_place(skill)}."
        if depth == 0:
            raise SetupError(f"{clash} Rename one.")
        log.warning("%s The second is left out.", clash)
    for skill in skills.values():
        if len(skill.description) > _MAX_DESCRIPTION:
            log.warning(
                "%s: The description of `%s` has %d characters, and the format allows %d. It is sent whole "
                "with every request, so move the detail to the instructions.",
                *(_place(skill), skill.name, len(skill.description), _MAX_DESCRIPTION),
            )
    return tuple(skills.values())


def _place(skill: Skill) -> str:
    return str(skill.path) if isinstance(skill, FolderSkill) else "code"


def _skills_of(source: object) -> list[tuple[int, Skill]]:
    """Each skill, with how many folders below the source it is."""
    if isinstance(source, Skill):
        return [(0, source)]
    if not isinstance(source, str | os.PathLike) or source == "":
        raise SetupError(f"`skills` takes Skill objects and paths of folders, not {source!r}.")
    root = Path(source).expanduser().absolute()
    skills: list[tuple[int, Skill]] = []
    errors = []
    for depth, file in _search(root):
        try:
            skills.append((depth, skill_from(file)))
        except SetupError as error:
            errors.append(error)
    if not skills and not errors:
        raise SetupError(
            f"{root} holds no skill. Put each in a folder of its own, as NAME/SKILL.md, at most "
            f"{MAX_DEPTH} folders down. Hidden folders are not searched."
        )
    if not skills:
        raise errors[0]
    for each in errors:
        log.warning("A skill is left out. %s", each)
    return skills


def _search(root: Path) -> Iterator[tuple[int, Path]]:
    """Each `SKILL.md`, by depth and then by name. The folders inside a skill are its files, not skills."""
    if os.path.isfile(root):  # noqa: PTH113
        yield 0, root
        return
    real_root = Path(os.path.realpath(root))
    # A link may lead back to a folder that was searched, or to one above the root.
    seen, queue = {real_root, *real_root.parents}, deque([(0, root)])
    while queue:
        depth, folder = queue.popleft()
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            message = f"Skills cannot be read from {folder}: {error.strerror}."
            if depth == 0:
                raise SetupError(message) from error
            log.warning("%s", message)
            continue
        files = [each for each in entries if each.name.lower() == "skill.md"]
        yield from ((depth, file) for file in files)
        for child in entries if not files and depth < MAX_DEPTH else ():
            if _is_searched(child) and (real := child.resolve()) not in seen:
                seen.add(real)
                queue.append((depth + 1, child))


def _is_searched(path: Path) -> bool:
    # Unlike `Path.is_dir`, this never raises.
    return not is_skipped(path.name) and os.path.isdir(path)  # noqa: PTH112
