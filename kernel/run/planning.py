"""Every run gets a plan before it does anything else, and another after each handoff."""

from wakeline.kernel.admission.resolution import Candidate, RunRequest, resolve
from wakeline.kernel.effects import Resolve
from wakeline.kernel.inputs import Resolved, Unresolvable
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.events import RunResolved
from wakeline.kernel.run import lifecycle
from wakeline.kernel.step import Step
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.plans import Parent, RunOptions, RunPlan


def start(step: Step) -> None:
    """Start the next prompt. The default resolver is pure, so its plan goes into `run_started`."""
    prompt, *others = step.state.queue
    if step.state.asked_budget and not (prompt.blocks or prompt.wishes.budget):
        # A run that was stopped by its budget is not let loose by a bare `resume`.
        prompt = prompt.replace(wishes=prompt.wishes.replace(budget=step.state.asked_budget))
        step.state = step.state.replace(queue=(prompt, *others))
    if step.rules.asks_resolver(prompt.wishes):
        return lifecycle.start(step)
    verdict = _by_default(step, _request_of(step, prompt))
    if isinstance(verdict, RunPlan):
        return lifecycle.start(step, verdict)
    lifecycle.start(step)
    return lifecycle.refuse(step, verdict)


def advance(step: Step) -> None:
    """For a run that has started and has no plan."""
    request = _request_in_progress(step)
    if not step.rules.asks_resolver(request.wishes):
        _settle(step, _by_default(step, request))
    elif not step.state.pending:
        step.ask(Resolve(step.run.key, *step.origin, request))


def on_resolved(step: Step, resolved: Resolved) -> None:
    if not step.settle(resolved.key):
        return
    if isinstance(resolved.answer, Failure):
        lifecycle.refuse(step, resolved.answer)
    else:
        _settle(step, _checked(step, _request_in_progress(step), resolved.answer))


def on_unresolvable(step: Step, news: Unresolvable) -> None:
    if step.state.run is None and step.state.queue and step.state.queue[0].run == news.run:
        lifecycle.start(step)
    if step.state.run and step.run.id == news.run:
        lifecycle.refuse(step, news.failure)


def _settle(step: Step, verdict: RunPlan | Failure) -> None:
    if isinstance(verdict, Failure):
        lifecycle.refuse(step, verdict)
    else:
        step.log(RunResolved(run=step.run.id, plan=verdict))


def _by_default(step: Step, request: RunRequest) -> RunPlan | Failure:
    rules, overrides = step.rules, request.wishes.overrides
    candidate = Candidate(
        definition=rules.definition, version=rules.version, target=request.target, overrides=overrides
    )
    return _checked(step, request, candidate)


def _checked(step: Step, request: RunRequest, candidate: Candidate) -> RunPlan | Failure:
    verdict = resolve(request, candidate, step.rules.host.policy)
    unknown = [call for call in request.wishes.decided if call not in step.state.asked_calls]
    if unknown and isinstance(verdict, RunPlan):
        message = f"`decisions` names {unknown[0]!r}, and no such call has waited in this session."
        return Failure("invalid_prompt", message)
    return verdict


def _request_of(step: Step, prompt: Prompt) -> RunRequest:
    return RunRequest(
        agent=prompt.agent,
        target="delegate" if prompt.parent else "root",
        wishes=prompt.wishes,
        parent=prompt.parent,
        variants=prompt.variants,
        has_deadline=prompt.deadline_ms is not None,
        has_history=len(step.state.conversation.history) > (not prompt.blocks),
        continues=not prompt.blocks,
    )


def _request_in_progress(step: Step) -> RunRequest:
    run = step.run
    wishes, parent = run.wishes, run.parent
    if run.handoffs:
        # The sender's other wishes were about the agent that it named.
        wishes = RunOptions(client_tools=wishes.client_tools, budget=wishes.budget)
        parent = (parent or Parent("", run.id, "", 0)).replace(replayable=run.replayable, budget=run.budget)
    return RunRequest(
        agent=run.agent,
        target="handoff" if run.handoffs else "delegate" if parent else "root",
        wishes=wishes,
        parent=parent,
        variants=run.variants,
        has_deadline=run.deadline_ms is not None,
        has_history=len(step.state.conversation.history) > 1,
        continues=run.resumed and not run.handoffs,
    )
