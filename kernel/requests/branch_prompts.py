"""The prompts of router, notes and summary branches. Hooks run first, and so see the real messages."""

from collections.abc import Sequence

from wakeline.kernel.history import summaries
from wakeline.kernel.history.router_answers import NONE
from wakeline.kernel.requests import strategies
from wakeline.kernel.requests.call_config import current_state
from wakeline.kernel.state.state import State
from wakeline.kernel.types import files
from wakeline.kernel.types.branch_kinds import NOTES, ROUTERS
from wakeline.kernel.types.definition import Definition
from wakeline.kernel.types.messages import File, Image, Message, Text, ToolUse
from wakeline.kernel.types.request import ModelRequest

_MESSAGES_SHOWN = 8
_CHARACTERS_SHOWN = 2000
_ROLE = "You sort conversations. You never answer them. Reply with one name from the list, and nothing else."
_QUESTIONS = {
    "transition": ("Which state should the conversation move to?", "no other line holds"),
    "skill": ("Which skill fits the user's last message?", "no skill fits"),
    "reasoning": ("Which reasoning mode does the user's last message need?", "it can be answered directly"),
}


def options(definition: Definition, state: State, purpose: str, *, is_after: bool) -> dict[str, str]:
    """What a router may pick, each with its meaning."""
    if purpose == "skill":
        return {skill.name: skill.description for skill in definition.skills if skill.routed}
    if purpose == "reasoning":
        return strategies.MODE_DESCRIPTIONS if definition.strategy == "auto" else {}
    agent_state, found = current_state(definition, state), dict[str, list[str]]()
    for transition in agent_state.transitions if agent_state else ():
        if transition.when and (transition.check == "after") == is_after:
            found.setdefault(transition.to, []).append(transition.when)
    return {name: "; or ".join(whens) for name, whens in found.items()}


def final_request(definition: Definition, state: State, request: ModelRequest) -> ModelRequest:
    """The request as the model gets it. `state` is that of the run or the branch that asks."""
    run = state.run
    if run and run.branch.part:
        return summaries.request_for(request, run.branch.part)
    if run and run.branch.purpose in NOTES:
        ask = Message("user", (Text(strategies.request_for_notes(run.branch.purpose, request.tools)),))
        return request.replace(messages=(*request.messages, ask), tools=())
    if not run or run.branch.purpose not in ROUTERS:
        return request
    question, otherwise = _QUESTIONS[run.branch.purpose]
    offered = options(definition, state, run.branch.purpose, is_after=run.branch.sees_last_reply) | {
        NONE: otherwise
    }
    listed = "".join(f"{name}: {meaning}\n" for name, meaning in offered.items())
    text = (
        f"<conversation>\n{_as_text(request.messages)}</conversation>\n\n"
        f"{question}\n{listed}\nReply with exactly one of: {', '.join(offered)}."
    )
    return request.replace(messages=(Message("user", (Text(text),)),), instructions=_ROLE, tools=())


def _as_text(messages: Sequence[Message]) -> str:
    """The last messages as text, so that a router's cost does not grow with the session."""
    lines = []
    for message in messages[-_MESSAGES_SHOWN:]:
        parts = [message.text]
        for block in message.blocks:
            if isinstance(block, ToolUse | Image):
                parts.append(f"[calls {block.tool}]" if isinstance(block, ToolUse) else "[an image]")
            elif isinstance(block, File):
                parts.append(f"[a {files.label(block)}]")
        text, half = " ".join(filter(None, parts)), _CHARACTERS_SHOWN // 2
        if len(text) > _CHARACTERS_SHOWN:
            text = f"{text[:half]} [...] {text[-half:]}"
        lines.append(f"{message.role}: {text}\n")
    return "".join(lines)
