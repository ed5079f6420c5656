"""A run's outcome, as its sender sees it."""

from typing import Any

from wakeline.kernel.log.events import RunEnded, RunFailed, RunSucceeded, RunWaiting, Wait
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Artifact, Image, Usage, Value


class Result(Value, frozen=True, kw_only=True):
    """How a run has ended, or what it waits for.

    Attributes:
        session: The session's id.
        run: The run's id.
        status: `succeeded`, `failed`, `cancelled`, or `waiting` for a run that is parked and has not ended. A
            later release may add others.
        text: The answer.
        output: The validated answer of an agent with an output type, as plain JSON values.
        failure: Why the run failed.
        usage: Its tokens and cost, with those of its delegates.
        artifacts: The files and data that a remote agent gave.
        waiting_for: The calls, sleeps, signals or variants that a `waiting` run waits for.
        files_withheld: How many images and files the model could not take. It answered without them.
    """

    session: str
    run: str
    status: str
    text: str
    output: Any = None
    failure: Failure | None = None
    usage: Usage = Usage()
    artifacts: tuple[Artifact | Image, ...] = ()
    waiting_for: tuple[Wait, ...] = ()
    files_withheld: int = 0


def status_of(ended: RunEnded | RunWaiting) -> str:
    return ended.type.removeprefix("run_")


def result_of(ended: RunEnded | RunWaiting) -> Result:
    return Result(
        session=ended.session,
        run=ended.run or "",
        status=status_of(ended),
        text=(ended.text or "") if isinstance(ended, RunEnded) else "",
        output=ended.output if type(ended) is RunSucceeded else None,
        failure=Failure(ended.kind, ended.message, ended.mismatches) if type(ended) is RunFailed else None,
        usage=ended.usage or Usage(),
        artifacts=ended.artifacts if type(ended) is RunSucceeded else (),
        waiting_for=ended.waiting_for if type(ended) is RunWaiting else (),
        files_withheld=ended.files_withheld if type(ended) is RunSucceeded else 0,
    )
