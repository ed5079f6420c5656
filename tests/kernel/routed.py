"""An agent with every kind of routing, for tests of the kernel."""

from tests.kernel.driver import TOOLS, Session
from wakeline.kernel.log.events import BranchMoved
from wakeline.kernel.types.definition import SkillSpec, StateSpec, ToolSpec, TransitionSpec

REFUND = ToolSpec("refund", "", {}, "write")
FRONT = StateSpec("front", "Greet.", transitions=(TransitionSpec("billing", when="money"),))
BILLING = StateSpec("billing", "Bill.", (REFUND,), "test:clerk", (TransitionSpec("front", when="done"),))
MATHS = SkillSpec("maths", "Sums.", "Add up.", (ToolSpec("add", "", {}, "read"),), routed=True)
ALL_ROUTERS = {"states": (FRONT, BILLING), "skills": (MATHS,), "strategy": "auto", "router": "test:router"}


class Routed(Session):
    def __init__(self, *arguments, max_calls=1, **definition):
        super().__init__(*arguments, tools=TOOLS, max_calls=max_calls, **definition)

    @property
    def asking(self):
        """The effects in flight by the purpose of their branch, or under "" for the run's own."""
        branches = self.state.branches
        return {
            branches[key].purpose if key in branches else "": each for key, each in self.in_flight.items()
        }

    def says(self, purpose, *blocks, **fields):
        return self.reply(*blocks, key=self.asking[purpose].key, **fields)

    def breaks(self, purpose, kind="provider_permanent"):
        return self.fail(kind, key=self.asking[purpose].key)

    @property
    def fates(self):
        """(purpose, last status) for each branch."""
        return list({each.branch: (each.purpose, each.status) for each in self.all(BranchMoved)}.values())
