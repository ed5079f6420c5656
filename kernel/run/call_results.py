"""The results that the kernel words itself, for calls whose tool gave none."""

import msgspec

from wakeline.kernel.log.supplied_history import NO_RESULT
from wakeline.kernel.run.result_size import cut
from wakeline.kernel.state.conversation import Call, Woken
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, Outcome, Text, ToolResult
from wakeline.kernel.types.steps import text_of_value

# A stored result is known again by these words, in a replay or a rewind. So they are part of the format.
NO_SUCH_TOOL = "There is no tool named"
INVALID_ARGUMENTS = "Invalid arguments, so the tool did not run."
UNFIT_ARGUMENTS = "The arguments do not fit the tool's schema."
PARENT_HAS_ENDED = "Not run: the run that asked for this work has ended."
TOO_MANY_DELEGATES = "(max_descendants)"
_STOPPED, _FAILED = "Stopped midway, with no result", "The tool failed"


def unknown_note(cause: str) -> str:
    return (
        f"The outcome of this call is unknown: {cause}. It may or may not have taken effect. "
        "Do not repeat it without checking first."
    )


RESTORED_CALL = unknown_note("the conversation was restored from a backup that has no result for it")


def failed_note(cause: str) -> str:
    return f"{_FAILED}: {cause}."


def leaves_doubt(error: str) -> bool:
    """Whether a tool with this `error` gave no answer. An `idempotent` one may have done its work."""
    return error.startswith((f"{_STOPPED}: ", f"{_FAILED}: ", NO_RESULT[0].text))


def cut_short(call: Call, cause: str) -> tuple[Outcome, str]:
    if call.woken and call.woken.reason == "signal":
        cause = f"the signal {call.woken.wait.name!r} had come, but its data was not passed on, as {cause}"
    if call.started == "write" or (call.is_answered and not call.woken):
        return "unknown", unknown_note(f"{cause} while it was running")
    return "error", f"{_STOPPED}: {cause}." if call.started else f"Not run: {cause}."


def fitted(
    outcome: Outcome,
    content: tuple[Content, ...],
    limits: Limits,
    *,
    is_step: bool,
    effect: str | None,
    has_archive: bool = False,
) -> tuple[Outcome, tuple[Content, ...]]:
    """A result within its limit. A model can use a part of one, but a workflow needs the whole value."""
    limit_bytes, limit_name = limits.max_tool_result_bytes, "max_tool_result_bytes"
    # With an archive, a step's commit will not keep a large value in Redis.
    if is_step and has_archive and limits.max_prompt_bytes > limit_bytes:
        limit_bytes, limit_name = limits.max_prompt_bytes, "max_prompt_bytes"
    kept = cut(content, limit_bytes)
    if kept is content or not is_step or outcome != "ok":
        return outcome, kept
    problem = f"It is over {limit_bytes:,} bytes ({limit_name}). Store it, and return its name."
    outcome, note = lost_value(problem, effect)
    return outcome, (Text(note),)


def lost_value(problem: str, effect: str | None) -> tuple[Outcome, str]:
    """After a step with an effect this is no `error`, which would say that nothing was done."""
    return "error" if effect in (None, "read") else "unknown", f"It did run, but its value is lost. {problem}"


def of_wait(call: Call) -> ToolResult | None:
    """The result of a call whose sleep or wait for a signal has ended."""
    if call.woken is None:
        return None
    if call.is_step and call.woken.reason == "signal":
        return ToolResult(call.use.call, (Text(text_of_value(call.woken.data)),))
    outcome, text = _told(call.woken, writes=call.started == "write")
    return ToolResult(call.use.call, (Text(text),), outcome)


def _told(woken: Woken, *, writes: bool) -> tuple[Outcome, str]:
    wait, data = woken.wait, woken.data
    until = wait.until and f"{wait.until:%Y-%m-%d %H:%M:%S} UTC"
    if woken.reason == "elapsed":
        return "ok", f"Slept until {until}."
    if woken.reason == "steered":
        way_on = "If you do not see it, finish your answer, and it comes next."
        return "ok", f"The sleep until {until} ended early, because a new message has come. {way_on}"
    if woken.reason == "timeout":
        cause = f"timed out at {until}, waiting for the signal {wait.name!r}"
        return ("unknown", unknown_note(f"it {cause}")) if writes else ("error", f"The call {cause}.")
    if data is None or data == "":
        return "ok", f"The signal {wait.name!r} has come, with no data."
    return "ok", data if isinstance(data, str) else msgspec.json.encode(data).decode()
