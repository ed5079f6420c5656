"""What is stored of a schedule. A record with unknown fields is not read, or a rewrite would drop them."""

from typing import Literal, TypeAlias

from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.types.messages import Value

Overlap: TypeAlias = Literal["skip", "queue"]


class ScheduleSpec(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the user declared. `prompt` lacks its run's id and its deadline."""

    name: str
    cron: str
    timezone: str
    prompt: Prompt
    overlap: Overlap
    catch_up_ms: int
    session: str | None = None
    deadline_ms: int | None = None
    reply_to: str | None = None


class Tick(Value, frozen=True):
    at_ms: int
    session: str
    run: str


class ScheduleState(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    spec: ScheduleSpec
    owner: str
    """The agent whose workers fire an app's schedule. It is empty for one that was added at run time."""
    next_ms: int
    """The first tick that is not decided yet."""
    is_paused: bool = False
    pending: Tick | None = None
    """A tick that is to fire, and whose prompt may not be stored yet."""
    last: Tick | None = None
    fired: int = 0
    missed: int = 0
    skipped: int = 0
    refused: int = 0
    refusal: str | None = None
    """Why a tick was refused, until a later one fires."""
