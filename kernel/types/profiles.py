"""What a backend can do, in nine dimensions, and the check of a run's requirements against that."""

from collections.abc import Mapping

import msgspec

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.failures import Mismatch
from wakeline.kernel.types.messages import Value

# Each level satisfies those before it. Values on one level do not satisfy each other, unless they are
# listed in `_EQUAL`.
_ORDERS: dict[str, tuple[tuple[str, ...], ...]] = {
    "cancellation": (("none",), ("cooperative", "remote_abort"), ("both",)),
    "continuation": (("none",), ("in_process",), ("remote_state",)),
    "decisions": (("none",), ("live_only", "durable_resume"), ("live_and_durable",)),
    "overrides": (("none",), ("inference_params",), ("model_and_params",)),
    "frontend_tools": (("none",), ("descriptors_only",), ("executable",)),
    "persistence": (("ephemeral",), ("checkpoint",), ("cross_session",)),
    "waits": (("none",), ("input", "auth"), ("input_and_auth",)),
    "transcript": (("single_prompt",), ("full", "incremental_with_remote_state")),
    "output": (("text",), ("text_and_artifacts",)),
}
_EQUAL = {"full", "incremental_with_remote_state"}
_LEVELS = {
    dimension: {value: level for level, values in enumerate(order) for value in values}
    for dimension, order in _ORDERS.items()
}

ANY = "any"
"""As a requirement: anything above the lowest level."""


class BackendProfile(Value, frozen=True, kw_only=True):
    """What a backend can do. The defaults are those of an ordinary, local agent.

    As an agent's `backend`, a profile restricts it: a run that needs more fails as `capability_mismatch`.
    Each argument lists its levels from lowest to highest. Values joined by "or" do not satisfy each other.

    Args:
        cancellation: How a run can be stopped: `none`, `cooperative` or `remote_abort`, `both`.
        continuation: How a run is resumed: `none`, `in_process`, `remote_state`.
        decisions: How approvals arrive: `none`, `live_only` or `durable_resume`, `live_and_durable`.
        overrides: What a sender may override: `none`, `inference_params`, `model_and_params`.
        frontend_tools: Support for client tools: `none`, `descriptors_only`, `executable`.
        persistence: What is kept: `ephemeral`, `checkpoint`, `cross_session`.
        waits: What a run may wait for: `none`, `input` or `auth`, `input_and_auth`.
        transcript: The history it gets: `single_prompt`, `full`. `incremental_with_remote_state` equals
            `full`.
        output: What it can return: `text`, `text_and_artifacts`.
    """

    cancellation: str = "cooperative"
    continuation: str = "in_process"
    decisions: str = "live_and_durable"
    overrides: str = "model_and_params"
    frontend_tools: str = "executable"
    persistence: str = "checkpoint"
    waits: str = "input_and_auth"
    transcript: str = "full"
    output: str = "text_and_artifacts"

    def __post_init__(self) -> None:
        for dimension, value in msgspec.structs.asdict(self).items():
            if not isinstance(value, str) or value not in _LEVELS[dimension]:
                known = ", ".join(_LEVELS[dimension])
                raise SetupError(f"A profile's `{dimension}` is {value!r}. Use one of: {known}.")


LOCAL = BackendProfile()
LOWEST = BackendProfile(**{dimension: order[0][0] for dimension, order in _ORDERS.items()})


def satisfies(dimension: str, actual: str, required: str) -> bool:
    levels = _LEVELS[dimension]
    if required == ANY:
        return levels[actual] > 0
    return actual == required or levels[actual] > levels[required] or {actual, required} == _EQUAL


def requirements_of_wait(kind: str) -> dict[str, str]:
    return {"decisions": "live_only", "waits": "input_and_auth"} if kind == "approval" else {"waits": "input"}


def mismatches(requirements: Mapping[str, str], profile: BackendProfile) -> tuple[Mismatch, ...]:
    """The requirements that the profile does not meet, in the order of the dimensions."""
    return tuple(
        Mismatch(dimension, required, actual)
        for dimension in _ORDERS
        if (required := requirements.get(dimension))
        and not satisfies(dimension, actual := getattr(profile, dimension), required)
    )
