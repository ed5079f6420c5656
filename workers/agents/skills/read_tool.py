"""The tool `read_skill`, which gives the model a skill's instructions and the files in its folder."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from wakeline.kernel.types.errors import ToolError
from wakeline.workers.agents.skills.skill import FolderSkill, Skill
from wakeline.workers.agents.skills.skill_file import MAX_FILE_CHARACTERS, is_skipped, read_capped
from wakeline.workers.tools.decorator import Tool, tool

MAX_LISTED_FILES = 200


def read_skill_tool(skills: Iterable[Skill]) -> Tool[..., str]:
    by_name = {skill.name: skill for skill in skills}

    @tool(effect="read")
    def read_skill(name: str, file: str | None = None) -> str:
        """Load a skill's instructions, or one of the files that come with it.

        Args:
            name: The skill's name.
            file: A path within the skill's folder. Leave it out to get the instructions.
        """
        skill = by_name.get(name)
        if skill is None:
            raise ToolError(f"There is no skill {name[:80]!r}. The skills are: {', '.join(by_name)}.")
        if not isinstance(skill, FolderSkill):
            if file:
                raise ToolError(f"Skill `{name}` has no files. Leave `file` out to get its instructions.")
            return skill.instructions
        if file:
            return _read_file(skill, file)
        listing = _listing(skill)
        return f"{skill.instructions}\n\n{listing}" if listing else skill.instructions

    return read_skill


def _is_readable(path: Path, folder: Path) -> bool:
    """Whether the path is a file inside the folder, and not hidden: `.env` and `.git` may hold secrets."""
    real = Path(os.path.realpath(path))
    return (
        real.is_relative_to(folder)
        and not any(part.startswith(".") for part in real.relative_to(folder).parts)
        and real.is_file()
    )


def _other_files(skill: FolderSkill) -> Iterator[str]:
    folder = skill.path.parent
    for parent, children, names in os.walk(folder):
        children[:] = sorted(name for name in children if not is_skipped(name))
        for path in (Path(parent, name) for name in sorted(names)):
            if path != skill.path and _is_readable(path, folder):
                yield path.relative_to(folder).as_posix()


def _listing(skill: FolderSkill) -> str:
    files = list(islice(_other_files(skill), MAX_LISTED_FILES + 1))
    if len(files) > MAX_LISTED_FILES:
        files[-1] = "(and more)"
    heading = "Files of this skill, which `read_skill` reads if given as `file`:"
    return "\n- ".join([heading, *files]) if files else ""


def _read_file(skill: FolderSkill, file: str) -> str:
    folder = skill.path.parent
    shown = repr(file[:200])
    try:
        if Path(file).is_absolute() or not _is_readable(folder / file, folder):
            raise ToolError(f"Skill `{skill.name}` has no file {shown}. {_listing(skill)}".strip())
        text = read_capped(folder / file)
    except UnicodeDecodeError:
        raise ToolError(f"{shown} is not UTF-8 text, so it cannot be shown.") from None
    except (OSError, ValueError) as error:
        raise ToolError(f"{shown} cannot be read: {type(error).__name__}.") from None
    if len(text) > MAX_FILE_CHARACTERS:
        return f"{text[:MAX_FILE_CHARACTERS]}\n[The file was cut after {MAX_FILE_CHARACTERS} characters.]"
    return text
