"""An agent's states, and the transitions between them."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from wakeline.kernel.types.definition import Check, StateSpec, TransitionSpec
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import Message
from wakeline.workers.agents.validation import check_label, checked_list, checked_tools, takes_args
from wakeline.workers.common.context import ToolContext
from wakeline.workers.models.registry import ModelLike, model_from
from wakeline.workers.tools.wrappers import name_of


@dataclass(frozen=True)
class Transition:
    """A move to another `State`. It has either a `guard` or a `when`.

    Before a reply, guards are checked first. Then the router is asked about transitions, routed skills and
    the strategy, in that order. A move starts the questions again, up to three times a turn, and a picked
    skill skips the question of the strategy.

    The router sees the last 8 messages, each cut to 2,000 characters, and uses the agent's `temperature` and
    `max_output_tokens`. To cap only the router, leave the latter unset and put a cap in its model's
    `extra_body`. An unclear answer or a failed call picks nothing. A router with its own model gets five
    attempts.

    Args:
        to: The name of the state to move to.
        guard: A plain or async function of `ctx`, or of `ctx` and the messages. If it returns true, the
            session moves. If it raises, the run fails as `hook`.
        when: A condition for the router to judge, such as "the user asks about an invoice".
        check: Whether to check `"before"` or `"after"` the reply. After a reply, a move makes the new state
            answer again, and the first reply stays only in the transcript. To move for the next turn only,
            use `"before"`, which sees the last turn's reply too.
    """

    to: str
    _: KW_ONLY
    guard: Callable[..., object] | None = None
    when: str | None = None
    check: Check = "before"

    def __post_init__(self) -> None:
        check_label("state", self.to)
        subject = f"The transition to `{self.to}`"
        if (self.guard is None) == (self.when is None):
            raise SetupError(f"{subject} needs either `guard` or `when`, and not both.")
        if self.when is not None and not (isinstance(self.when, str) and self.when.strip()):
            raise SetupError(f"{subject} needs some text as its `when`. For a function, use `guard`.")
        if self.guard is not None and not (takes_args(self.guard, 1) or takes_args(self.guard, 2)):
            raise SetupError(f"{subject} needs a function `guard(ctx)` or `guard(ctx, messages)`.")
        if self.check not in ("before", "after"):
            raise SetupError(f'{subject} has `check` {self.check!r}. Use "before" or "after".')

    def _ask(self, ctx: ToolContext, messages: Sequence[Message]) -> object | Awaitable[object]:
        assert self.guard is not None
        return self.guard(ctx, list(messages)) if takes_args(self.guard, 2) else self.guard(ctx)

    @property
    def _spec(self) -> TransitionSpec:
        when = self.when and storable_text(" ".join(self.when.split()))
        return TransitionSpec(self.to, name_of(self.guard) if self.guard else None, when, self.check)


class State:
    """A stage of a conversation. A session starts in its agent's first state, and keeps it across prompts.

    Args:
        name: What transitions and the router call it.
        instructions: Appended to the agent's instructions.
        tools: Offered in this state only, beside the agent's own tools, delegates and handoffs.
        model: Replaces the agent's model in this state.
        transitions: The moves to other states. Their guards are checked in this order.
    """

    def __init__(
        self,
        name: str,
        *,
        instructions: str = "",
        tools: Iterable[Callable[..., Any]] = (),
        model: ModelLike | None = None,
        transitions: Iterable[Transition] = (),
    ) -> None:
        self.name = check_label("state", name)
        owner = f"State `{name}`"
        if not isinstance(instructions, str):
            raise SetupError(f"{owner}: `instructions` must be a string.")
        self._tools = checked_tools(owner, tools)
        self._model = None if model is None else model_from(model)
        self._transitions: list[Transition] = checked_list(owner, "transitions", transitions, Transition)
        if any(each.to == name for each in self._transitions):
            raise SetupError(f"{owner} has a transition to itself. A session stays where it is without one.")
        self._spec = StateSpec(
            name,
            storable_text(instructions),
            tuple(each._spec for each in self._tools),
            self._model.name if self._model else None,
            tuple(each._spec for each in self._transitions),
        )

    def __repr__(self) -> str:
        return f"<State {self.name}>"
