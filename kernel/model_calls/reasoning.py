"""Model calls: the request, the reply, and what follows a failure."""

from datetime import datetime

from wakeline.kernel.admission.checks import too_many_calls
from wakeline.kernel.effects import CallModel, Compose, QueueRank
from wakeline.kernel.history.edits import Edited, difference
from wakeline.kernel.history.repairs import Refusal
from wakeline.kernel.inputs import Composed, ModelFailed, ModelReplied
from wakeline.kernel.log.events import AssistantMessage, ReasoningFailed, ReasoningStarted, UserMessage
from wakeline.kernel.log.supplied_history import call_id, paired
from wakeline.kernel.model_calls import answers, compaction, rate_limit_waits, refusals, retries, shadows
from wakeline.kernel.requests import branch_prompts
from wakeline.kernel.requests.call_config import OWN_SLOT, allowed_slot
from wakeline.kernel.rules import Rules
from wakeline.kernel.run import branch_status, budgets, lifecycle, remote_tasks, steering
from wakeline.kernel.run.billing import billed
from wakeline.kernel.state.state import awaits_summary, history_to_send
from wakeline.kernel.state.waits import RATE_LIMIT
from wakeline.kernel.step import BranchStep, Step
from wakeline.kernel.types.branch_kinds import NOTES, ROUTERS
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Block, Reply, StopReason, Text, Thinking, ToolResult, ToolUse
from wakeline.kernel.types.request import ModelRequest
from wakeline.kernel.types.times import time_of

MAX_PAUSES = 10
MAX_CORRECTIONS = 3
_NO_ANSWER = ROUTERS | NOTES | {"shadow", "summary"}
_EMPTY = "The model's reply was empty. Resume the run, or use another model."
_FILTERED_AGAIN = "The provider's filter stopped the reply, as it did an earlier one."


def advance(step: Step) -> None:
    """Call the model, unless the run is over or has to wait. No tool call or effect may be open."""
    rules, answer = step.rules, step.state.answer
    if answer and answers.has_answer(step):
        return lifecycle.succeed(step, answer.text, answer.output)
    if step.run.call.is_running:
        step.log(lifecycle.lost_call_event(step))
    run = step.run
    if run.replies.pauses > MAX_PAUSES:
        message = f"The provider paused this turn more than {MAX_PAUSES} times in a row."
        return lifecycle.fail(step, "limit", message)
    if (count := run.replies.count) >= rules.definition.max_steps:
        message = f"The model replied {count} times without finishing. Resume, or raise `max_steps`."
        return lifecycle.fail(step, "max_steps", message)
    if run.waits.open and (retries.must_wait(step) or rate_limit_waits.must_wait(step)):
        return None
    steering.steer(step)
    history = history_to_send(step.state)
    if not history:
        return lifecycle.fail(step, "invalid_prompt", "There is no message to answer. Send a prompt.")
    if rules.definition.shadow and not run.branch.purpose:
        shadows.start(step)
    config = rules.call_config(step.state)
    slot = retries.choose(step, config.slot) if rules.fallback_chains else config.slot
    request = config.request.replace(messages=history, model=rules.models[slot])
    if run.plan.budget and not _may_spend(step, slot, request):
        return None
    if rules.edits_requests or config.framing is not None:
        return step.ask(Compose(run.key, *step.origin, request, config.framing))
    return _call(step, slot, request, Edited())


def _may_spend(step: Step, slot: str, request: ModelRequest) -> bool:
    if budgets.has_room(step, branch_prompts.final_request(step.rules.definition, step.state, request), slot):
        return True
    if isinstance(step, BranchStep) and step.run.branch.purpose == "shadow":
        branch_status.drop(step.root, step.branch, "budget")
        return False
    return not budgets.may_get_refund(step)


def on_composed(step: Step, composed: Composed) -> None:
    if not step.settle(composed.key) or step.is_draining or step.is_overdue:
        return
    step.log_acts(composed.acts)
    if step.run.failure:
        return
    config = step.rules.call_config(step.state)
    own, request = config.request, composed.request
    history = history_to_send(step.state)
    unchanged = history == request.messages
    edited = Edited(
        None if request.instructions == own.instructions else request.instructions,
        None if request.tools == own.tools else tuple(_by_name(step.rules, tool) for tool in request.tools),
        None if unchanged else tuple(paired(request.messages)),
    )
    slot = config.slot
    if composed.switched:
        slot = OWN_SLOT if request.model == step.rules.definition.model else allowed_slot(request.model)
    slot = retries.choose(step, slot)
    messages = history if edited.messages is None else edited.messages
    _call(step, slot, request.replace(messages=messages, model=step.rules.models[slot]), edited)


def _by_name(rules: Rules, tool: ToolSpec) -> ToolSpec | str:
    return tool.name if rules.tools.get(tool.name) == tool else tool


def _call(step: Step, slot: str, request: ModelRequest, edited: Edited) -> None:
    state, run = step.state, step.run
    changes = None
    if edited != state.edited or edited.messages is not None:
        changes = difference(state.edited, edited, history_to_send(state))
    if run.branch.purpose:
        request = branch_prompts.final_request(step.rules.definition, state, request)
    left_out: frozenset[str] = frozenset()
    if run.repair.trial or state.refused_settings:
        left_out = refusals.left_out(state, request)
        request = refusals.without(request, left_out)
    reservation = None
    if run.plan.budget:
        reserved = budgets.reserve(step, request, slot, may_raise_cap=budgets.RAISED_CAP not in left_out)
        if isinstance(reserved, Failure):
            return lifecycle.fail(step, reserved.kind, reserved.message)
        reservation, request = reserved, request.replace(max_output_tokens=reserved.cap)
    step.log(
        ReasoningStarted(
            model=request.model,
            version=step.rules.version,
            attempt=run.retries.attempts + 1,
            message_count=len(request.messages),
            temperature=request.temperature,
            max_output_tokens=request.max_output_tokens,
            changes=changes,
            reserved=reservation.usage if reservation else None,
            capped=bool(reservation and reservation.is_short),
            reasoning_effort=request.reasoning_effort,
            slot=slot,
        )
    )
    remote = None if run.plan.backend == "local" else remote_tasks.call_of(state, run)
    is_answer = run.branch.purpose not in _NO_ANSWER and not state.turn.is_in_plan
    is_under_way = bool(run.replies.count or run.retries.attempts)
    rank = QueueRank(run.sender.tenant, run.sender.priority, is_under_way, RATE_LIMIT in run.waits.open)
    return step.ask(CallModel(run.key, *step.origin, request, slot, is_answer, remote, rank, left_out))


def on_replied(step: Step, replied: ModelReplied) -> None:
    if not step.settle(replied.key):
        return None
    reply, duration_ms = replied.reply, replied.duration_ms
    usage = billed(step.state, step.rules, reply.usage, reply.blocks)
    step.log_acts(replied.acts)

    def log_failure(kind: str, message: str, retry_at: datetime | None = None) -> None:
        step.log(
            ReasoningFailed(
                at=time_of(step.now_ms),
                kind=kind,
                message=message,
                duration_ms=duration_ms,
                usage=usage,
                retry_at=retry_at,
            )
        )

    if failure := step.run.failure:
        # The hook that raised may be the one that redacts, so the reply is not stored.
        return log_failure(failure.kind, failure.message)
    if excess := too_many_calls("The reply", reply.blocks, step.rules.limits):
        log_failure("limit", excess)
        return lifecycle.fail(step, "limit", excess)
    blocks, stop_reason = _as_logged(reply, replied.nonce)
    if stop_reason == "stop" and _is_empty(step, replied, blocks):
        retry, last = retries.after_empty_reply(step), step.state.conversation.history.last
        # After a tool's result, an empty reply is accepted in the end: some models have nothing to add.
        if retry.at or not (last and last.role == "tool"):
            log_failure("empty_reply", _EMPTY, retry.at)
            return None if retry.at else lifecycle.fail(step, "empty_reply", _EMPTY)
    if step.run.repair.trial and stop_reason != "content_filter":
        refusals.keep(step, step.run.repair.trial)
    elif (
        stop_reason == "content_filter"
        and refusals.follows_filtered_turn(step)
        and (repair := refusals.next_repair(step, Refusal(("failed_turns",)), _FILTERED_AGAIN))
    ):
        log_failure("content_filter", _FILTERED_AGAIN)
        return step.log(repair)
    step.log(
        AssistantMessage(
            blocks=blocks,
            stop_reason=stop_reason,
            provider=reply.provider,
            model=reply.model,
            response_id=reply.response_id,
            usage=usage,
            duration_ms=duration_ms,
            output=replied.output if stop_reason == "stop" else None,
            withheld=stop_reason == "content_filter",
        )
    )
    if stop_reason == "stop" and replied.output_fault is not None:
        _correct(step, replied.output_fault)
    elif not step.run.branch.purpose:
        # End the run now, so that a cancel or a deadline in the same step cannot override the reply.
        if failure := step.run.failure:
            lifecycle.fail(step, failure.kind, failure.message)
        elif stop_reason == "stop":
            answers.conclude(step)
    return None


def _is_empty(step: Step, replied: ModelReplied, blocks: tuple[Block, ...]) -> bool:
    """Whether the reply is an empty answer to retry. A typed one is corrected, and a hook may blank one."""
    if any(type(each) is not Thinking and (type(each) is not Text or each.text.strip()) for each in blocks):
        return False
    run = step.run
    is_excused = replied.acts or replied.output_fault is not None or (run.replies.pauses and run.replies.text)
    return run.branch.purpose not in _NO_ANSWER and run.plan.backend == "local" and not is_excused


def _as_logged(reply: Reply, nonce: str) -> tuple[tuple[Block, ...], StopReason]:
    """Give each call its id. Calls run whatever the stop reason says, unless the reply was cut off."""
    cut_off = reply.stop_reason in ("length", "content_filter")
    blocks: list[Block] = []
    count = 0
    for block in reply.blocks:
        if type(block) is ToolUse:
            if block.tool and not cut_off:
                blocks.append(block.replace(call=call_id(nonce, count)))
                count += 1
        elif type(block) is not ToolResult:  # One that a hook put in would answer no call.
            blocks.append(block)
    if count:
        return tuple(blocks), "tool_calls"
    return tuple(blocks), reply.stop_reason if cut_off or reply.stop_reason == "pause" else "stop"


def _correct(step: Step, fault: str) -> None:
    corrections = step.run.replies.corrections
    if steering.can_steer(step):
        steering.steer(step)
    elif corrections < MAX_CORRECTIONS:
        note = f"That answer does not fit the required schema: {fault}\nAnswer again, with only the JSON."
        step.log(UserMessage(blocks=(Text(note),), correction=True))
    else:
        message = f"After {corrections} corrections the answer is still wrong: {fault}"
        lifecycle.fail(step, "invalid_output", message)


def on_failed(step: Step, failed: ModelFailed) -> None:
    if not step.settle(failed.key):
        return
    repair = refusals.next_repair(step, failed.refusal, failed.message)
    retry = retries.Retry() if repair else retries.after_failure(step, failed)
    too_long = refusals.is_too_long(step, failed.refusal)
    is_billed = failed.usage or failed.kind in ("provider_stream", "hook")
    step.log_acts(failed.acts)
    step.log(
        ReasoningFailed(
            at=time_of(step.now_ms),  # The fold needs it, as the start of the pause.
            kind=failed.kind,
            message=failed.message,
            duration_ms=failed.duration_ms,
            usage=billed(step.state, step.rules, failed.usage) if is_billed else None,
            retry_at=retry.at,
            too_long=too_long,
            retry_until=retry.until,
            fallback=retry.fallback,
        )
    )
    if retry.at:
        return
    if repair:
        step.log(repair)
        if step.run.branch.purpose and awaits_summary(step.run):
            lifecycle.fail(step, failed.kind, failed.message)
    elif too_long and not step.run.branch.part and step.run.branch.purpose not in ("variant", "shadow"):
        lifecycle.fail(step, "compaction", f"{failed.message} {compaction.NOTHING_LEFT}")
    elif step.run.call.is_capped and "short_cap" in failed.refusal.named:
        message = "The run's budget leaves too little for a reply. Resume it with a larger one."
        lifecycle.fail(step, "budget", message)
    else:
        lifecycle.fail(step, failed.kind, refusals.naming_own_file(step, failed.refusal, failed.message))
