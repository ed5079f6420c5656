"""Errors, split by who can put them right."""

from typing import Literal

from wakeline.kernel.types.failures import FailureKind


class WakelineError(Exception):
    """The base of all errors that Wakeline raises. The message names the cause and the way out."""


class SetupError(WakelineError):
    """An agent, a tool, a setting or the server is set up in a way that cannot work."""


class Refused(WakelineError):
    """A request was not accepted, and changed nothing.

    Attributes:
        kind: Why, as a failure kind such as `busy`, `limit` or `invalid_prompt`.
        message: The cause and the way out.
    """

    def __init__(self, kind: FailureKind, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message


class NotFound(WakelineError):
    """There is no such session, run or event."""


class Unavailable(WakelineError):
    """Redis did not answer in time. A write may or may not have landed."""


class NoRoom(Refused, Unavailable):
    """Redis is too full for new work. Nothing was stored, and the same request may be sent again later."""


class OverQuota(Refused):
    """A tenant or a token has stored all that it may. Its kind is `limit`."""


class StorageError(WakelineError):
    """What Redis holds is damaged, or was written by a newer release."""


class NewerFormat(StorageError):
    """The data is sound, but only a newer release can read it. The argument says what it is."""

    def __str__(self) -> str:
        return f"{self.args[0]} was written by a newer release. Upgrade Wakeline."


class ResultTimeout(WakelineError, TimeoutError):
    """The time to wait for a result has passed. The run itself goes on, and you can wait again."""


class ToolError(WakelineError):
    """Raise this in a tool when you know that the call did nothing.

    The model reads the message, which is also stored. The call is not retried, and its outcome is `error`.
    """


class StepFailed(WakelineError):
    """A workflow's step gave no value.

    Attributes:
        tool: The name of the step's tool or agent.
        outcome: `error` if the tool or the child failed, or if a worker lost the session just before a
            `write` tool began. `blocked` if a hook or an approver refused the call. `unknown` if a `write`
            tool may have taken effect, because it timed out, raised anything but `ToolError`, or was
            interrupted and not reconciled.
        message: What went wrong.
    """

    def __init__(self, tool: str, outcome: Literal["error", "blocked", "unknown"], message: str) -> None:
        super().__init__(tool, outcome, message)
        self.tool = tool
        self.outcome = outcome
        self.message = message

    def __str__(self) -> str:
        return f"The step `{self.tool}` failed ({self.outcome}). {self.message}"
