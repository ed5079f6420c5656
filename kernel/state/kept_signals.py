"""The signals that a session has received, and that no call has used yet.

A signal is logged when it comes, and is kept here until a `wait_ended` names it. So using each once needs no
second store, and an export has them. The head lists their sizes, so a sender learns of a limit at once.
"""

from collections.abc import Container
from typing import Any

from wakeline.kernel.log.commands import SIGNAL_MS, NamedSignal
from wakeline.kernel.types.messages import Value


class KeptSignals(Value, frozen=True):
    kept: tuple[NamedSignal, ...] = ()
    last_number: int = 0
    """A signal can stay in the inbox after it is logged, and is then read again by the next worker."""

    def plus(self, signal: NamedSignal) -> "KeptSignals":
        fresh = [each for each in self.kept if signal.sent_ms - each.sent_ms < SIGNAL_MS]
        return KeptSignals((*fresh, signal), max(signal.number, self.last_number))

    def minus(self, id: str) -> "KeptSignals":
        return self.replace(kept=tuple([each for each in self.kept if each.id != id]))

    def data_of(self, id: str) -> Any:
        return next((each.data for each in self.kept if each.id == id), None)

    def first(
        self, name: str, after_ms: int, until_ms: int, skipped: Container[object]
    ) -> NamedSignal | None:
        """The oldest of this name that was sent between the two times."""
        named = (each for each in self.kept if each.name == name and each.id not in skipped)
        return next((each for each in named if after_ms < each.sent_ms <= until_ms), None)
