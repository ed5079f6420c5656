"""When a `read` or `idempotent` call that raised or timed out is made again.

The tool's job asks `may_retry`, since the `after_tool` hooks must see only a final result. Only logged
failures count, so an attempt that was lost with its worker uses up no retry.
"""

from wakeline.kernel.inputs import AttemptFailed
from wakeline.kernel.log.events import ToolRetrying
from wakeline.kernel.state.waits import TOOL_RETRY, tool_retry_id
from wakeline.kernel.step import Step, WaitKind
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.failures import backoff_ms
from wakeline.kernel.types.times import time_of


def may_retry(spec: ToolSpec, failed_attempts: int) -> bool:
    """A pinned version keeps its `retries` even if a deploy has made the tool a `write` one."""
    return spec.effect != "write" and failed_attempts < spec.retries


def on_attempt_failed(step: Step, failed: AttemptFailed) -> None:
    if not (step.settle(failed.key) and (call := step.state.conversation.open_call(failed.key))):
        return
    attempt = call.failed_attempts + 1
    step.log(
        ToolRetrying(
            at=time_of(step.now_ms),
            call=call.use.call,
            tool=call.use.tool,
            attempt=attempt,
            message=failed.message,
            retry_at=time_of(step.now_ms + backoff_ms(attempt, failed.jitter)),
            duration_ms=failed.duration_ms,
            worker=failed.worker,
        )
    )


def must_wait(step: Step, call: str) -> bool:
    return step.run.waits.is_pending(tool_retry_id(call), step.now_ms)


def has_pause(step: Step) -> bool:
    """A call between two attempts is still at work, so its run does not yet wait for someone outside."""
    return any(wait.kind == TOOL_RETRY for wait in step.run.waits.open.values())


# Nothing happens at its expiry but the next attempt.
WAITS = {TOOL_RETRY: WaitKind()}
