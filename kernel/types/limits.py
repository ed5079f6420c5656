"""The bounds on what Wakeline takes in."""

import msgspec

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import Value

# The JSON codec recurses, so nesting cannot be allowed without end.
_DEEPEST_JSON = 250


class Limits(Value, frozen=True, kw_only=True):
    """The bounds on what Wakeline accepts and keeps. Give the same ones to workers, clients and gateways.

    Pass `limits=Limits(max_handoffs=3)`, or set a field's variable, such as `WAKELINE_MAX_HANDOFFS`. The
    variables are read only if no `Limits` is passed. The two limits for tenants are off by default, and never
    apply to prompts that have no tenant.

    Raises:
        SetupError: A value is not a positive number.
    """

    max_prompt_bytes: int = 8 << 20
    """The size of a prompt, with its images, files and `context`. A larger one is refused, and so is one
    whose stored JSON, with its escapes, is over a third more. It also bounds the arguments of a workflow's
    step."""
    max_prompt_blocks: int = 10_000
    """The blocks in a prompt. One with more is refused. It also bounds `decisions`, and each message of a
    supplied history, which may have ten times as many blocks in all. A `context`, a call's `arguments` or a
    client tool may hold 200 times as many JSON values."""
    max_tool_result_bytes: int = 1 << 20
    """The size of a tool's result. A longer one loses its middle and says so, and an archive keeps the whole.
    One full of control characters is cut sooner, so that its JSON stays within twice the limit. A workflow's
    step is never cut: it fails, unless there is an archive and it fits in `max_prompt_bytes`. A signal with
    more `data` than this is refused."""
    max_session_id_bytes: int = 256
    """The length of a session's id. A prompt with a longer one is refused."""
    max_json_depth: int = 100
    """How deeply a prompt's JSON may nest. A deeper prompt is refused. The limit can be at most 250."""
    max_calls_per_reply: int = 128
    """The tool calls in one reply of a model. With more, each call gets an error and none runs. If there are
    also more than 2,048, the run fails as `limit`. A workflow may have this many calls open at once, and as
    many waits. The rest queue."""
    max_queued_prompts: int = 1000
    """The prompts queued in one session. A further prompt is refused, but a cancel is not. A session may also
    have this many delayed prompts, and this many unused signals."""
    max_tenant_runs: int | None = None
    """The runs of one tenant that hold a worker's slot, in the whole namespace. Further prompts wait. Parked
    runs do not count, and one that wakes may exceed the limit. A dead worker's slots count for one lease. The
    check costs a round trip for each prompt that has a tenant."""
    max_tenant_bytes: int | None = None
    """What one tenant may keep in Redis: its sessions' logs and queued prompts, and 1.5 kB for each session.
    Past it, its prompts are refused as `limit`. From twice the limit, its runs also fail before their next
    model call. A session counts for the tenant of its latest prompt that has one. Results, checkpoints,
    ephemeral delegates, archived logs and data of format 1 do not count. The check costs a round trip for
    each prompt that has a tenant."""
    max_variants: int = 16
    """The variants of one prompt. A prompt with more is refused."""
    undecided_seconds: float = 24 * 3600
    """How long variants wait for someone to choose among them. Then they expire."""
    approval_seconds: float = 7 * 24 * 3600
    """How long a call waits for a person before it is denied. It is also the default time-out of
    `ctx.wait_for` and `flow.wait_for`."""
    max_client_tools: int = 128
    """The client tools of one prompt. A prompt with more is refused. So is one whose tools' schemas hold over
    5,000 JSON values, with each `$ref` written out."""
    max_delegation_depth: int = 5
    """How deeply delegates may nest. A call that would go deeper gets an error."""
    max_descendants: int = 1000
    """The delegates under one run, at any depth. A call that would start another gets an error. If the top
    run is a workflow, each of its children has a count of its own."""
    max_handoffs: int = 8
    """The handoffs in one run. At the next, the run fails as `limit`."""
    key_seconds: float = 24 * 3600
    """How long a prompt's `key` is remembered. After that, a resend starts a new run."""
    results_seconds: float = 24 * 3600
    """How long a result stays in its stream. It stays longer if a consumer group has not acknowledged it."""
    max_results: int = 1_000_000
    """The entries in each results stream. Past it, the oldest are dropped, read or not. Workers log an error
    from 90%."""
    max_dead_entries: int = 10_000
    """The entries in the dead stream. Past it, or past 32 MB, the oldest are dropped."""
    unknown_agent_seconds: float = 60
    """How long a prompt waits for an agent that no worker has ever published. Then it fails as
    `unknown_agent`."""
    hook_seconds: float = 60
    """How long an async hook or resolver may take. Then the run fails."""
    blocked_loop_seconds: float = 300
    """How long a worker's event loop may be blocked before the worker lets its sessions go. Until then it
    counts as up, so its version stays deployed."""
    max_cache_bytes: int = 64 << 20
    """The size of each worker's cache of sessions. The least recently used are dropped, and loaded again when
    needed. The functions of parked workflows have as much again, and one that is dropped is replayed."""
    max_workflow_steps: int = 100_000
    """The steps in one run of a workflow. Past it, the run fails as `limit`."""

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if value is None and name.startswith("max_tenant_"):
                continue
            if not isinstance(value, int | float) or not 0 < value < 2**40:
                raise SetupError(f"The limit {name} is {value!r}. Set it to a positive number.")
        if self.max_json_depth > _DEEPEST_JSON:
            raise SetupError(f"The limit max_json_depth can be at most {_DEEPEST_JSON}.")
