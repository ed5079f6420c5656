"""Makes room in the model's context: a summary takes the place of the oldest messages.

It starts past the agent's threshold, or as the repair of a refused request (`refusals.py`). Each call for the
summary is a branch. One that is too long itself is halved, and each part carries on the summary before it.
The history changes only at the end, in one event: for a repair, once the provider has accepted the request.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from wakeline.kernel.history.history import History
from wakeline.kernel.history.summaries import Part, Progress, is_summary
from wakeline.kernel.history.token_estimates import message_tokens, text_tokens
from wakeline.kernel.log.events import ContextCompacted
from wakeline.kernel.model_calls import answers
from wakeline.kernel.run import billing, branch_status, lifecycle
from wakeline.kernel.state.state import Branch, without_failed_reply
from wakeline.kernel.step import Step

NOTHING_LEFT = (
    "Nothing is left to summarise. "
    "Shorten the prompt, the instructions or the tools' results, or use a model with a larger context."
)


def advance(step: Step) -> bool:
    """Make compaction's next move. False if the model may be asked as things stand."""
    if step.state.branches and (parts := branch_status.open_among(step, {"summary"})):
        if not parts[0].is_running:
            _take_part(step, parts[0])
        return True
    run, threshold = step.run, step.rules.definition.compact_at_tokens
    if not (run.trial or threshold) or run.reasoning or answers.is_given(step):
        return False
    history = without_failed_reply(step.state).history
    stop = run.trial.repair.summary if run.trial else _cut_past(step, history, threshold or 0)
    if not stop:
        return False
    if run.summarised.stop < stop:
        branch_status.schedule(step, "summary", part=_next_part(step, history, stop))
    elif fault := _fault_of_summary(history, run.summarised):
        lifecycle.fail(step, "compaction", fault)
    elif run.trial:
        return False
    else:
        finish(step)
    return True


def cuts_after_refusal(step: Step, history: History) -> list[tuple[int, int | None]]:
    """Ever deeper cuts, each with the prompt that it keeps."""
    keep = min(step.rules.definition.compact_keep_tokens, history.tokens() // 4)
    stops = {_cut(history, each) for each in (keep, keep // 4)} | {_last_cut(history)}
    least = max(step.run.summarised.stop, 1)
    worthwhile = sorted(stop for stop in stops if stop and stop >= least and _frees_something(history, stop))
    return [(stop, _prompt_for(history, stop)) for stop in worthwhile]


def finish(step: Step) -> None:
    run, history = step.run, without_failed_reply(step.state).history
    stop = run.trial.repair.summary if run.trial else run.summarised.stop
    # With no branch open, the state after the event is all that a later worker needs.
    for shadow in branch_status.open_among(step, {"shadow"}):
        branch_status.drop(step, shadow, "dropped")
    step.has_compacted = True
    step.log(
        ContextCompacted(
            run=run.id,
            cause="provider" if run.trial else "threshold",
            summary=run.summarised.text,
            message_count=stop,
            kept_prompt=run.trial.repair.kept_prompt if run.trial else _prompt_for(history, stop),
        )
    )


def _take_part(step: Step, branch: Branch) -> None:
    """Where too long a history is only a guess, a useless summary fails its branch and not the run."""
    run, part = step.run, branch.run.part
    is_a_guess = part and run.trial and not run.too_long and part.stop == run.trial.repair.summary
    history = without_failed_reply(step.state).history
    if part and is_a_guess and (fault := _fault_of_summary(history, Progress(part.stop, branch.result))):
        branch_status.fail(step, branch, "compaction", fault)
    else:
        branch_status.commit(step, branch)


def _cut_past(step: Step, history: History, threshold: int) -> int | None:
    request = step.rules.call_config(step.state).request.replace(messages=history)
    if billing.expected_input(step.state, request) <= threshold:
        return None
    keep = min(step.rules.definition.compact_keep_tokens, history.tokens() // 2)
    return _cut(history, keep, billing.estimated_usage(request, "").input_tokens)


def _cut(history: History, keep: int, request_tokens: int = 0) -> int | None:
    """How many messages to summarise. A call is never parted from its result, which follows it."""
    for stop, least in _cuts(history, keep):
        freed = history.tokens(0, stop)
        # Past a threshold, a small gain would have it start again at the next step.
        is_worth_it = freed >= history.tokens() * least and freed * 4 >= request_tokens
        if is_worth_it and _frees_something(history, stop):
            return stop
    return None


def _frees_something(history: History, stop: int) -> bool:
    # Cut between a kept prompt and its summary, the history would have two summaries.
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
    turns = [at for at in range(newest + 1) if history[at].role == "user" and not is_summary(history[at])]
    if recent := [at for at in turns if at >= first]:
        yield recent[0], 0.25
    if turns:
        yield turns[-1], 0.5
    yield next(at for at in range(first, newest + 1) if history[at].role != "tool"), 0.25


def _last_cut(history: History) -> int:
    """It spares only a prompt that has had no reply yet."""
    last = history.last
    return len(history) if last is None or last.role == "tool" or is_summary(last) else _newest_round(history)


def _newest_round(history: History) -> int:
    newest = len(history) - 1 - (history[-1].role == "tool")
    while newest and history[newest].role == history[newest - 1].role == "assistant":
        newest -= 1
    return newest


def _prompt_for(history: History, stop: int) -> int | None:
    """Where the cut is inside a turn: the message that began it, which stays unless it is the bulk."""
    if stop < len(history) and history[stop].role == "user":
        return None
    prompts = (
        at for at in reversed(range(stop)) if history[at].role == "user" and not is_summary(history[at])
    )
    at = next(prompts, None)
    return at if at is not None and message_tokens(history[at]) * 2 <= history.tokens() else None


def _next_part(step: Step, history: History, stop: int) -> Part:
    done = step.run.summarised
    room = done.part_tokens or history.tokens(0, stop)
    ends = [at for at in range(done.stop + 1, stop + 1) if at == stop or history[at].role != "tool"]
    end = ends[max(bisect_right(ends, room, key=lambda at: history.tokens(done.stop, at)) - 1, 0)]
    return Part(end, min(history.tokens(done.stop, end), room))


def _fault_of_summary(history: History, summarised: Progress) -> str | None:
    stop, summary = summarised.stop, summarised.text
    prompt = _prompt_for(history, stop)
    replaced = history.tokens(0, stop) - (0 if prompt is None else message_tokens(history[prompt]))
    if 0 < text_tokens(summary) < replaced:
        return None
    fault = f"no shorter than the {replaced:,} tokens that it was to replace" if summary else "empty"
    return f"The summary of the conversation is {fault}. Resume, or give `Compaction` another `model`."
