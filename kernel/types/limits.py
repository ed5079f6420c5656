"""The bounds on what Wakeline takes in."""

import msgspec

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import Value

# The JSON codec recurses, so nesting cannot be allowed without end.
_DEEPEST_JSON = 250


class Limits(Value, frozen=True, kw_only=True):
    """Each can also be set by a variable, such as `WAKELINE_MAX_PROMPT_BYTES`."""

    max_prompt_bytes: int = 8 << 20
    max_prompt_blocks: int = 10_000
    max_tool_result_bytes: int = 1 << 20
    max_session_id_bytes: int = 256
    max_json_depth: int = 100
    max_calls_per_reply: int = 128
    max_queued_prompts: int = 1000
    max_tenant_runs: int | None = None
    max_tenant_bytes: int | None = None
    max_variants: int = 16
    undecided_seconds: float = 24 * 3600
    approval_seconds: float = 7 * 24 * 3600
    max_client_tools: int = 128
    max_delegation_depth: int = 5
    max_descendants: int = 1000
    max_handoffs: int = 8
    key_seconds: float = 24 * 3600
    results_seconds: float = 24 * 3600
    max_results: int = 1_000_000
    max_dead_entries: int = 10_000
    unknown_agent_seconds: float = 60
    hook_seconds: float = 60
    blocked_loop_seconds: float = 300
    max_cache_bytes: int = 64 << 20
    max_workflow_steps: int = 100_000

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if value is None and name.startswith("max_tenant_"):
                continue
            if not isinstance(value, int | float) or not 0 < value < 2**40:
                raise SetupError(f"The limit {name} is {value!r}. Set it to a positive number.")
        if self.max_json_depth > _DEEPEST_JSON:
            raise SetupError(f"The limit max_json_depth can be at most {_DEEPEST_JSON}.")
