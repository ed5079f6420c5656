"""The built-in tools for delegating a task, handing a run off, and asking the user."""

from collections.abc import Sequence
from typing import Any, Protocol

from wakeline.kernel.admission.checks import check_agent
from wakeline.kernel.types.definition import Definition, ToolSpec, is_harmless
from wakeline.kernel.types.errors import Refused, SetupError
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.steps import WORKFLOW
from wakeline.workers.models.wire.tool_names import legal_name
from wakeline.workers.tools.decorator import tool
from wakeline.workers.tools.sources import ToolSource

ANY_TASK = "All that it needs. It sees nothing else."


@tool(effect="read")
def ask_user(question: str) -> str:
    """Ask the user a question, and wait for the answer."""
    raise TypeError("`ask_user` is answered by a person. Give it to an agent as one of its `tools`.")


ask_user._spec = ask_user._spec.replace(kind="question")


class _Agent(Protocol):
    """The parts of `Agent` that are used here. Importing the class would be circular."""

    _definition: Definition
    _task_note: str

    @property
    def _tool_sources(self) -> Sequence[ToolSource]: ...


def delegate_spec(agent: _Agent | str, description: str, *, is_ephemeral: bool) -> ToolSpec:
    name = member_name(agent)
    only_reads = (
        not isinstance(agent, str)
        and agent._definition.backend == "local"
        and not agent._tool_sources
        and all(is_harmless(each) for each in agent._definition.all_tools.values())
    )
    task = {"type": "string", "description": ANY_TASK if isinstance(agent, str) else agent._task_note}
    return ToolSpec(
        legal_name(name),
        _described(f"Give a task to the agent {name}, and get its answer.", agent, description),
        {"type": "object", "properties": {"task": task}, "required": ["task"]},
        "read" if only_reads else "write",
        kind="delegate",
        agent=name,
        ephemeral=is_ephemeral,
    )


def handoff_spec(agent: _Agent | str) -> ToolSpec:
    name = member_name(agent)
    if not isinstance(agent, str) and agent._definition.backend == WORKFLOW:
        raise SetupError(f"{name!r} is a workflow, which takes no handoff. Make it a delegate.")
    description = _described(f"Hand this conversation over to the agent {name}.", agent)
    parameters = {"type": "object", "properties": {}}
    return ToolSpec(legal_name(f"transfer_to_{name}"), description, parameters, kind="handoff", agent=name)


def _described(lead: str, agent: _Agent | str, description: str = "") -> str:
    own = "" if isinstance(agent, str) else agent._definition.description
    return storable_text(f"{lead} {description or own}".strip())


def member_name(agent: Any) -> str:
    is_agent = isinstance(getattr(agent, "_definition", None), Definition)
    try:
        return check_agent(agent.name if is_agent else agent)
    except Refused as refusal:
        raise SetupError(f"A delegate or a handoff is an Agent or a name: {refusal}") from None
