"""The calls that wait for a person."""

import asyncio
from datetime import datetime

from wakeline.kernel.log.events import ApprovalRequested
from wakeline.kernel.types.messages import JsonObject, Value
from wakeline.kernel.types.times import time_of
from wakeline.projections import projector
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import index, log
from wakeline.store.store import Store


class Approval(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A call that waits for a person, as `Client.approvals` lists it.

    Attributes:
        session: The session to decide it in.
        run: The run that waits.
        call: The id to pass to `approve`, `deny` or `answer`.
        kind: `approval`, `question` or `client_tool`. Only the first can be approved.
        tool: The tool's name.
        arguments: The call's arguments.
        reason: Why a hook asked, or the question of `flow.approval`.
        child: The delegate's session, if the call comes from it or from one of its descendants.
        version: The version of the agent that has the tool.
        requested: When the wait began.
        until: When the call expires, which counts as a denial.
    """

    session: str
    run: str
    call: str
    kind: str
    tool: str
    arguments: JsonObject
    reason: str
    child: str | None
    version: str
    requested: datetime | None
    until: datetime | None


async def list_approvals(store: Store, *, prefix: str, after: str | None, limit: int) -> list[Approval]:
    """The approvals of up to `limit` sessions, in id order. A child's are listed under its root session."""
    found: list[list[Approval]] = []
    while len(found) < limit:
        ids = await index.asking_ids(store, prefix=prefix, after=after, limit=limit - len(found))
        if not ids:
            break
        by_session = await asyncio.gather(*(approvals_of(store, store.keys.of(each)) for each in ids))
        found += filter(None, by_session)
        after = ids[-1]
    return [each for of_session in found for each in of_session]


async def approvals_of(store: Store, keys: SessionKeys) -> list[Approval]:
    """A session's open approvals. Expired and decided ones are left out, even before a worker logs that."""
    row, _ = await projector.exact_row(store, keys)
    seqs = {row.approvals[call] for call in await log.undecided(store, keys, list(row.approvals))}
    found: list[ApprovalRequested] = []
    while seqs:
        first = min(seqs)
        commit = await log.commit_holding(store, keys, first, hollow=True)
        found += [event for event in commit if event.seq in seqs and type(event) is ApprovalRequested]
        seqs -= {first, *(event.seq for event in commit)}
    now = time_of(store.clock.now_ms())
    return [_approval(event) for event in found if event.until is None or event.until > now]


def _approval(event: ApprovalRequested) -> Approval:
    return Approval(
        session=event.session,
        run=event.run or "",
        call=event.call,
        kind=event.kind,
        tool=event.tool,
        arguments=event.arguments,
        reason=event.reason,
        child=event.child,
        version=event.version,
        requested=event.at,
        until=event.until,
    )
