"""Resolves a request to a plan or a failure. The backend must meet the needs of each feature used."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from wakeline.kernel.types import profiles
from wakeline.kernel.types.budget import effective_budget
from wakeline.kernel.types.definition import Definition, Variant
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Value
from wakeline.kernel.types.plans import Overrides, Parent, RunOptions, RunPlan, Target
from wakeline.kernel.types.steps import WORKFLOW

Policy: TypeAlias = Literal["persistent", "embedded"]


class RunRequest(Value, frozen=True, kw_only=True):
    """What a resolver is asked. `has_history`: there are earlier messages. `continues`: it is a resume."""

    agent: str
    target: Target
    options: RunOptions = RunOptions()
    parent: Parent | None = None
    variants: tuple[Variant, ...] = ()
    has_deadline: bool = False
    has_history: bool = False
    continues: bool = False

    @property
    def version(self) -> str | None:
        return self.options.version

    @property
    def overrides(self) -> Overrides | None:
        return self.options.overrides


class Candidate(Value, frozen=True, kw_only=True):
    """What a resolver has picked for a request."""

    definition: Definition
    version: str
    target: Target
    replayable: bool = True
    overrides: Overrides | None = None


def resolve(request: RunRequest, candidate: Candidate, policy: Policy) -> RunPlan | Failure:
    definition, overrides = candidate.definition, candidate.overrides
    if refusal := _refusal_by_scope(request, candidate, policy):
        return refusal
    if refusal := mismatch(requirements(request, candidate, policy), definition):
        return refusal
    if refusal := _refusal_by_names(request, candidate):
        return refusal
    budgets = request.options.budget, definition.budget, request.parent.budget if request.parent else None
    return RunPlan(
        target=candidate.target,
        agent=definition.name,
        version=candidate.version,
        replayable=candidate.replayable,
        backend=definition.backend,
        model=(overrides and overrides.model) or definition.model,
        tools=(*definition.all_tools, *(each.name for each in request.options.client_tools)),
        overrides=overrides,
        budget=effective_budget(*budgets) if any(budgets) else None,
    )


def mismatch(needs: Mapping[str, str], definition: Definition) -> Failure | None:
    if not (found := profiles.mismatches(needs, definition.profile)):
        return None
    listed = "; ".join(f"{each.dimension}: needs {each.required}, has {each.actual}" for each in found)
    message = f"The {definition.backend} backend of agent {definition.name!r} cannot run this. {listed}."
    return Failure("capability_mismatch", message, found)


def requirements(request: RunRequest, candidate: Candidate, policy: Policy) -> dict[str, str]:
    definition, needs = candidate.definition, {}
    is_sent, asks = (
        bool(request.options.decided),
        any(each.approval for each in definition.all_tools.values()),
    )
    if request.variants:
        needs["waits"] = "input"
    if is_sent or asks:
        needs["decisions"] = (
            "live_and_durable" if is_sent and asks else "durable_resume" if is_sent else "live_only"
        )
        needs["waits"] = "input_and_auth"
    if request.has_deadline:
        needs["cancellation"] = profiles.ANY
    if definition.output_schema is not None:
        needs["output"] = "text_and_artifacts"
    if candidate.overrides or request.variants:
        changes_model = any(model != definition.model for model in _models_named(request, candidate))
        needs["overrides"] = "model_and_params" if changes_model else "inference_params"
    if request.options.client_tools:
        needs["frontend_tools"] = "descriptors_only"
    if request.continues:
        needs["continuation"] = "in_process"
    if request.has_history:
        needs["transcript"] = "full"
    if policy == "persistent" and not (request.parent and request.parent.ephemeral):
        needs["persistence"] = "checkpoint"
    return needs


def _refusal_by_scope(request: RunRequest, candidate: Candidate, policy: Policy) -> Failure | None:
    name, target = candidate.definition.name, candidate.target
    if target != request.target:
        message = f"The resolver gave a {target} plan for a {request.target} run. Leave `target` out."
        return Failure("unsupported_target", message)
    if target == "handoff" and candidate.definition.backend == WORKFLOW:
        return Failure(
            "unsupported_target", f"{name!r} is a workflow, which takes no handoff. Make it a delegate."
        )
    if not candidate.replayable and policy == "persistent":
        message = (
            f"The resolver built agent {name!r} for this request, so no other worker could finish the run. "
            'Return an agent that was given to the worker, or use policy="embedded".'
        )
        return Failure("unsupported_persistence", message)
    if not candidate.replayable and request.parent and request.parent.replayable:
        message = (
            f"Agent {name!r} is live-only, and the run that asks for it is replayable. Give it to the worker."
        )
        return Failure("nested_scope_mismatch", message)
    if request.parent and request.parent.read_only and candidate.definition.backend != "local":
        message = f"Agent {name!r} is remote or a workflow, so it may write, and this run is only a trial."
        return Failure("nested_scope_mismatch", message)
    return None


def _refusal_by_names(request: RunRequest, candidate: Candidate) -> Failure | None:
    definition = candidate.definition
    known = (definition.model, *definition.allowed_models)
    for model in _models_named(request, candidate):
        if model not in known:
            message = (
                f"The model {model!r} was asked for, and agent {definition.name!r} allows only "
                f"{', '.join(known)}. Add it to the agent's `allowed_models`."
            )
            return Failure("unsupported_target", message)
    for tool in request.options.client_tools:
        if tool.name in definition.all_tools:
            message = (
                f"The client tool `{tool.name}` has the name of a tool of {definition.name!r}. Rename it."
            )
            return Failure("invalid_prompt", message)
    return None


def _models_named(request: RunRequest, candidate: Candidate) -> list[str]:
    named = [candidate.overrides and candidate.overrides.model, *(each.model for each in request.variants)]
    return [model for model in named if model]
