"""Skills: instructions that a model loads when it needs them, in the Agent Skills `SKILL.md` format."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from wakeline.kernel.types.definition import SkillSpec
from wakeline.kernel.types.errors import SetupError, ToolError
from wakeline.kernel.types.json_values import storable_text
from wakeline.workers.agents.validation import check_label, checked_tools
from wakeline.workers.tools.decorator import Tool, tool

MAX_FILE_CHARACTERS = 250_000
MAX_LISTED_FILES = 200

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_MAX_DESCRIPTION = 1024


@dataclass(frozen=True)
class Skill:
    """The model always sees `name`, `description` and `tools`; it reads `instructions` with `read_skill`.

    A `routed` skill is hidden from it, until the router picks the skill for a turn by its description.
    """

    name: str
    _: KW_ONLY
    description: str
    instructions: str = field(repr=False)
    tools: Iterable[Callable[..., Any]] = field(default=(), repr=False)
    routed: bool = False
    _tools: tuple[Tool[..., Any], ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        check_label("skill", self.name)
        object.__setattr__(self, "_tools", tuple(checked_tools(f"Skill `{self.name}`", self.tools)))
        object.__setattr__(self, "tools", self._tools)
        for part, text in (("description", self.description), ("instructions", self.instructions)):
            if not isinstance(text, str) or not text.strip():
                raise SetupError(f"Skill `{self.name}` needs some text as its {part}.")
        if len(self.description) > _MAX_DESCRIPTION:
            raise SetupError(
                f"Skill `{self.name}` has a description of over {_MAX_DESCRIPTION} characters. "
                "It is sent with every request, so move the detail to the instructions."
            )

    @property
    def _spec(self) -> SkillSpec:
        one_line = " ".join(self.description.split())
        tools = tuple(each._spec for each in self._tools)
        return SkillSpec(
            self.name, storable_text(one_line), storable_text(self.instructions), tools, bool(self.routed)
        )


@dataclass(frozen=True, kw_only=True)
class _FolderSkill(Skill):
    """A skill read from the `SKILL.md` at `path`. The other files in its folder belong to it."""

    path: Path


SkillSource: TypeAlias = Skill | str | os.PathLike[str]


def load_skills(value: SkillSource | Iterable[SkillSource]) -> tuple[Skill, ...]:
    """Skills from one source or several. A path is a skill's folder, or a folder of such folders."""
    skills: dict[str, Skill] = {}
    for source in value if isinstance(value, Iterable) and not isinstance(value, str) else [value]:
        for skill in _skills_of(source):
            if (other := skills.get(skill.name)) is not None:
                places = [
                    str(each.path) if isinstance(each, _FolderSkill) else "code" for each in (other, skill)
                ]
                raise SetupError(
                    f"Two skills are named `{skill.name}`, in {' and '.join(places)}. Rename one."
                )
            skills[skill.name] = skill
    return tuple(skills.values())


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
        if not isinstance(skill, _FolderSkill):
            if file:
                raise ToolError(f"Skill `{name}` has no files. Leave `file` out to get its instructions.")
            return skill.instructions
        if file:
            return _read_file(skill, file)
        listing = _listing(skill)
        return f"{skill.instructions}\n\n{listing}" if listing else skill.instructions

    return read_skill


def _skills_of(source: object) -> list[Skill]:
    if isinstance(source, Skill):
        return [source]
    if not isinstance(source, str | os.PathLike) or source == "":
        raise SetupError(f"`skills` takes Skill objects and paths of folders, not {source!r}.")
    path = Path(source).expanduser().absolute()
    try:
        if path.is_file():
            return [_skill_from(path)]
        files = _skill_files(path) or [
            file
            for child in sorted(path.iterdir())
            if child.is_dir() and not child.name.startswith(".")
            for file in _skill_files(child)
        ]
        if not files:
            raise SetupError(f"{path} holds no skill. Put each in a folder of its own, as NAME/SKILL.md.")
        return [_skill_from(file) for file in files]
    except OSError as error:
        raise SetupError(f"Skills cannot be read from {error.filename}: {error.strerror}.") from error


def _skill_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name.lower() == "skill.md")


def _read_capped(path: Path) -> str:
    """Read one character more than the limit, so that the caller can detect a file that is too long."""
    with path.open(encoding="utf-8-sig") as opened:
        return opened.read(MAX_FILE_CHARACTERS + 1)


def _skill_from(path: Path) -> Skill:
    try:
        text = _read_capped(path)
        if len(text) > MAX_FILE_CHARACTERS:
            raise SetupError(f"It is over {MAX_FILE_CHARACTERS} characters. Move the detail to other files.")
        parts = _FRONT_MATTER.fullmatch(text)
        if parts is None:
            raise SetupError("It must start with `name:` and `description:` between two lines of `---`.")
        name, description = _name_and_description(parts[1])
        return _FolderSkill(
            name,
            description=description,
            instructions=parts[2].strip(),
            path=path.parent.resolve() / path.name,
        )
    except UnicodeDecodeError as error:
        raise SetupError(f"{path}: It is not UTF-8 text. Save it as UTF-8.") from error
    except SetupError as error:
        raise SetupError(f"{path}: {error}") from None


def _name_and_description(front_matter: str) -> tuple[str, str]:
    """Read these two keys. The others, such as `license` and `metadata`, are not shown to the model."""
    import yaml

    try:
        # Nodes keep repeated keys, and leave a name such as `no` or `2024` as it was written.
        root = yaml.compose("\n" + front_matter, yaml.BaseLoader)
    except yaml.YAMLError as error:
        detail = " ".join(str(error).split()).replace('in "<unicode string>",', "at")
        raise SetupError(
            f"Its front matter is not valid YAML: {detail} "
            "(A value that holds `: ` needs quotes, and a no-break space is not a space.)"
        ) from error
    pairs = root.value if isinstance(root, yaml.MappingNode) else []

    def text_of(wanted: str) -> str:
        found = [value for key, value in pairs if str(key.value).lower() == wanted]
        if len(found) != 1 or not isinstance(found[0], yaml.ScalarNode):
            raise SetupError(f"Its front matter must have `{wanted}: TEXT`, once.")
        return str(found[0].value).strip()

    return text_of("name"), text_of("description")


def _is_readable(path: Path, folder: Path) -> bool:
    """Whether the path is a file inside the folder, and not hidden: `.env` and `.git` may hold secrets."""
    real = Path(os.path.realpath(path))
    return (
        real.is_relative_to(folder)
        and not any(part.startswith(".") for part in real.relative_to(folder).parts)
        and real.is_file()
    )


def _other_files(skill: _FolderSkill) -> Iterator[str]:
    folder = skill.path.parent
    for parent, children, names in os.walk(folder):
        children[:] = sorted(name for name in children if not name.startswith(".") and name != "__pycache__")
        for path in (Path(parent, name) for name in sorted(names)):
            if path != skill.path and _is_readable(path, folder):
                yield path.relative_to(folder).as_posix()


def _listing(skill: _FolderSkill) -> str:
    files = list(islice(_other_files(skill), MAX_LISTED_FILES + 1))
    if len(files) > MAX_LISTED_FILES:
        files[-1] = "(and more)"
    heading = "Files of this skill, which `read_skill` reads if given as `file`:"
    return "\n- ".join([heading, *files]) if files else ""


def _read_file(skill: _FolderSkill, file: str) -> str:
    folder = skill.path.parent
    shown = repr(file[:200])
    try:
        if Path(file).is_absolute() or not _is_readable(folder / file, folder):
            raise ToolError(f"Skill `{skill.name}` has no file {shown}. {_listing(skill)}".strip())
        text = _read_capped(folder / file)
    except UnicodeDecodeError:
        raise ToolError(f"{shown} is not UTF-8 text, so it cannot be shown.") from None
    except (OSError, ValueError) as error:
        raise ToolError(f"{shown} cannot be read: {type(error).__name__}.") from None
    if len(text) > MAX_FILE_CHARACTERS:
        return f"{text[:MAX_FILE_CHARACTERS]}\n[The file was cut after {MAX_FILE_CHARACTERS} characters.]"
    return text
