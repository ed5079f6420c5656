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
    """Instructions that the model loads only when it needs them, with the tool `read_skill`.

    An agent's `skills` also takes the path of a skill's folder, or of a folder with skills up to six levels
    below it. The search follows links. It skips a skill's own subfolders, `node_modules`, `site-packages`,
    `__pycache__` and hidden folders, unless you name one, as in `".agents/skills"`. A path with no skill is a
    `SetupError`. `read_skill` lists up to 200 of a skill's files.

    A `SKILL.md` with invalid YAML, an illegal or missing name, a long description or no instructions is
    loaded with a warning. One with no description, over 250,000 characters or an encoding other than UTF-8 is
    left out. Of two skills with one name, the one nearer the top of the search is kept, and else the first.
    If you gave the second one directly, that is a `SetupError`.

    Args:
        name: What the model calls it: 1 to 64 letters, digits, `-` and `_`.
        description: When to use it. This is sent with every request.
        instructions: What the model reads when it loads the skill.
        tools: Tools that come with it. They are always offered, unless the skill is routed.
        routed: Hide the skill from the model. If the router picks it by its description, the turn runs with
            its instructions and tools.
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
