"""Every run gets a plan before it does anything else, and another after each handoff."""

from wakeline.kernel.admission.resolution import Candidate, RunRequest, resolve
from wakeline.kernel.effects import Resolve
from wakeline.kernel.inputs import Resolved, Unresolvable
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.events import RunResolved
from wakeline.kernel.run import lifecycle
from wakeline.kernel.state.waits import DEADLINE
from wakeline.kernel.step import Step
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.plans import Parent, RunOptions, RunPlan
from wakeline.kernel.types.steps import WORKFLOW


def start(step: Step) -> None:
    """Start the next prompt. The default resolver is pure, so its plan goes into `run_started`."""
    prompt, *others = step.state.queue
    if step.state.requested_budget and not (prompt.blocks or prompt.wishes.budget):
        # A `resume` that names no budget keeps the last one, or it would lift the limit.
        prompt = prompt.replace(wishes=prompt.wishes.replace(budget=step.state.requested_budget))
        step.state = step.state.replace(queue=(prompt, *others))
    if step.rules.asks_resolver(prompt.wishes):
        return lifecycle.start(step)
    plan = _by_default(step, _request_of(step, prompt))
    if isinstance(plan, RunPlan):
        return lifecycle.start(step, plan)
    lifecycle.start(step)
    return lifecycle.refuse(step, plan)


def advance(step: Step) -> None:
    """Resolve the plan of a run that has started without one."""
    request = _request_in_progress(step)
    if not step.rules.asks_resolver(request.options):
        _log_plan(step, _by_default(step, request))
    elif not step.state.pending:
        step.ask(Resolve(step.run.key, *step.origin, request))


def on_resolved(step: Step, resolved: Resolved) -> None:
    if not step.settle(resolved.key):
        return
    if isinstance(resolved.answer, Failure):
        lifecycle.refuse(step, resolved.answer)
    else:
        _log_plan(step, _checked(step, _request_in_progress(step), resolved.answer))


def on_unresolvable(step: Step, unresolvable: Unresolvable) -> None:
    if step.state.run is None and step.state.queue and step.state.queue[0].run == unresolvable.run:
        lifecycle.start(step)
    if step.state.run is None or step.run.id != unresolvable.run:
        return
    if step.run.plan.backend == WORKFLOW:  # Its tools may be running.
        step.state = step.state.with_run(failure=unresolvable.failure)
    else:
        lifecycle.refuse(step, unresolvable.failure)


def _log_plan(step: Step, plan: RunPlan | Failure) -> None:
    if isinstance(plan, Failure):
        lifecycle.refuse(step, plan)
    else:
        step.log(RunResolved(plan=plan))


def _by_default(step: Step, request: RunRequest) -> RunPlan | Failure:
    rules, overrides = step.rules, request.options.overrides
    candidate = Candidate(
        definition=rules.definition, version=rules.version, target=request.target, overrides=overrides
    )
    return _checked(step, request, candidate)


def _checked(step: Step, request: RunRequest, candidate: Candidate) -> RunPlan | Failure:
    plan = resolve(request, candidate, step.rules.host.policy)
    unknown = [call for call in request.options.decided if call not in step.state.asked_calls]
    if unknown and isinstance(plan, RunPlan):
        message = f"`decisions` names {unknown[0]!r}, and no such call has waited in this session."
        return Failure("invalid_prompt", message)
    return plan


def _request_of(step: Step, prompt: Prompt) -> RunRequest:
    return RunRequest(
        agent=prompt.agent,
        target="delegate" if prompt.parent else "root",
        options=prompt.wishes,
        parent=prompt.parent,
        variants=prompt.variants,
        has_deadline=prompt.deadline_ms is not None,
        has_history=len(step.state.conversation.history) > (not prompt.blocks),
        continues=not prompt.blocks,
    )


def _request_in_progress(step: Step) -> RunRequest:
    run = step.run
    options, parent = run.sender.options, run.sender.parent
    if run.handoffs:
        # The sender's other options were about the agent that it named.
        options = RunOptions(client_tools=options.client_tools, budget=options.budget)
        parent = parent or Parent("", run.id, "", 0)
        parent = parent.replace(replayable=run.plan.replayable, budget=run.plan.budget)
    return RunRequest(
        agent=run.agent,
        target="handoff" if run.handoffs else "delegate" if parent else "root",
        options=options,
        parent=parent,
        variants=run.variants.requested,
        has_deadline=DEADLINE in run.waits.open,
        has_history=len(step.state.conversation.history) > 1,
        continues=run.sender.resumed and not run.handoffs,
    )
