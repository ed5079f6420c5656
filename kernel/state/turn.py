"""What routing has settled so far for the prompt that is being answered. A resumed run goes on from it."""

from wakeline.kernel.types.definition import Variant
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Value

MAX_MOVES = 3


class Turn(Value, frozen=True):
    """A move to another state starts it afresh, but for the last group of fields."""

    asked: frozenset[str] = frozenset()
    """The questions that have a verdict: `guards`, and the purposes of routers."""
    asked_after: frozenset[str] = frozenset()
    """The same, about the finished reply."""
    has_speculated: bool = False
    failure: Failure | None = None
    """That of a draft or of notes, which is the run's if no router hits."""
    skill: str | None = None
    strategy: str | None = None
    notes: str | None = None
    plan: tuple[str, ...] = ()
    step: int = 0
    """The step of the plan that is being carried out, from 1. One past the last is the answer."""
    settled_ms: int = 0
    """When the last verdict was reached."""

    agent: str = ""
    moves: int = 0
    has_shadow: bool = False
    variant: Variant | None = None

    def with_verdict(self, question: str, *, is_after: bool) -> "Turn":
        if is_after:
            return self.replace(asked_after=self.asked_after | {question})
        return self.replace(asked=self.asked | {question})

    def after_move(self) -> "Turn":
        return Turn(agent=self.agent, moves=self.moves + 1, has_shadow=self.has_shadow, variant=self.variant)
