"""Skills: instructions that a model loads when it needs them, in the Agent Skills `SKILL.md` format."""

from wakeline.workers.agents.skills.loading import SkillSource, load_skills
from wakeline.workers.agents.skills.read_tool import read_skill_tool
from wakeline.workers.agents.skills.skill import Skill

__all__ = ["Skill", "SkillSource", "load_skills", "read_skill_tool"]
