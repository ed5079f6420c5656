"""Runs another version's definition on this worker's code. Functions are matched by name."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from wakeline.kernel.requests import call_config
from wakeline.kernel.types.definition import Definition, SkillSpec, StateSpec, ToolSpec, TransitionSpec
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.agents.agent import Agent
from wakeline.workers.agents.hooks.base import Hook
from wakeline.workers.agents.hooks.chain import hook_spec
from wakeline.workers.agents.output import OutputType, SchemaOutput
from wakeline.workers.agents.skills import Skill, read_skill_tool
from wakeline.workers.agents.states import Transition
from wakeline.workers.models.base import Model
from wakeline.workers.models.registry import model_from
from wakeline.workers.tools.decorator import Tool
from wakeline.workers.versions.bound_agent import Code, Connections

_EFFECTS = ("read", "idempotent", "write")


class MissingCode(Exception):
    """A version needs code that this worker lacks. The message names it."""


class Binder:
    """Binds other versions of one agent."""

    def __init__(self, agent: Agent, own: Definition, code: Code, connections: Connections) -> None:
        self._agent, self._own, self._code, self._connections = agent, own, code, connections
        self._made: dict[tuple[str, str], Model] = {}

    async def bind(self, pinned: Definition) -> tuple[Definition, Code]:
        """Match a published definition with this worker's functions and models. Raises MissingCode."""
        own, is_local = self._own, pinned.backend == "local"
        if not is_local and (pinned.backend, pinned.model) != (own.backend, own.model):
            raise MissingCode(f"the backend {pinned.model or pinned.backend}")
        if pinned.instructions_function not in (None, own.instructions_function):
            raise MissingCode(f"the instructions function `{pinned.instructions_function}`")
        tools, hooks = self._tools(pinned), self._hooks(pinned)
        names = call_config.models_of(pinned) if is_local else {}
        models = {slot: await self._model(slot, name) for slot, name in names.items()}
        code = Code(
            {slot: await self._connections.to(model._connect) for slot, model in models.items()},
            None if is_local else self._code.remote,
            tools,
            hooks,
            self._code.instructions if pinned.instructions_function else None,
            {state.name: self._guarded(state) for state in pinned.states},
            self._output(pinned),
            None if is_local else self._code.workflow,
        )
        return _with_stricter_tools(pinned, tools).replace(hooks=tuple(map(hook_spec, hooks))), code

    def _tools(self, pinned: Definition) -> dict[str, Tool[..., Any]]:
        tools = dict(self._code.tools)
        if readable := [self._skill(spec) for spec in pinned.skills if not spec.routed]:
            tools["read_skill"] = read_skill_tool(readable)
        wanted = [name for name, spec in pinned.all_tools.items() if spec.kind == "function"]
        for name in wanted:
            if name not in tools or tools[name]._spec.kind != "function":
                raise MissingCode(f"the tool `{name}`")
        return {name: tools[name] for name in wanted}

    def _skill(self, spec: SkillSpec) -> Skill:
        """A skill's other files are not in the definition, so they are those of this worker's folder."""
        for skill in self._agent._skills:
            if skill.name == spec.name:
                return dataclasses.replace(skill, instructions=spec.instructions)
        return Skill(spec.name, description=spec.description, instructions=spec.instructions)

    def _hooks(self, pinned: Definition) -> list[Hook]:
        left, found = list(self._code.hooks), []
        for spec in pinned.hooks:
            place = next((at for at, each in enumerate(left) if hook_spec(each).name == spec.name), None)
            if place is None:
                raise MissingCode(f"the hook `{spec.name}`")
            found.append(left.pop(place))
        return found

    def _guarded(self, state: StateSpec) -> list[Transition]:
        return [self._guard(state.name, spec) for spec in state.transitions if spec.guard]

    def _guard(self, state: str, spec: TransitionSpec) -> Transition:
        transitions = self._code.transitions
        same = [each for each in transitions.get(state, ()) if each._spec == spec]
        # A lambda has no unique name, so it only matches in the same transition of the same state.
        named = [each for ways in transitions.values() for each in ways if each._spec.guard == spec.guard]
        for each in same + (named if "<" not in (spec.guard or "") else []):
            return dataclasses.replace(each, to=spec.to, check=spec.check)
        raise MissingCode(f"the guard `{spec.guard}` of state `{state}`")

    def _output(self, pinned: Definition) -> OutputType | None:
        schema, own = pinned.output_schema, self._code.output
        if schema is None:
            return None
        return own if own and own.has_schema(schema) else SchemaOutput(schema)

    async def _model(self, slot: str, name: str) -> Model:
        """A definition has only a model's name, so the settings come from a model of the same vendor."""
        models = self._agent._models
        near = [*([models[slot]] if slot in models else []), *models.values()]
        try:
            model = next((each for each in near if each.name == name), None) or self._made.get((slot, name))
            if model is None:
                model = self._made[slot, name] = _like(near, name)
            await self._connections.to(model._connect)
        except SetupError as error:
            raise MissingCode(f"the model {name} ({error})") from None
        return model


def _like(near: Sequence[Model], name: str) -> Model:
    for model in near:
        if model.name.partition(":")[0] == name.partition(":")[0]:
            return model._renamed(name)
    if any(model._asks_for_credentials for model in near):
        raise SetupError("the agent's credentials come from a function, and none is for that provider")
    return model_from(name)


def _with_stricter_tools(pinned: Definition, tools: Mapping[str, Tool[..., Any]]) -> Definition:
    """Apply the stricter of each tool's pinned and current `effect` and `approval`: the current code runs."""

    def safer(specs: tuple[ToolSpec, ...]) -> tuple[ToolSpec, ...]:
        return tuple(
            spec.replace(
                effect=max(spec.effect, now.effect, key=_EFFECTS.index),
                approval=spec.approval or now.approval,
            )
            for spec in specs
            for now in [tools[spec.name]._spec if spec.name in tools else spec]
        )

    return pinned.replace(
        tools=safer(pinned.tools),
        skills=tuple(each.replace(tools=safer(each.tools)) for each in pinned.skills),
        states=tuple(each.replace(tools=safer(each.tools)) for each in pinned.states),
    )
