"""Applies the cancels, decisions and named signals in the prompts stream. Applying one twice does no harm."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from wakeline.kernel.log.commands import Cancel, Decision, NamedSignal
from wakeline.kernel.types.errors import NotFound, Refused, StorageError
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.limits import Limits
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.connection.link import CommandError
from wakeline.store.sessions import inbox, named_signals
from wakeline.store.store import Store
from wakeline.workers.background import decisions
from wakeline.workers.background.entries import Submission


def is_signal(submission: Submission) -> bool:
    return isinstance(submission.command, Cancel | Decision | NamedSignal)


async def apply_all(store: Store, signals: Iterable[Submission], limits: Limits) -> dict[str, Failure | bool]:
    """Sessions go side by side, each in order. By entry id: its failure, or False for an idle cancel."""
    by_session, found = defaultdict(list), {}
    for each in signals:
        by_session[each.session].append(each)

    async def apply_in_order(submissions: list[Submission]) -> None:
        for each in submissions:
            found[each.entry.id] = await _apply(store, each, limits)

    async with asyncio.TaskGroup() as group:
        for submissions in by_session.values():
            group.create_task(apply_in_order(submissions))
    return found


async def _apply(store: Store, submission: Submission, limits: Limits) -> Failure | bool:
    entry, session, address, command = submission
    try:
        match command:
            case Cancel():
                run = command.run or (address.key and await inbox.run_with_key(store, session, address.key))
                return (await inbox.cancel(store, session, entry.id, run))[1]
            case Decision():
                await decisions.decide(store, store.keys.of(session), command, entry.id)
            case NamedSignal():
                await named_signals.post(store, session, command, limits, entry.id)
    except Refused as refusal:
        return Failure(refusal.kind, refusal.message)
    except NotFound as error:
        return Failure("invalid_prompt", str(error))
    except CommandError as error:
        return Failure("storage", f"The keys of session {session!r} are damaged. {error}")
    except ArchiveAway as fault:
        # Only a run or a call that is over, or unknown, is looked for there.
        return Failure("unavailable", f"It names nothing that is open. {fault}")
    except StorageError as error:
        return Failure("storage", str(error))
    return True
