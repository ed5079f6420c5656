"""A skill, declared in code or read from a folder."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from wakeline.kernel.types.definition import SkillSpec
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.json_values import storable_text
from wakeline.workers.agents.validation import check_label, checked_tools
from wakeline.workers.tools.decorator import Tool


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

    @property
    def _spec(self) -> SkillSpec:
        one_line = " ".join(self.description.split())
        tools = tuple(each._spec for each in self._tools)
        return SkillSpec(
            self.name, storable_text(one_line), storable_text(self.instructions), tools, bool(self.routed)
        )


@dataclass(frozen=True, kw_only=True)
class FolderSkill(Skill):
    """A skill read from the `SKILL.md` at `path`. The other files in its folder belong to it."""

    path: Path
