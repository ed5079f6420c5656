"""What routing has settled so far for the prompt that is being answered. A resumed run goes on from it."""

from wakeline.kernel.types.definition import Variant
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Value

MAX_STATE_CHANGES = 3


class Turn(Value, frozen=True):
    """A change of the agent's state resets all of it but the last group of fields."""

    asked: frozenset[str] = frozenset()
    """The routing checks that are done: `guards`, and the purpose of each router that has answered."""
    asked_after: frozenset[str] = frozenset()
    """The same, for the checks that follow the reply."""
    has_speculated: bool = False
    failure: Failure | None = None
    """The failure of a draft or of notes. The run fails with it if no router picks an option."""
    skill: str | None = None
    strategy: str | None = None
    notes: str | None = None
    plan: tuple[str, ...] = ()
    step: int = 0
    """The step of the plan that is being carried out, from 1. One past the last is the answer."""
    is_in_plan: bool = False
    """A reply now would report on a step, and not be the answer."""
    settled_ms: int = 0
    """When a routing branch was last committed, or discarded as a miss."""

    agent: str = ""
    state_changes: int = 0
    has_shadow: bool = False
    variant: Variant | None = None

    def with_asked(self, question: str, *, is_after: bool) -> "Turn":
        if is_after:
            return self.replace(asked_after=self.asked_after | {question})
        return self.replace(asked=self.asked | {question})

    def after_state_change(self) -> "Turn":
        return Turn(
            agent=self.agent,
            state_changes=self.state_changes + 1,
            has_shadow=self.has_shadow,
            variant=self.variant,
        )
