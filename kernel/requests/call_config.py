"""The configuration of the next model call: the model, instructions and tools that routing has chosen."""

from dataclasses import dataclass
from functools import cached_property

import msgspec

from wakeline.kernel.effects import Caller
from wakeline.kernel.history.token_estimates import overhead_tokens
from wakeline.kernel.requests import strategies
from wakeline.kernel.state.state import State
from wakeline.kernel.types.branch_kinds import ROUTERS
from wakeline.kernel.types.definition import Definition, SkillSpec, StateSpec, ToolSpec, Variant, is_harmless
from wakeline.kernel.types.plans import Overrides
from wakeline.kernel.types.request import ModelRequest

# A slot names a model by its role in the agent, since two of its models may have the same name.
OWN_SLOT, ROUTER_SLOT, SHADOW_SLOT, SUMMARY_SLOT = "", "router", "shadow", "summary"

READ_RESULT = ToolSpec(
    "read_long_result",
    "Read a part of a tool's result that was cut. The note at the cut has its name.",
    {
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "offset": {"type": "integer", "description": "Where to start, in bytes. The default is 0."},
            "length": {"type": "integer", "description": "How many bytes to read. The default is 20000."},
        },
        "required": ["name"],
        "additionalProperties": False,
    },
    effect="read",
)
"""It is offered only from a session's first long result on, so that other requests stay as they are."""


def state_slot(state: str) -> str:
    return f"state:{state}"


def allowed_slot(model: str) -> str:
    return f"allowed:{model}"


def fallback_slot(slot: str, place: int) -> str:
    """The first model of a `Fallback`, at place 0, has the slot itself."""
    return f"fallback{place}:{slot}" if place else slot


def base_slot(slot: str) -> str:
    return slot.partition(":")[2] if slot.startswith("fallback") else slot


def fallback_chains(definition: Definition) -> dict[str, list[str]]:
    """For each `Fallback`, the slots of its models."""
    return {
        slot: [fallback_slot(slot, place) for place in range(len(names) + 1)]
        for slot, names in definition.fallbacks.items()
    }


def models_of(definition: Definition) -> dict[str, str]:
    """The names of the agent's models, by slot."""
    named = {
        OWN_SLOT: definition.model,
        ROUTER_SLOT: definition.router,
        SUMMARY_SLOT: definition.summariser,
        SHADOW_SLOT: definition.shadow.model if definition.shadow else None,
        **{state_slot(state.name): state.model for state in definition.states},
        **{allowed_slot(name): name for name in definition.allowed_models},
    }
    for slot, names in definition.fallbacks.items():
        named |= {fallback_slot(slot, place): name for place, name in enumerate(names, 1)}
    return {slot: name for slot, name in named.items() if name}


@dataclass
class CallConfig:
    """`request` lacks the messages. `framing`, if set, is what follows the instructions function's text."""

    slot: str
    model: str
    request: ModelRequest
    tools: dict[str, ToolSpec]
    framing: str | None = None

    @cached_property
    def tokens(self) -> int:
        return overhead_tokens(self.request)


def call_config_of(definition: Definition, state: State) -> CallConfig:
    run, turn = state.run, state.turn
    purpose = run.branch.purpose if run else ""
    if purpose in ROUTERS:
        request = ModelRequest((), "", (), definition.temperature, definition.max_output_tokens)
        slot = ROUTER_SLOT if definition.router else OWN_SLOT
        return CallConfig(slot, definition.router or definition.model, request, {})
    if purpose == "summary":
        slot = SUMMARY_SLOT if definition.summariser else OWN_SLOT
        return CallConfig(slot, definition.summariser or definition.model, ModelRequest(()), {})
    variant, agent_state = turn.variant or Variant(), current_state(definition, state)
    overrides = (run and run.plan.overrides) or Overrides()
    if variant.temperature is None:
        variant = variant.replace(temperature=overrides.temperature)
    skills = [skill for skill in definition.skills if not skill.routed or skill.name == turn.skill]
    states = [agent_state] if agent_state else []
    owners: list[Definition | SkillSpec | StateSpec] = [definition, *skills, *states]
    tools = {tool.name: tool for owner in owners for tool in owner.tools}
    if state.kept:
        tools.setdefault(READ_RESULT.name, READ_RESULT)
    if run:
        tools |= {tool.name: tool for tool in run.sender.options.client_tools}
    if run and run.sender.parent and run.sender.parent.read_only:
        tools = {name: tool for name, tool in tools.items() if is_harmless(tool)}
    framing = joined(
        agent_state.instructions if agent_state else "",
        _skill_index(definition),
        *(skill.instructions for skill in skills if skill.routed),
        strategies.guidance(strategies.current_strategy(definition, turn), turn),
        _output_rule(definition),
    )
    request = ModelRequest(
        (),
        joined(definition.instructions if variant.instructions is None else variant.instructions, framing),
        tuple(tools.values()),
        definition.temperature if variant.temperature is None else variant.temperature,
        overrides.max_output_tokens or definition.max_output_tokens,
        overrides.reasoning_effort or definition.reasoning_effort,
    )
    is_written = definition.instructions_function is not None and variant.instructions is None
    slot, model = _model(definition, agent_state, variant.model, overrides.model, purpose)
    return CallConfig(slot, model, request, tools, framing if is_written else None)


def current_state(definition: Definition, state: State) -> StateSpec | None:
    """The agent's state: its first, unless the session has moved to another that the agent still has."""
    name, first = state.states.get(definition.name), next(iter(definition.states), None)
    return next((each for each in definition.states if each.name == name), first)


def caller_of(definition: Definition, state: State) -> Caller:
    run = state.run
    assert run is not None
    agent_state = (
        current_state(definition, state) if definition.states and run.agent == definition.name else None
    )
    return Caller(run.agent, run.sender.tenant, agent_state.name if agent_state else None)


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _model(
    definition: Definition,
    agent_state: StateSpec | None,
    varied: str | None,
    overridden: str | None,
    purpose: str,
) -> tuple[str, str]:
    if varied and purpose == "shadow":
        return SHADOW_SLOT, varied
    asked = varied or overridden
    if asked in definition.allowed_models:
        return allowed_slot(asked), asked
    if agent_state and agent_state.model and asked != definition.model:
        return state_slot(agent_state.name), agent_state.model
    return OWN_SLOT, definition.model


def _skill_index(definition: Definition) -> str:
    unrouted = (skill for skill in definition.skills if not skill.routed)
    index = "\n".join(f"- {skill.name}: {skill.description}" for skill in unrouted)
    return index and f"You have these skills. Before you use one, load it with `read_skill`.\n{index}"


def _output_rule(definition: Definition) -> str:
    if definition.output_schema is None:
        return ""
    schema = msgspec.json.encode(definition.output_schema).decode()
    return f"Your final answer must be only a JSON value that fits this JSON Schema:\n{schema}"
