import pytest

from wakeline import A2ABackend
from wakeline.kernel.admission.resolution import Candidate, RunRequest, requirements, resolve
from wakeline.kernel.types import profiles
from wakeline.kernel.types.definition import Definition, ToolSpec, Variant
from wakeline.kernel.types.plans import Overrides, Parent, RunOptions

APPROVED = {"tools": (ToolSpec("pay", "", {}, approval=True),)}
DECIDED = {"options": RunOptions(decided=("c",))}


def case(request=(), agent=(), **candidate):
    definition = Definition(name="a", model="m", **dict(agent))
    request = RunRequest(**{"agent": "a", "target": "root", **dict(request)})
    return request, Candidate(definition=definition, version="v", target=request.target, **candidate)


@pytest.mark.parametrize(
    ("dimension", "actual", "required", "is_met"),
    [
        ("cancellation", "both", "cooperative", True),
        ("cancellation", "remote_abort", "cooperative", False),
        ("cancellation", "remote_abort", "any", True),
        ("cancellation", "none", "any", False),
        ("continuation", "remote_state", "in_process", True),
        ("continuation", "in_process", "remote_state", False),
        ("decisions", "live_only", "durable_resume", False),
        ("decisions", "live_and_durable", "durable_resume", True),
        ("waits", "input", "auth", False),
        ("waits", "auth", "input_and_auth", False),
        ("transcript", "incremental_with_remote_state", "full", True),
        ("transcript", "full", "incremental_with_remote_state", True),
        ("transcript", "single_prompt", "full", False),
        ("persistence", "cross_session", "checkpoint", True),
    ],
)
def test_the_orders(dimension, actual, required, is_met):
    assert profiles.satisfies(dimension, actual, required) == is_met


@pytest.mark.parametrize(
    ("asked", "needs"),
    [
        (case(), {}),
        (case(DECIDED), {"decisions": "durable_resume", "waits": "input_and_auth"}),
        (case(agent=APPROVED), {"decisions": "live_only", "waits": "input_and_auth"}),
        (case(DECIDED, APPROVED), {"decisions": "live_and_durable", "waits": "input_and_auth"}),
        (case({"has_deadline": True}), {"cancellation": "any"}),
        (case(agent={"output_schema": {}}), {"output": "text_and_artifacts"}),
        (case(overrides=Overrides("m", 1.0)), {"overrides": "inference_params"}),
        (case(overrides=Overrides("other")), {"overrides": "model_and_params"}),
        (case({"variants": (Variant(),)}), {"overrides": "inference_params", "waits": "input"}),
        (
            case({"options": RunOptions(client_tools=APPROVED["tools"])}),
            {"frontend_tools": "descriptors_only"},
        ),
        (case({"continues": True}), {"continuation": "in_process"}),
        (case({"has_history": True}), {"transcript": "full"}),
    ],
)
def test_each_feature_gives_its_requirement(asked, needs):
    assert requirements(*asked, "embedded") == needs
    assert requirements(*asked, "persistent") == needs | {"persistence": "checkpoint"}


@pytest.mark.parametrize(
    ("profile", "unmet"),
    [
        (profiles.LOCAL, []),
        (A2ABackend._profile, ["decisions", "overrides", "frontend_tools"]),
        (profiles.LOWEST, list(profiles.BackendProfile.__struct_fields__)),
    ],
)
def test_a_request_that_needs_everything_is_told_all_that_is_missing(profile, unmet):
    options = RunOptions(client_tools=(ToolSpec("pick", "", {}),), decided=("c",))
    request = {"options": options, "has_deadline": True, "has_history": True, "continues": True}

    plan = resolve(
        *case(request, {"profile": profile, "output_schema": {}}, overrides=Overrides("m")), "persistent"
    )

    assert [each.dimension for each in getattr(plan, "mismatches", ())] == unmet


@pytest.mark.parametrize(("read_only", "kind"), [(False, None), (True, "nested_scope_mismatch")])
def test_a_variants_child_is_never_remote_whatever_its_parent_took_it_for(read_only, kind):
    request = {"target": "delegate", "parent": Parent("s", "r", "c", 1, read_only=read_only)}

    plan = resolve(*case(request, {"backend": "a2a", "profile": A2ABackend._profile}), "persistent")

    assert getattr(plan, "kind", None) == kind


@pytest.mark.parametrize("ephemeral", [False, True])
def test_a_stateless_backend_serves_a_pool_only_as_an_ephemeral_delegate(ephemeral):
    request = {"target": "delegate", "parent": Parent("s", "r", "c", 1, ephemeral=ephemeral)}

    plan = resolve(*case(request, {"profile": profiles.LOWEST}), "persistent")

    assert getattr(plan, "kind", None) == (None if ephemeral else "capability_mismatch")
