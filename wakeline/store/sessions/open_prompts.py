"""Lists the prompts of a session that have no outcome, at a cost that does not grow with its history."""

from typing import NamedTuple

from wakeline.store.keys import SessionKeys
from wakeline.store.scripts import Script
from wakeline.store.store import Store

_READ = Script("sessions/open_prompts")


class OpenPrompts(NamedTuple):
    """The open run and the queued ones, when the log ended at `seq`. Delayed prompts are not among them."""

    seq: int
    runs: set[str]
    cancelled: set[str]


async def read(store: Store, keys: SessionKeys) -> OpenPrompts:
    seq, found = await store.link.run(_READ, (keys.head, keys.inbox), ())
    cancelled = {run.decode() for run, reason in found if reason}
    return OpenPrompts(seq, {run.decode() for run, _ in found}, cancelled)
