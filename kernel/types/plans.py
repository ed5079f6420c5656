"""The options that a run is requested with, and the plan that they are resolved to."""

from typing import Literal, TypeAlias

from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import Value

Target: TypeAlias = Literal["root", "delegate", "handoff"]


class Overrides(Value, frozen=True, forbid_unknown_fields=True):
    """The settings that one run uses instead of its agent's own."""

    model: str | None = None
    """The agent's own model, or one of its `allowed_models`."""
    temperature: float | None = None
    """The sampling temperature."""
    max_output_tokens: int | None = None
    """The most tokens in one reply."""
    reasoning_effort: str | None = None
    """`"none"`, `"low"`, `"medium"`, `"high"`, or a word of the provider's own."""


class Rewind(Value, frozen=True):
    """The `session` above a child was rewound, and has records of these `tools`."""

    session: str
    tools: tuple[str, ...]


class Parent(Value, frozen=True):
    """The call that a child run answers. A `read_only` child serves a branch that is not committed.

    `budget` is the child's share of its parent's. `root` is the session and the run at the top, unless
    that is the parent. `is_step`: the parent is a workflow, which wants the child's value.
    """

    session: str
    run: str
    call: str
    depth: int
    replayable: bool = True
    ephemeral: bool = False
    read_only: bool = False
    budget: Budget | None = None
    root: tuple[str, str] | None = None
    is_step: bool = False
    rewind: Rewind | None = None


class RunOptions(Value, frozen=True):
    """The options sent with a prompt. `decided` lists the calls whose decisions were sent with it."""

    version: str | None = None
    resolver: str | None = None
    overrides: Overrides | None = None
    client_tools: tuple[ToolSpec, ...] = ()
    decided: tuple[str, ...] = ()
    budget: Budget | None = None


NO_OPTIONS = RunOptions()


def names_custom_resolver(options: RunOptions) -> bool:
    return options.resolver not in (None, "default")


class RunPlan(Value, frozen=True, kw_only=True):
    """What a run executes with. If `replayable`, its `version` is published and any worker can finish it."""

    target: Target
    agent: str
    version: str
    replayable: bool
    backend: str
    model: str
    tools: tuple[str, ...] = ()
    overrides: Overrides | None = None
    budget: Budget | None = None
