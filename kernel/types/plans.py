"""What a run is asked to be, and the plan that this is resolved to."""

from typing import Literal, TypeAlias

from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.messages import Value

Target: TypeAlias = Literal["root", "delegate", "handoff"]


class Overrides(Value, frozen=True, forbid_unknown_fields=True):
    """What one run has in the place of its agent's own settings."""

    model: str | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    reasoning_effort: str | None = None


class Parent(Value, frozen=True):
    """The call that a child run answers. A `read_only` child serves a branch that is not committed.

    `budget` is the child's share of its parent's.
    """

    session: str
    run: str
    call: str
    depth: int
    replayable: bool = True
    ephemeral: bool = False
    read_only: bool = False
    budget: Budget | None = None


class RunOptions(Value, frozen=True):
    """What a sender asked for beyond an agent. `decided` are the calls that came with a decision."""

    version: str | None = None
    resolver: str | None = None
    overrides: Overrides | None = None
    client_tools: tuple[ToolSpec, ...] = ()
    decided: tuple[str, ...] = ()
    budget: Budget | None = None


class RunPlan(Value, frozen=True, kw_only=True):
    """A `replayable` plan's `version` is published, and any worker can finish the run on it."""

    target: Target
    agent: str
    version: str
    replayable: bool
    backend: str
    model: str
    tools: tuple[str, ...] = ()
    overrides: Overrides | None = None
    budget: Budget | None = None
