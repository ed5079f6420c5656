"""The reasoning modes.

| Mode               | How the turn runs                                                    |
|--------------------|----------------------------------------------------------------------|
| `cot`              | A call thinks the request through. Its notes go with each later one. |
| `react`            | A reply may make one call, so each action sees the last one's result |
| `plan_and_execute` | A call makes a plan. Each step is a tool loop; then comes the answer |
"""

import re
from collections.abc import Iterable

from wakeline.kernel.history.router_answers import without_thinking
from wakeline.kernel.state.turn import Turn
from wakeline.kernel.types.branch_kinds import Purpose
from wakeline.kernel.types.definition import Definition, ToolSpec

MAX_PLAN_STEPS = 8
MODE_DESCRIPTIONS = {
    "cot": "it needs careful thought, such as arithmetic, logic or a comparison",
    "react": "it needs tools, and each result decides what to do next",
    "plan_and_execute": "it is a large task with several separate parts",
}
ONE_ACTION = "Not run: take one action at a time. Make this call again if you still need it."

_FIRST_CALLS: dict[str, Purpose] = {"cot": "thought", "plan_and_execute": "plan"}
_REACT = (
    "Work in cycles. Say in a sentence what you need next and why, then call one tool, and only one. "
    "Read its result before you go on. Answer once you know enough."
)
_NUMBERED = re.compile(r"[#*\s]*(?:step\s*)?\d{1,2}\s*[.):][*\s]*(.*\w.*)", re.IGNORECASE)
_BULLETED = re.compile(r"\s*[-*•]\s+(.*\w.*)")


def current_strategy(definition: Definition, turn: Turn) -> str:
    return (turn.strategy or "none") if definition.strategy == "auto" else definition.strategy


def first_call(definition: Definition, turn: Turn) -> Purpose:
    """The purpose of the first model call after the routers. `draft` stands for the answer itself."""
    return _FIRST_CALLS.get(current_strategy(definition, turn), "draft") if turn.notes is None else "draft"


def guidance(strategy: str, turn: Turn) -> str:
    if strategy == "cot" and turn.notes:
        return f"You have thought this request through. The user has not seen these notes:\n{turn.notes}"
    return _REACT if strategy == "react" else ""


def request_for_notes(purpose: str, tools: Iterable[ToolSpec]) -> str:
    if purpose == "thought":
        ask = "Do not answer yet. Think the request above through, step by step, and write only those notes."
    else:
        ask = (
            "Do not answer yet. Write a plan for the request above: a numbered list of the fewest steps "
            f"that it takes, at most {MAX_PLAN_STEPS}, one a line. Write only the list."
        )
    listed = "".join(f"\n- {tool.name}: {tool.description}" for tool in tools)
    return f"{ask} Afterwards you can use these tools:{listed}" if listed else ask


def steps_in(plan: str) -> tuple[str, ...]:
    """The items of the plan's list, or else its lines. Those past the limit join the last step."""
    lines = [line.strip() for line in without_thinking(plan).splitlines() if line.strip()]
    for item in (_NUMBERED, _BULLETED):
        if found := [match[1].strip("* ") for match in map(item.fullmatch, lines) if match]:
            lines = found
            break
    rest = " ".join(lines[MAX_PLAN_STEPS - 1 :])
    return (*lines[: MAX_PLAN_STEPS - 1], *([rest] if rest else []))


def request_for_step(plan: tuple[str, ...], step: int) -> str:
    if step > len(plan):
        return "All steps are done. Now answer the request itself."
    ask = f"Carry out step {step} of {len(plan)} now, and only that step: {plan[step - 1]}"
    if step > 1:
        return ask
    return "The plan:\n" + "".join(f"{number}. {each}\n" for number, each in enumerate(plan, 1)) + f"\n{ask}"
