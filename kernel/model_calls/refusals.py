"""Repairs a request that a provider has refused. Without that, it would refuse every later one too.

A suspect is a setting or a part of the history that may be the cause. Each is left out, one at a time and
starting with those that the error names, and the request is sent again. A repair that changes the error
message stays in while the next is tried, since there may be two causes. Nothing lasts unless a request is
accepted, so a bad deploy damages no session.

Providers word their refusals in many ways, and change them, so an adapter only orders the suspects. The
repair on trial belongs to the run, and the history changes only in the commit of the reply.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import product
from operator import or_
from typing import TypeAlias

from wakeline.kernel.history.history import History
from wakeline.kernel.history.repairs import Refusal, Repair, Trial, error_pattern, images_in, without_native
from wakeline.kernel.history.summaries import is_summary
from wakeline.kernel.log.events import ImageWithheld, RepairKept, RepairTried
from wakeline.kernel.model_calls import compaction, retries
from wakeline.kernel.run import budgets
from wakeline.kernel.state.run_state import RunState
from wakeline.kernel.state.state import State, without_failed_reply
from wakeline.kernel.step import BranchStep, Step
from wakeline.kernel.types.branch_kinds import ROUTERS, ROUTING, TEXT_ONLY
from wakeline.kernel.types.files import label
from wakeline.kernel.types.messages import File
from wakeline.kernel.types.request import ModelRequest

MAX_REPAIRS = 20
REQUEST_SETTINGS = ("temperature", "reasoning_effort")
"""The settings that the kernel leaves out. The model's adapter leaves out any other."""

_Change: TypeAlias = tuple[str, Repair]
_NO_REPAIR = Repair()
_MAY_COMPACT = frozenset({"", *(ROUTING - ROUTERS)})
# No context is so small that a shorter history could be too long for it.
_SHORT_HISTORY_TOKENS = 200
_SMALLEST_GUESS = 8
"""A refused summary that the error does not explain is halved until it is this fraction of the history."""


def next_repair(step: Step, refusal: Refusal, message: str) -> RepairTried | None:
    run, trial = step.run, step.run.repair.trial
    tried = trial.tried if trial else ()
    if run.branch.purpose == "shadow" or len(tried) >= MAX_REPAIRS:
        return None
    base = _NO_REPAIR
    if trial:
        has_helped = trial.suspect not in refusal.named and error_pattern(message) not in trial.refusals
        base = trial.repair if has_helped else trial.base
    for changes in _repair_groups(step, refusal):
        # The kept repair may itself have caused the new error, so each group is also tried without it.
        for kept, (suspect, change) in product((base, _NO_REPAIR), changes):
            if (repair := kept | change) != kept and repair not in tried:
                return RepairTried(run=run.id, suspect=suspect, repair=repair, base=kept)
    return None


def is_too_long(step: Step, refusal: Refusal) -> bool:
    """Whether to treat the refusal as one of length. For a large summary request, an unclear error counts."""
    part = step.run.branch.part
    if part and isinstance(step, BranchStep) and "length" in refusal.others:
        return part.tokens * _SMALLEST_GUESS > step.root.state.conversation.history.tokens()
    return "length" in refusal.named and step.rules.definition.compacts


def naming_own_file(step: Step, refusal: Refusal, message: str) -> str:
    """A provider's refusal of a file seldom says so."""
    history = without_failed_reply(step.state).history
    own = _own_files(step, history) if "new_images" in (*refusal.named, *refusal.others) else {}
    labels = [
        label(each)
        for number, (_, each) in enumerate(images_in(history))
        if number in own and type(each) is File
    ]
    if not labels or any(each in message for each in labels):
        return message
    return f"{message.removesuffix('.')}. The model may not take the prompt's {labels[0]}."


def follows_filtered_turn(step: Step) -> bool:
    history = without_failed_reply(step.state).history
    return any(history[at].role == "assistant" and not history[at].blocks for at in _unanswered(history))


def keep(step: Step, trial: Trial) -> None:
    """Make the trial's repair permanent, now that the provider has accepted the request."""
    run, repair, rest = step.run, trial.repair, trial.repair.replace(images=(), summary=0, kept_prompt=None)
    # A backup may accept no images at all, so they stay in the history for the first model.
    if repair.images and not retries.is_backup(run):
        places = [at for at, _ in images_in(step.state.conversation.history)]
        step.log(ImageWithheld(first=places[repair.images[0]], images=repair.images))
    if rest != _NO_REPAIR:
        step.log(RepairKept(repair=rest))
    if repair.summary and not run.branch.purpose:
        compaction.finish(step)


def left_out(state: State, request: ModelRequest) -> frozenset[str]:
    """The settings that this request goes without. One whose value has changed since is sent again."""
    trial = state.run.repair.trial if state.run else None
    refused = state.refused_settings.get(request.model, {}) | (trial.repair.settings if trial else {})
    return frozenset(
        name
        for name, value in refused.items()
        if name not in REQUEST_SETTINGS or getattr(request, name) == value
    )


def without(request: ModelRequest, settings: frozenset[str]) -> ModelRequest:
    return request.replace(**dict.fromkeys(settings.intersection(REQUEST_SETTINGS)))


def _repair_groups(step: Step, refusal: Refusal) -> Iterator[list[_Change]]:
    """Groups of repairs, in order: the suspects before `length`, summaries, the rest, a summary of all."""
    run, history = step.run, without_failed_reply(step.state).history
    suspects = [*refusal.named, *refusal.others]
    at = suspects.index("length") if "length" in suspects else len(suspects)
    first = [budgets.RAISED_CAP, *suspects[:at]] if at < len(suspects) else suspects
    before, after = (
        [(suspect, change) for suspect in each for change in _changes_for(step, history, suspect)]
        for each in (first, suspects[at + 1 :])
    )
    if "new_images" in suspects[at:] and "length" not in refusal.named:
        # A file that no model has read is a likelier cause, and a summary cannot be undone.
        before += [each for each in after if each == ("new_images", _new_images(step, history)[0])]
    summaries = _summaries(step, history, refusal) if at < len(suspects) else []
    of_all = [each for each in summaries if each[1].summary == len(history)]
    yield before + _combined(run, before)
    yield [each for each in summaries if each not in of_all]
    yield after + _combined(run, before + after)
    yield of_all


def _combined(run: RunState, changes: list[_Change]) -> list[_Change]:
    # The request that was just refused may have gone without a setting, which then is no suspect.
    earlier = (each.settings.items() for each in (run.repair.trial.tried if run.repair.trial else ()))
    settings = {name: value for items in earlier for name, value in items if name in REQUEST_SETTINGS}
    return [("all", reduce(or_, (change for _, change in changes), Repair(settings)))] if changes else []


def _changes_for(step: Step, history: History, suspect: str) -> list[Repair]:
    if suspect in REQUEST_SETTINGS:
        value = getattr(step.run.call, suspect)
        return [] if value is None else [Repair({suspect: value})]
    if suspect == budgets.RAISED_CAP and not budgets.has_raised_cap(step.run):
        return []
    if suspect not in _PARTS:
        return [Repair({suspect: None})]
    if step.run.branch.purpose in TEXT_ONLY:
        return []
    return [each for each in _PARTS[suspect](step, history) if each != _NO_REPAIR]


def _summaries(step: Step, history: History, refusal: Refusal) -> list[_Change]:
    run, trial = step.run, step.run.repair.trial
    is_plausible = "length" in refusal.named or history.tokens() > _SHORT_HISTORY_TOKENS
    is_allowed = step.rules.definition.compacts and (trial is None or trial.may_summarise)
    if not (is_plausible and is_allowed and run.branch.purpose in _MAY_COMPACT):
        return []
    cuts = compaction.cuts_after_refusal(step, history)
    own = _own_files(step, history).values()
    return [
        ("length", Repair(summary=stop, kept_prompt=prompt))
        for stop, prompt in cuts
        if all(at >= stop or at == prompt for at in own)
    ]


def _native(step: Step, history: History) -> list[Repair]:
    return [Repair(native=len(history))] if any(without_native(each) != each for each in history) else []


def _old_images(step: Step, history: History) -> list[Repair]:
    """Links expire, and too many images are refused. In both cases the newest are not at fault."""
    images, answered = list(images_in(history)), _unanswered(history).start
    old = [number for number, (at, _) in enumerate(images) if at < answered]
    linked = [number for number in old if images[number][1].url]
    own = _own_files(step, history)
    half = [number for number in range(len(images) // 2) if number not in own]
    return [Repair(images=tuple(numbers)) for numbers in (linked, half, old)]


def _new_images(step: Step, history: History) -> list[Repair]:
    """Files go first, so that one which failed an earlier run does not cost this run its images."""
    images, answered, own = list(images_in(history)), _unanswered(history).start, _own_files(step, history)
    new = tuple(number for number, (at, _) in enumerate(images) if at >= answered and number not in own)
    files = tuple(number for number in new if type(images[number][1]) is File)
    return [Repair(images=files), Repair(images=new)]


def _own_files(step: Step, history: History) -> dict[int, int]:
    """The files of this run's prompts that no model has read: by number, the index of each one's message.

    No repair leaves one out. The run fails instead, so that its sender knows.
    """
    run = step.root.run if isinstance(step, BranchStep) else step.run
    prompts = [at for at in _unanswered(history) if history[at].role == "user"]
    own = prompts if run.replies.count else prompts[-1 - len(run.joined) :]
    return {
        number: at for number, (at, each) in enumerate(images_in(history)) if type(each) is File and at in own
    }


def _failed_turns(step: Step, history: History) -> list[Repair]:
    """Leave out what earlier runs added and got no answer to. This run's prompt and results always stay."""
    if step.run.replies.count or step.run.joined or history.last is None or history.last.role != "user":
        return []
    return [Repair(messages=tuple(_unanswered(history)[:-1]))]


def _unanswered(history: History) -> range:
    """The indexes of the messages since the last whole reply."""
    for at in reversed(range(len(history))):
        message = history[at]
        if is_summary(message) or (message.role == "assistant" and not message.incomplete):
            return range(at + 1, len(history))
    return range(len(history))


_PARTS: dict[str, Callable[[Step, History], list[Repair]]] = {
    "native": _native,
    "old_images": _old_images,
    "new_images": _new_images,
    "failed_turns": _failed_turns,
    "short_cap": lambda step, history: [],
}
HISTORY_SUSPECTS = frozenset({"length", *_PARTS})
