"""An agent: a model with its instructions, tools and hooks."""

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from itertools import chain
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, Unpack, overload

from typing_extensions import TypeVar

from wakeline.kernel.admission.checks import check_agent, check_name
from wakeline.kernel.requests import call_config
from wakeline.kernel.types import times
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.definition import ARCHIVE_AFTER_MS, EFFORT, EFFORTS, Definition, Strategy, ToolSpec
from wakeline.kernel.types.errors import Refused, SetupError
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.profiles import BackendProfile
from wakeline.workers.agents.backend_settings import with_backend
from wakeline.workers.agents.compaction import WHEN_TOO_LONG, Compaction, summariser_of, with_compaction
from wakeline.workers.agents.hooks.base import Hook
from wakeline.workers.agents.hooks.chain import hook_spec
from wakeline.workers.agents.output import OutputType
from wakeline.workers.agents.skills import SkillSource, load_skills, read_skill_tool
from wakeline.workers.agents.speculation import Speculation, check_routing, shadow_from
from wakeline.workers.agents.states import State
from wakeline.workers.agents.teams import ANY_TASK, delegate_spec, handoff_spec, member_name
from wakeline.workers.agents.validation import (
    checked_list,
    checked_tools,
    duration_ms,
    first_duplicate,
    takes_args,
)
from wakeline.workers.backends.base import Backend
from wakeline.workers.common.context import ToolContext
from wakeline.workers.models.fallback import members_of
from wakeline.workers.models.registry import ModelLike, model_from
from wakeline.workers.tools.decorator import Tool
from wakeline.workers.tools.sources import ToolSource
from wakeline.workers.tools.wrappers import name_of

T = TypeVar("T")
Output = TypeVar("Output", covariant=True, default=Any)


@dataclass(frozen=True)
class Delegate:
    """An agent that does a task for another, in a child session. Use it in `delegates` to set these options.

    Args:
        agent: An `Agent`, a workflow, or the name of one that other workers serve.
        persistence: With `"ephemeral"`, the child's session is removed once its parent has the result.
        description: What the parent's model is told about it. The default is the agent's own description.
    """

    agent: "Agent | str"
    _: KW_ONLY
    persistence: Literal["persistent", "ephemeral"] = "persistent"
    description: str = ""

    def __post_init__(self) -> None:
        member_name(self.agent)
        if self.persistence not in ("persistent", "ephemeral"):
            raise SetupError(
                f'A delegate\'s `persistence` is {self.persistence!r}. Use "persistent" or "ephemeral".'
            )

    @property
    def _spec(self) -> ToolSpec:
        return delegate_spec(self.agent, self.description, is_ephemeral=self.persistence == "ephemeral")


if TYPE_CHECKING:

    class _Settings(TypedDict, total=False):
        model: ModelLike | None
        instructions: str | Callable[[ToolContext], str | Awaitable[str]]
        description: str
        tools: Iterable[Callable[..., Any] | ToolSource]
        hooks: Iterable[Hook]
        skills: SkillSource | Iterable[SkillSource]
        states: Iterable[State]
        strategy: Strategy
        router: ModelLike | None
        speculation: Speculation | None
        shadow: ModelLike | Mapping[str, Any] | None
        allowed_models: Iterable[ModelLike]
        delegates: "Iterable[Agent | Delegate | str]"
        handoffs: "Iterable[Agent | str]"
        backend: Backend | BackendProfile | None
        budget: Budget | None
        compaction: Compaction | None
        retention: timedelta | float | None
        archive_after: timedelta | float
        max_steps: int
        max_attempts: int | None
        temperature: float | None
        max_output_tokens: int | None
        reasoning_effort: str | None


class Agent(Generic[Output]):
    """An agent's settings. It holds no connection and no state, so any number of workers can serve it.

    Args:
        name: The name that prompts are sent to.
        model: A string such as `"openai:NAME"`, `"anthropic:NAME"` or `"google:NAME"`, or a model object.
        instructions: The system prompt, or a plain or async function of the `ToolContext` that writes it for
            each request. What the function returns is logged.
        description: What the agent is for. An agent that delegates or hands off to it reads this.
        tools: Tools, other libraries' tools, and `MCP` servers. A bare function is a `write` tool.
        hooks: `Hook` objects. Their `before_` methods run in this order, and `after_` methods in reverse.
        skills: `Skill` objects, or folders of `SKILL.md` files. They add the tool `read_skill`.
        states: A session starts in the first `State`, and moves along their transitions.
        strategy: How a turn is worked through. With `"auto"`, the router picks a strategy for each turn.
        router: The model that picks states, routed skills and the strategy. The default is `model`.
        speculation: Runs the routers in parallel with a draft of the answer, instead of before it.
        shadow: A model, or a dict of `model`, `instructions` and `temperature`, that writes one trial reply a
            turn. The reply is only logged.
        allowed_models: The other models that variants, overrides and `before_model` hooks may name.
        delegates: Agents that it may give a task to. Each becomes a tool with that agent's name.
        handoffs: Agents that it may hand the run over to. Each becomes a tool `transfer_to_NAME`.
        backend: A remote agent that answers instead of a `model`, or a profile that restricts this agent.
        output: A type that the answer must fit. It is read as a tool's argument is, except that unknown
            fields are dropped. To a type checker, `output=Ticket` gives an `Agent[Ticket]`, no output gives
            an `Agent[str]`, and a union or a `Literal` gives an `Agent[Any]`.
        budget: The most that one run may spend. An amount that is sent with a prompt replaces this one.
        compaction: When old messages are summarised. By default, when the provider refuses a request as too
            long. With None, such a request fails the run as `provider_permanent`.
        retention: How long after its last event an idle session is deleted: a timedelta, or seconds.
        archive_after: How long a session is idle before it moves to the archive, if there is one.
        max_steps: The most model replies in one run. Past that, the run fails as `max_steps`.
        max_attempts: How many failed attempts in a row end a run. By default it retries for ten minutes.
        temperature: The sampling temperature. The default is the provider's.
        max_output_tokens: The most tokens in one reply. A reply that reaches it fails the run as `truncated`.
        reasoning_effort: `"none"`, `"low"`, `"medium"`, `"high"`, or a word of the provider's own. It is not
            sent for routers and summaries. A model that refuses it is asked again without it.
    """

    if TYPE_CHECKING:

        @overload
        def __init__(self: "Agent[str]", name: str, *, output: None = None, **rest: Unpack[_Settings]): ...
        @overload
        def __init__(self: "Agent[T]", name: str, *, output: type[T], **rest: Unpack[_Settings]): ...
        @overload
        def __init__(self: "Agent[Any]", name: str, *, output: object = None, **rest: Unpack[_Settings]): ...

    def __init__(
        self,
        name: str,
        *,
        model: ModelLike | None = None,
        instructions: str | Callable[[ToolContext], str | Awaitable[str]] = "",
        description: str = "",
        tools: Iterable[Callable[..., Any] | ToolSource] = (),
        hooks: Iterable[Hook] = (),
        skills: SkillSource | Iterable[SkillSource] = (),
        states: Iterable[State] = (),
        strategy: Strategy = "none",
        router: ModelLike | None = None,
        speculation: Speculation | None = None,
        shadow: ModelLike | Mapping[str, Any] | None = None,
        allowed_models: Iterable[ModelLike] = (),
        delegates: "Iterable[Agent | Delegate | str]" = (),
        handoffs: "Iterable[Agent | str]" = (),
        backend: Backend | BackendProfile | None = None,
        output: Any = None,
        budget: Budget | None = None,
        compaction: Compaction | None = WHEN_TOO_LONG,
        retention: timedelta | float | None = None,
        archive_after: timedelta | float = timedelta(milliseconds=ARCHIVE_AFTER_MS),
        max_steps: int = 50,
        max_attempts: int | None = None,
        temperature: float | None = None,
        max_output_tokens: int | None = None,
        reasoning_effort: str | None = None,
    ) -> None:
        try:
            self.name = check_agent(check_name("name", name))
        except Refused as refusal:
            raise SetupError(f"An agent's {refusal}") from None
        self._check_numbers(max_steps, max_attempts, temperature, max_output_tokens)
        self._check_texts(instructions, description, reasoning_effort)
        owner, loaded = f"Agent `{name}`", load_skills(skills)
        if not isinstance(speculation, Speculation | None):
            raise SetupError(f"{owner}: `speculation` takes `Speculation()`, not {speculation!r}.")
        if not isinstance(budget, Budget | None):
            raise SetupError(f"{owner}: `budget` takes `Budget(total_tokens=, usd=)`, not {budget!r}.")
        readable = [skill for skill in loaded if not skill.routed]
        given = checked_list(owner, "tools", tools)
        functions = [each for each in given if not isinstance(each, ToolSource)]
        own_tools = checked_tools(owner, [*functions, *([read_skill_tool(readable)] if readable else [])])
        children = [
            each if isinstance(each, Delegate) else Delegate(each)
            for each in checked_list(owner, "delegates", delegates)
        ]
        handoff_targets = checked_list(owner, "handoffs", handoffs)
        team = (*(each._spec for each in children), *map(handoff_spec, handoff_targets))
        state_list: list[State] = checked_list(owner, "states", states, State)
        allowed = [model_from(each) for each in checked_list(owner, "allowed_models", allowed_models)]
        if duplicate := first_duplicate(each.name for each in allowed):
            raise SetupError(
                f"{owner} has two `allowed_models` named `{duplicate}`. Senders could not tell them apart."
            )
        shadow_variant, shadow_model = shadow_from(owner, shadow)
        by_slot = {
            call_config.OWN_SLOT: None if model is None else model_from(model),
            call_config.ROUTER_SLOT: None if router is None else model_from(router),
            call_config.SHADOW_SLOT: shadow_model,
            call_config.SUMMARY_SLOT: (summariser := summariser_of(owner, compaction)),
            **{call_config.state_slot(each.name): each._model for each in state_list},
            **{call_config.allowed_slot(each.name): each for each in allowed},
        }

        chains = {slot: members_of(each) for slot, each in by_slot.items() if each}
        self._models = {
            call_config.fallback_slot(slot, index): each
            for slot, members in chains.items()
            for index, each in enumerate(members)
        }
        self._backend = backend if isinstance(backend, Backend) else None
        self._tool_sources = [each for each in given if isinstance(each, ToolSource)]
        self._skills = loaded
        self._team = [
            each
            for each in (*(child.agent for child in children), *handoff_targets)
            if isinstance(each, Agent)
        ]
        self._task_note = ANY_TASK
        self._instructions = instructions if callable(instructions) else None
        self._tools = _by_name(
            owner, chain(own_tools, *(each._tools for each in loaded), *(each._tools for each in state_list))
        )
        self._transitions = {each.name: each._transitions for each in state_list}
        self._hooks: list[Hook] = checked_list(owner, "hooks", hooks)
        self._output = None if output is None else OutputType(output)
        self._definition = Definition(
            name=name,
            model=self._models[call_config.OWN_SLOT].name if model is not None else "",
            description=storable_text(description),
            instructions="" if callable(instructions) else storable_text(instructions),
            instructions_function=name_of(instructions) if callable(instructions) else None,
            tools=(*(each._spec for each in own_tools), *team),
            skills=tuple(skill._spec for skill in loaded),
            hooks=tuple(map(hook_spec, self._hooks)),
            output_schema=self._output.schema if self._output else None,
            budget=budget,
            retention_ms=duration_ms(owner, "retention", retention),
            archive_after_ms=_archive_after_ms(owner, archive_after),
            max_steps=max_steps,
            max_attempts=max_attempts,
            temperature=None if temperature is None else float(temperature),
            max_output_tokens=max_output_tokens,
            states=tuple(each._spec for each in state_list),
            strategy=strategy,
            router=None if router is None else self._models[call_config.ROUTER_SLOT].name,
            max_calls=speculation.max_calls if speculation else 1,
            shadow=shadow_variant,
            allowed_models=tuple(each.name for each in allowed),
            reasoning_effort=reasoning_effort,
            fallbacks={
                slot: tuple(each.name for each in rest) for slot, (_, *rest) in chains.items() if rest
            },
        )
        if duplicate := first_duplicate([*self._tools, *(each.name for each in team)]):
            raise SetupError(f"{owner} has two tools, delegates or handoffs named `{duplicate}`. Rename one.")
        self._definition = with_compaction(self._definition, compaction, summariser)
        self._definition = with_backend(owner, self._definition, backend, has_tools=bool(given))
        check_routing(owner, self._definition, speculation)

    def __repr__(self) -> str:
        return f"<Agent {self.name} on {self._definition.model}>"

    def _teammates(self) -> "list[Agent]":
        return self._team

    def _check_numbers(self, steps: Any, attempts: Any, temperature: Any, output_tokens: Any) -> None:
        optional = {"max_attempts": attempts, "max_output_tokens": output_tokens}
        counts = {"max_steps": steps} | {name: value for name, value in optional.items() if value is not None}
        for setting, value in counts.items():
            if type(value) is not int or value < 1:
                raise SetupError(
                    f"Agent `{self.name}`: `{setting}` is {value!r}. Give a whole number from 1."
                )
        if temperature is not None and not (
            type(temperature) in (int, float) and 0 <= temperature < math.inf
        ):
            raise SetupError(f"Agent `{self.name}`: `temperature` is {temperature!r}. Give a number from 0.")

    def _check_texts(self, instructions: Any, description: Any, effort: Any) -> None:
        if effort is not None and not (isinstance(effort, str) and EFFORT.fullmatch(effort)):
            raise SetupError(f"Agent `{self.name}`: `reasoning_effort` is {effort!r}. {EFFORTS}")
        if not isinstance(description, str):
            raise SetupError(f"Agent `{self.name}`: `description` must be a string.")
        if not isinstance(instructions, str) and not takes_args(instructions, 1):
            raise SetupError(
                f"Agent `{self.name}`: `instructions` must be a string, or a function that takes the context."
            )


def _archive_after_ms(owner: str, given: object) -> int:
    if (wait_ms := times.duration_ms(given)) is None or wait_ms < 0:
        raise SetupError(
            f"{owner}: `archive_after` is {given!r}. Give seconds or a timedelta, up to ten years."
        )
    return wait_ms


def _by_name(owner: str, tools: Iterable[Tool[..., Any]]) -> dict[str, Tool[..., Any]]:
    """Index the tools by name. States and skills may share a tool, but two tools may not share a name."""
    found: dict[str, Tool[..., Any]] = {}
    for each in tools:
        first = found.setdefault(each._spec.name, each)
        if (first.function, first._spec) != (each.function, each._spec):
            raise SetupError(f"{owner} has two tools named `{each._spec.name}`. Rename one.")
    return found
