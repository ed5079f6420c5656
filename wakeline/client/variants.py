"""Commits or discards a variant: signals the session's worker, and reads the result from the log."""

import re
import time

from wakeline.client.run_stream import POLL_SECONDS
from wakeline.kernel.log.commands import Choice
from wakeline.kernel.types.branch_kinds import FINAL
from wakeline.kernel.types.errors import NotFound, Refused, ResultTimeout
from wakeline.kernel.types.failures import FailureKind
from wakeline.projections.branches import Branch
from wakeline.projections.projector import list_branches
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import inbox
from wakeline.store.store import Store
from wakeline.store.topics import Topic

_ID = re.compile(r"b([1-9][0-9]{0,14})")
_WHY = {
    "stale": "is stale: a newer prompt has changed the conversation",
    "expired": "has expired: nobody chose in time (undecided_seconds)",
    "outranked": "is discarded: another variant was committed",
    "requested": "is discarded",
    "run_ended": "was given up when its run ended",
}


def number_of(branch: object) -> int | None:
    parts = _ID.fullmatch(branch) if isinstance(branch, str) else None
    return int(parts[1]) if parts else None


async def choose(
    store: Store, keys: SessionKeys, name: str, timeout: float | None, *, commits: bool
) -> Branch:
    gives_up, wakeup = float("inf") if timeout is None else time.monotonic() + timeout, Wakeup()
    with store.listening(Topic("session", keys.session, keys.partition), wakeup.set):
        branch = await _find(store, keys, name)
        choice = Choice(branch.run, name, commits)
        if branch.status not in FINAL and (first := await inbox.choose(store, keys.session, choice)):
            raise _ruled_out(keys.session, choice, first)
        while branch.status not in FINAL:
            if time.monotonic() >= gives_up:
                raise ResultTimeout(
                    f"No worker has acted on branch {name} of session {keys.session!r} after {timeout:g} s. "
                    "The choice is stored, and holds once one does. Check that a worker runs."
                )
            await wakeup.wait(min(gives_up - time.monotonic(), POLL_SECONDS))
            branch = await _find(store, keys, name)
    if branch.status != ("committed" if commits else "discarded"):
        raise _refusal(keys.session, branch, "committed" if commits else "discarded")
    return branch


async def _find(store: Store, keys: SessionKeys, name: str) -> Branch:
    """Waits for the replicas, since a failover could undo a choice or give the id to another branch."""
    number = number_of(name)
    found = await list_branches(store, keys, number - 1, 1, confirm=True) if number else []
    if not found:
        raise NotFound(
            f"Session {keys.session!r} has no branch {str(name)[:60]!r}: it is unknown. List its branches."
        )
    if found[0].purpose != "variant":
        raise Refused(
            "invalid_prompt",
            f"Branch {name} ({found[0].purpose}) is {found[0].status}. Only variants are yours to decide.",
        )
    return found[0]


def _ruled_out(session: str, choice: Choice, first: Choice) -> Refused:
    wanted, done = ("committed" if each.commits else "discarded" for each in (choice, first))
    which = "it" if first.branch == choice.branch else "another variant"
    return Refused(
        "settled_branch",
        f"Branch {choice.branch} of session {session!r} cannot be {wanted}: {which} was {done} first. "
        f"That choice of {first.branch} is pending, and holds once a worker acts on it.",
    )


def _refusal(session: str, branch: Branch, wanted: str) -> Refused:
    why = (
        "is committed"
        if branch.status == "committed"
        else _WHY.get(branch.reason or "", f"is {branch.status}")
    )
    why = f"has failed ({branch.reason})" if branch.status == "failed" else why
    way_out = " Try the variants again." if branch.reason in ("stale", "expired") else ""
    kind: FailureKind = "stale_branch" if branch.reason == "stale" else "settled_branch"
    return Refused(
        kind, f"Branch {branch.id} of session {session!r} {why}, so it cannot be {wanted}.{way_out}"
    )
