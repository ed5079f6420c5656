"""The settings for speculation and shadows, and the validation of an agent's routing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from wakeline.kernel.admission import checks
from wakeline.kernel.history.router_answers import NONE, spelling
from wakeline.kernel.types.definition import Definition, Strategy, Variant
from wakeline.kernel.types.errors import Refused, SetupError
from wakeline.workers.agents.validation import first_duplicate
from wakeline.workers.models.base import Model
from wakeline.workers.models.registry import model_from


@dataclass(frozen=True)
class Speculation:
    """Runs a turn's routers in parallel with a draft of its answer. The answer stays the same.

    The routers' picks are used in their usual order, whichever arrives first. If none picks anything, the
    draft is the answer. Until then its tokens are held back and its tool calls wait. With the strategy `cot`
    or `plan_and_execute`, the notes or the plan take the draft's place. Discarded calls count in the run's
    usage, which is estimated for those that were stopped midway.

    To see whether it pays, compare the metrics `wakeline_speculation_saved_seconds_total` and
    `wakeline_speculation_wasted_tokens_total`. The first adds up how long each branch had already run when it
    was needed. That overstates the saving on a server that queues concurrent calls.

    Args:
        max_calls: The most model calls that start at once. The rest follow one by one.
    """

    max_calls: int = 4

    def __post_init__(self) -> None:
        if type(self.max_calls) is not int or self.max_calls < 1:
            raise SetupError(f"Speculation's `max_calls` is {self.max_calls!r}. Give a whole number from 1.")


def shadow_from(owner: str, shadow: Any) -> tuple[Variant | None, Model | None]:
    if shadow is None:
        return None, None
    settings = dict(shadow) if isinstance(shadow, Mapping) else {"model": shadow}
    model = None if settings.get("model") is None else model_from(settings["model"])
    try:
        return checks.variant_of(settings | {"model": model and model.name}, "`shadow`"), model
    except Refused as refusal:
        raise SetupError(f"{owner}: {refusal}") from None


def check_routing(owner: str, definition: Definition, speculation: Any) -> None:
    if definition.strategy not in get_args(Strategy):
        modes = ", ".join(get_args(Strategy))
        raise SetupError(f"{owner}: `strategy` is {definition.strategy!r}. Use one of: {modes}.")
    states = [state.name for state in definition.states]
    skills = [skill.name for skill in definition.skills if skill.routed]
    _check_distinct(owner, "state", states)
    _check_distinct(owner, "routed skill", skills)
    routed_checks = set()
    for state in definition.states:
        for transition in state.transitions:
            if transition.to not in states:
                raise SetupError(
                    f"{owner}: state `{state.name}` has a transition to `{transition.to}`, which is not one "
                    f"of its states. They are: {', '.join(states)}."
                )
            routed_checks |= {transition.check} if transition.when else set()
    advice = 'Give it a transition with `when`, a skill with `routed=True`, or `strategy="auto"`'
    routes_first = skills or definition.strategy == "auto" or "before" in routed_checks
    if speculation is not None and not routes_first:
        raise SetupError(f"{owner} has nothing to route before its reply. {advice}, or drop `speculation`.")
    if definition.router and not (routes_first or routed_checks):
        raise SetupError(f"{owner} has nothing for a router to judge. {advice}, or drop `router`.")


def _check_distinct(owner: str, kind: str, names: Iterable[str]) -> None:
    """Names must differ in more than case and punctuation, which are ignored in a router's answer."""
    spellings = [spelling(name) for name in names]
    if duplicate := first_duplicate(spellings):
        raise SetupError(
            f"{owner} has two {kind}s that are both named `{duplicate}`, case and dashes aside. Rename one."
        )
    if NONE in spellings or "" in spellings:
        raise SetupError(
            f"{owner}: a {kind} needs a letter or digit in its name, and cannot be named `none`."
        )
