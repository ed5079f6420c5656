"""Makes room in the model's context: a summary takes the place of the oldest messages.

Compaction starts past the agent's threshold, or as a repair (see `refusals.py` in this folder). Each summary
call is a branch. If its request is too long, the part is halved, and each part builds on the summary so far.
The history changes only at the end, in one event: for a repair, once the provider has accepted the request.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Literal

from wakeline.kernel.history.history import History
from wakeline.kernel.history.summaries import Part, Progress, is_summary
from wakeline.kernel.history.token_estimates import message_tokens, text_tokens
from wakeline.kernel.log.events import ContextCompacted
from wakeline.kernel.model_calls import answers
from wakeline.kernel.run import billing, branch_status, lifecycle
from wakeline.kernel.state.state import Branch, without_failed_reply
from wakeline.kernel.step import Step
from wakeline.kernel.types.messages import Message

NOTHING_LEFT = (
    "Nothing is left to summarise. "
    "Shorten the prompt, the instructions or the tools' results, or use a model with a larger context."
)


def advance(step: Step) -> bool:
    """Do the next piece of compaction. False if there is none, and the model may be called."""
    if step.state.branches and (parts := branch_status.open_among(step, {"summary"})):
        if not parts[0].is_running:
            _commit_part(step, parts[0])
        return True
    run, threshold = step.run, step.rules.definition.compact_at_tokens
    if not (run.repair.trial or threshold) or run.call.is_running or answers.has_answer(step):
        return False
    history = without_failed_reply(step.state).history
    stop = (
        run.repair.trial.repair.summary
        if run.repair.trial
        else _cut_for_threshold(step, history, threshold or 0)
    )
    if not stop:
        return False
    if run.summarised.stop < stop:
        branch_status.schedule(step, "summary", part=_next_part(step, history, stop))
    elif fault := _summary_error(history, run.summarised):
        lifecycle.fail(step, "compaction", fault)
    elif run.repair.trial:
        return False
    else:
        finish(step)
    return True


def cuts_after_refusal(step: Step, history: History) -> list[tuple[int, int | None]]:
    """The cuts to try, from the smallest to the largest, each with the index of the prompt that it keeps."""
    keep = min(step.rules.definition.compact_keep_tokens, history.tokens() // 4)
    stops = {_cut(history, each) for each in (keep, keep // 4)} | {_last_cut(history)}
    least = max(step.run.summarised.stop, 1)
    worthwhile = sorted(stop for stop in stops if stop and stop >= least and _frees_something(history, stop))
    return [(stop, _prompt_for(history, stop)) for stop in worthwhile]


def finish(step: Step) -> None:
    run, history = step.run, without_failed_reply(step.state).history
    if trial := run.repair.trial:
        stop, prompt = trial.repair.summary, trial.repair.kept_prompt
    else:
        stop, prompt = run.summarised.stop, _prompt_for(history, run.summarised.stop)
    # With no branch open, the state after the event is all that a later worker needs.
    for shadow in branch_status.open_among(step, {"shadow"}):
        branch_status.drop(step, shadow, "dropped")
    cause: Literal["provider", "threshold"] = "provider" if trial else "threshold"
    summary = run.summarised.text
    step.log(ContextCompacted(cause=cause, summary=summary, message_count=stop, kept_prompt=prompt))


def _commit_part(step: Step, branch: Branch) -> None:
    """Commit a part's summary. If length is only a suspect, a useless one fails its branch, not the run."""
    trial, part = step.run.repair.trial, branch.run.branch.part
    is_a_guess = part and trial and not step.run.repair.too_long and part.stop == trial.repair.summary
    history = without_failed_reply(step.state).history
    if part and is_a_guess and (fault := _summary_error(history, Progress(part.stop, branch.result))):
        branch_status.fail(step, branch, "compaction", fault)
    else:
        branch_status.commit(step, branch)


def _cut_for_threshold(step: Step, history: History, threshold: int) -> int | None:
    request = step.rules.call_config(step.state).request.replace(messages=history)
    if billing.expected_input(step.state, request) <= threshold:
        return None
    keep = min(step.rules.definition.compact_keep_tokens, history.tokens() // 2)
    return _cut(history, keep, billing.estimated_usage(request, "").input_tokens)


def _cut(history: History, keep: int, request_tokens: int = 0) -> int | None:
    """How many messages to summarise. A call is never parted from its result, which follows it."""
    for stop, least in _cuts(history, keep):
        freed = history.tokens(0, stop)
        # If little is freed, the threshold would trigger compaction again at the next step.
        is_worth_it = freed >= history.tokens() * least and freed * 4 >= request_tokens
        if is_worth_it and _frees_something(history, stop):
            return stop
    return None


def _frees_something(history: History, stop: int) -> bool:
    # A cut between a kept prompt and its summary would leave the history with two summaries.
    if stop < len(history) and is_summary(history[stop]):
        return False
    prompt = _prompt_for(history, stop)
    return any(at != prompt and not is_summary(history[at]) for at in range(stop))


def _cuts(history: History, keep: int) -> Iterator[tuple[int, float]]:
    """The places to cut at, best first, each with the least share of the history that it must free."""
    if history.last is None:
        return
    newest = _newest_round(history)
    first = bisect_left(range(newest), -keep, key=lambda at: -history.tokens(at))
    turns = [at for at in range(newest + 1) if _is_prompt(history[at])]
    if recent := [at for at in turns if at >= first]:
        yield recent[0], 0.25
    if turns:
        yield turns[-1], 0.5
    yield next(at for at in range(first, newest + 1) if history[at].role != "tool"), 0.25


def _last_cut(history: History) -> int:
    """The largest cut. It keeps only a prompt that has had no reply yet."""
    last = history.last
    return len(history) if last is None or last.role == "tool" or is_summary(last) else _newest_round(history)


def _newest_round(history: History) -> int:
    newest = len(history) - 1 - (history[-1].role == "tool")
    while newest and history[newest].role == history[newest - 1].role == "assistant":
        newest -= 1
    return newest


def _prompt_for(history: History, stop: int) -> int | None:
    """The index of the prompt to keep if the cut is inside its turn, unless it is over half the history."""
    if stop < len(history) and history[stop].role == "user":
        return None
    at = next((at for at in reversed(range(stop)) if _is_prompt(history[at])), None)
    return at if at is not None and message_tokens(history[at]) * 2 <= history.tokens() else None


def _is_prompt(message: Message) -> bool:
    return message.role == "user" and not is_summary(message)


def _next_part(step: Step, history: History, stop: int) -> Part:
    done = step.run.summarised
    room = done.part_tokens or history.tokens(0, stop)
    ends = [at for at in range(done.stop + 1, stop + 1) if at == stop or history[at].role != "tool"]
    end = ends[max(bisect_right(ends, room, key=lambda at: history.tokens(done.stop, at)) - 1, 0)]
    return Part(end, min(history.tokens(done.stop, end), room))


def _summary_error(history: History, summarised: Progress) -> str | None:
    stop, summary = summarised.stop, summarised.text
    prompt = _prompt_for(history, stop)
    replaced = history.tokens(0, stop) - (0 if prompt is None else message_tokens(history[prompt]))
    if 0 < text_tokens(summary) < replaced:
        return None
    fault = f"no shorter than the {replaced:,} tokens that it was to replace" if summary else "empty"
    return f"The summary of the conversation is {fault}. Resume, or give `Compaction` another `model`."
