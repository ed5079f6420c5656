"""An agent as data: what workers publish under a content hash. It holds no code and no secrets."""

import hashlib
import re
from typing import Literal, TypeAlias

import msgspec

from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.messages import JsonObject, Value
from wakeline.kernel.types.profiles import LOCAL, BackendProfile

EffectClass: TypeAlias = Literal["read", "idempotent", "write"]
Strategy: TypeAlias = Literal["none", "cot", "react", "plan_and_execute", "auto"]
ToolKind: TypeAlias = Literal["function", "client_tool", "question", "delegate", "handoff"]
Check: TypeAlias = Literal["before", "after"]
HookPoint: TypeAlias = Literal[
    "before_model", "after_model", "before_tool", "after_tool", "on_error", "on_run_start", "on_run_end"
]
KEEP_TOKENS = 20_000
ARCHIVE_AFTER_MS = 24 * 3600 * 1000

# What every provider accepts.
TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
EFFORT = re.compile(r"[a-z][a-z0-9_-]{0,31}")
EFFORTS = 'Give "none", "low", "medium", "high", or a word of the provider\'s own, in lower case.'


class ToolSpec(Value, frozen=True):
    """A tool as the model sees it (the first three fields) and as the kernel schedules it.

    Only a `function` runs code on the worker. `agent` is the target of a delegate or a handoff.
    """

    name: str
    """What the model calls it."""
    description: str
    """What the model is told about it."""
    parameters: JsonObject
    """The JSON Schema of its arguments."""
    effect: EffectClass = "write"
    """Whether a call may be repeated after a crash."""
    sequential: bool = False
    """Whether a call runs alone."""
    timeout_ms: int = 120_000
    """How long one attempt may take."""
    reconciles: bool = False
    """Whether it has a `reconcile` function."""
    approval: bool = False
    """Whether each call waits for a person."""
    kind: ToolKind = "function"
    """Who answers a call."""
    agent: str = ""
    ephemeral: bool = False
    """Whether a delegate's session is removed once it has answered."""
    retries: int = 0
    """How many more attempts a failed call gets."""


def is_harmless(tool: ToolSpec) -> bool:
    """Whether a branch that is not committed may call it."""
    return tool.effect == "read" and not tool.approval and tool.kind in ("function", "delegate")


class SkillSpec(Value, frozen=True):
    name: str
    description: str
    instructions: str
    tools: tuple[ToolSpec, ...] = ()
    routed: bool = False


class TransitionSpec(Value, frozen=True):
    """A transition to the state `to`. It has either `guard`, a function's name, or `when`, for a router."""

    to: str
    guard: str | None = None
    when: str | None = None
    check: Check = "before"


class StateSpec(Value, frozen=True):
    name: str
    instructions: str = ""
    tools: tuple[ToolSpec, ...] = ()
    model: str | None = None
    transitions: tuple[TransitionSpec, ...] = ()


class Variant(Value, frozen=True, forbid_unknown_fields=True):
    """The settings that a variant or a shadow uses instead of the agent's own."""

    model: str | None = None
    instructions: str | None = None
    temperature: float | None = None


class HookSpec(Value, frozen=True):
    name: str
    points: tuple[HookPoint, ...]


class Definition(Value, frozen=True, kw_only=True):
    """`instructions_function` names the function that writes the instructions, if there is one.

    `max_calls` is how many calls speculation may start at once; 1 turns it off. With `max_attempts` None, a
    run waits out an outage. `fallbacks` maps the slot of each `Fallback` to the names of its backup models.
    """

    name: str
    model: str
    description: str = ""
    instructions: str = ""
    instructions_function: str | None = None
    tools: tuple[ToolSpec, ...] = ()
    skills: tuple[SkillSpec, ...] = ()
    hooks: tuple[HookSpec, ...] = ()
    output_schema: JsonObject | None = None
    budget: Budget | None = None
    compacts: bool = True
    compact_at_tokens: int | None = None
    compact_keep_tokens: int = KEEP_TOKENS
    summariser: str | None = None
    max_steps: int = 50
    # Published definitions leave their defaults out, so this one cannot change.
    max_attempts: int | None = 5
    temperature: float | None = None
    max_output_tokens: int | None = None
    states: tuple[StateSpec, ...] = ()
    strategy: Strategy = "none"
    router: str | None = None
    max_calls: int = 1
    shadow: Variant | None = None
    allowed_models: tuple[str, ...] = ()
    backend: str = "local"
    profile: BackendProfile = LOCAL
    retention_ms: int | None = None
    archive_after_ms: int = ARCHIVE_AFTER_MS
    reasoning_effort: str | None = None
    fallbacks: dict[str, tuple[str, ...]] = {}
    source_digest: str = ""
    """Of a workflow's file, so that a deploy that changes it is a new version."""
    format: int = 2
    """A later release raises this for an agent that uses something new, so that no older worker runs it."""

    @property
    def all_tools(self) -> dict[str, ToolSpec]:
        """The agent's tools and those of every skill and state, by name."""
        owners: tuple[Definition | SkillSpec | StateSpec, ...] = (self, *self.skills, *self.states)
        return {tool.name: tool for owner in owners for tool in owner.tools}


def version_of(definition: Definition) -> str:
    # Key order is kept: the order of a schema's properties reaches the model.
    return hashlib.sha256(msgspec.json.encode(definition)).hexdigest()[:12]
