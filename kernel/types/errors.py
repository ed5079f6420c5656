"""Errors, split by who can put them right."""

from typing import Literal

from wakeline.kernel.types.failures import FailureKind


class WakelineError(Exception):
    """The base of all errors that Wakeline raises. The message names the cause and the way out."""


class SetupError(WakelineError):
    """An agent, a tool, a setting or the server is set up in a way that cannot work."""


class Refused(WakelineError):
    """A request was not accepted and changed nothing. `kind` is a failure kind, such as `busy`."""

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
    """The run had not ended when the wait was over. It goes on."""


class ToolError(WakelineError):
    """Raised by a tool for a definite failure: nothing was done, and the model reads the message."""


class StepFailed(WakelineError):
    """A workflow's step gave no value. `tool` is the name of its tool or agent.

    `outcome` is `error`, `blocked` (by a hook or an approver), or `unknown`: it may have taken effect.
    """

    def __init__(self, tool: str, outcome: Literal["error", "blocked", "unknown"], message: str) -> None:
        super().__init__(tool, outcome, message)
        self.tool = tool
        self.outcome = outcome
        self.message = message

    def __str__(self) -> str:
        return f"The step `{self.tool}` failed ({self.outcome}). {self.message}"
