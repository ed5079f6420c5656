"""Rewrites an unfinished session from a backup, so that none of its work continues.

The source may have run its tools after the backup. So every open run and queued prompt is cancelled, by
the first worker that sees it and before that worker can start anything. A delayed prompt is dropped.
Signals stay: they start nothing, and their senders will not send them again.
"""

from collections.abc import Iterator

import msgspec

from wakeline.kernel.log.commands import Cancel, OutboxMessage, Prompt
from wakeline.kernel.log.commits import seal
from wakeline.kernel.log.events import ToolExecuted
from wakeline.kernel.run.call_results import RESTORED_CALL
from wakeline.kernel.run.lifecycle import RESTORED
from wakeline.kernel.types.messages import Text
from wakeline.store.backups import parts
from wakeline.store.backups.parts import Cancelled, Committed, Part, Queued, Signalled, Summary, Undelivered
from wakeline.store.sessions.outbox import DeletedOutcome

# Other signal ids are timestamps, so this one is read first.
_FIRST_SIGNAL = 1


def summary_of(summary: Summary) -> Summary:
    return summary.replace(asking=False, waits_turn=False, due=summary.due and summary.due.replace(at_ms=0))


def opening(summary: Summary) -> Iterator[Part]:
    if summary.run:
        cancel = msgspec.json.encode(Cancel(summary.run, RESTORED))
        yield Signalled(summary.session, _FIRST_SIGNAL, msgspec.Raw(cancel))
        yield Cancelled(summary.session, summary.run, RESTORED)


def in_place_of(part: Part) -> Iterator[Part]:
    if type(part) is Queued:
        yield Cancelled(part.session, part.run, RESTORED)
    if type(part) is parts.Delayed:
        yield parts.Dropped(part.session, part.run, RESTORED)
        if part.to:
            yield Undelivered(part.session, part.to, dropped=DeletedOutcome(part.run, is_dropped=True))
    # A backup may be taken of a session that was restored and that no worker has seen since.
    is_own_cancel = type(part) is Signalled and part.id == _FIRST_SIGNAL
    if not (
        type(part) in (Cancelled, parts.Delayed, parts.CallCheckpoint)
        or is_own_cancel
        or _starts_a_child(part)
    ):
        yield part


def closing(summary: Summary, now_ms: int) -> Iterator[Part]:
    """The open calls of a supplied history have no run to cancel."""
    if summary.open_calls:
        results = [
            ToolExecuted(call=call, tool=tool, outcome="unknown", content=(Text(RESTORED_CALL),))
            for call, tool in summary.open_calls.items()
        ]
        sealed = seal(results, summary.position, now_ms)
        yield Committed(
            summary.session, sealed.position.seq, sealed.position.commit, msgspec.Raw(sealed.body)
        )


def _starts_a_child(part: Part) -> bool:
    if type(part) is not Undelivered or not part.is_message:
        return False
    return isinstance(msgspec.json.decode(part.letter, type=OutboxMessage).command, Prompt)
