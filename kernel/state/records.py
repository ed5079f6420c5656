"""The calls that a rewind has left behind, as the run after it uses them up."""

from wakeline.kernel.log.events import CallRecord
from wakeline.kernel.types.messages import Value


class Names(Value, frozen=True):
    """A set of hashes or ids. It is in parts, by how they end, so that adding one copies only a few."""

    parts: dict[str, frozenset[str]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.parts.get(name[-2:], ())

    def plus(self, name: str) -> "Names":
        return Names(self.parts | {name[-2:]: self.parts.get(name[-2:], frozenset()) | {name}})


class Records(Value, frozen=True):
    """`unclaimed` has, by tool, the records that no new call stands for yet. `note` is not in the history."""

    session: str
    unclaimed: dict[str, tuple[CallRecord, ...]]
    note: str = ""
    signals: tuple[str, ...] = ()
    has_run: bool = False
    served: Names = Names()
    """The digests of the calls that have claimed one."""
    asking: dict[str, tuple[str, str]] = {}
    """For each repeat of a call with an unknown outcome, that call and the digest. Consent claims it."""
    answered: Names = Names()
    """The delegates' calls that have been checked, since a request may come twice."""

    def claimed(self, tool: str, record: str, digest: str) -> "Records":
        before = self.unclaimed.get(tool, ())
        at = next((at for at, each in enumerate(before) if each.call == record), len(before))
        left = before[:at] + before[at + 1 :] if at else before[1:]
        return self.replace(unclaimed=self.unclaimed | {tool: left}, served=self.served.plus(digest))
