"""The kinds of branch: their purposes, their labels, and the allowed changes of status."""

from typing import Literal, NamedTuple, TypeAlias

Purpose: TypeAlias = Literal[
    "transition", "skill", "reasoning", "thought", "plan", "draft", "shadow", "variant", "summary"
]

SERIAL = "serial"
"""The optimization of a branch that runs by itself."""
BUFFERED = "buffered_streaming_routing"
"""The optimization of a draft from the moment that tokens of it are held back."""


class Labels(NamedTuple):
    optimization: str
    priority: str
    commits_as: str


# With no optimization of its own, a branch takes that of the first branch that starts with it.
LABELS: dict[Purpose, Labels] = {
    "transition": Labels("parallel_state_transition", "critical", "transition_decision"),
    "skill": Labels("speculative_skill_routing", "high", "skill_selection"),
    "reasoning": Labels("speculative_reasoning_auto", "normal", "reasoning_decision"),
    "thought": Labels("", "low", "reasoning_notes"),
    "plan": Labels("", "low", "reasoning_notes"),
    "draft": Labels("", "low", "final_response"),
    "shadow": Labels("shadow", "low", "discard_only"),
    "variant": Labels("requested", "normal", "final_response"),
    "summary": Labels(SERIAL, "critical", "summary"),
}
ROUTERS = frozenset({"transition", "skill", "reasoning"})
TEXT_ONLY = ROUTERS | {"summary"}
"""The branches whose request quotes the conversation as one text, instead of sending its messages."""
NOTES = frozenset({"thought", "plan"})
ROUTING = ROUTERS | NOTES | {"draft"}
"""The branches that routing chooses among, by priority."""
ADOPTABLE = frozenset({"draft", "variant"})
"""The branches whose steps become the run's own if they are committed."""

FINAL = frozenset({"committed", "discarded", "failed", "cancelled"})


def may_move(status: str, to: str) -> bool:
    """A final status may only be repeated. The others may move to any later one."""
    if status in FINAL:
        return to == status
    return to != "scheduled" or status == "scheduled"
