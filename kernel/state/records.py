"""The calls that a rewind has left behind, as the run after it uses them up."""

from wakeline.kernel.log.events import CallRecord
from wakeline.kernel.types.messages import Value


class Records(Value, frozen=True):
    """`unclaimed` has, by tool, the records that no new call stands for yet. `note` is not in the history."""

    session: str
    unclaimed: dict[str, tuple[CallRecord, ...]]
    note: str = ""
    has_run: bool = False
    served: frozenset[str] = frozenset()
    """The digests of the calls that have claimed one."""
    asking: dict[str, tuple[str, str]] = {}
    """For each repeat of a call with an unknown outcome, that call and the digest. Consent claims it."""
    answered: frozenset[str] = frozenset()
    """The delegates' calls that have been checked, since a request may come twice."""

    def claimed(self, tool: str, record: str, digest: str) -> "Records":
        left = tuple([each for each in self.unclaimed.get(tool, ()) if each.call != record])
        return self.replace(unclaimed=self.unclaimed | {tool: left}, served=self.served | {digest})
