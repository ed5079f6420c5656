"""Events about tools that sleep or wait for a signal, and about the signals themselves."""

from datetime import datetime
from typing import Any, Literal, TypeAlias

from wakeline.kernel.log.events.base import Event, Public, Wait, WaitClosed, WaitOpened

WakeReason: TypeAlias = Literal["signal", "elapsed", "timeout", "steered", "withdrawn"]


class WaitStarted(WaitOpened, kw_only=True, tag="wait_started"):
    """A tool has run, and its call now sleeps, or waits for the signal `name`.

    With `child`, it is a call of that session or of one below it.
    """

    name: Public[str] = ""

    @property
    def wait(self) -> Wait:
        return Wait(self.kind, self.call, self.tool, until=self.until, name=self.name)


class WaitForwarded(Event, kw_only=True, tag="wait_forwarded"):
    """A delegate is asked to end a call's wait: with this `signal`, or else for a prompt that steers."""

    call: Public[str]
    signal: Public[str] = ""


class WaitEnded(WaitClosed, kw_only=True, tag="wait_ended"):
    """A sleep or a wait for a signal is over. `signal` is the id of the one that it has used up.

    A sleep has `elapsed`, or was `steered` by `prompt`. `withdrawn`: the call was cancelled.
    """

    reason: Public[WakeReason]
    name: Public[str] = ""
    signal: Public[str] = ""
    prompt: Public[str] = ""


class SignalReceived(Event, kw_only=True, tag="signal_received"):
    """The session keeps a signal until a call waits for its `name`. `number` is its place in the inbox."""

    _may_be_outside_run = True

    id: Public[str]
    name: Public[str]
    sent: Public[datetime]
    number: Public[int] = 0
    data: Any = None
