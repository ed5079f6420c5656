"""One model call's turn with its provider account: taken before the call, and settled after it."""

import asyncio
import secrets
import time
from collections.abc import Sequence

from wakeline.kernel.effects import CallModel, CheckQueue, QueueRank
from wakeline.kernel.inputs import ModelDeferred, QueueChecked
from wakeline.kernel.log.events import BranchCommitted, BranchEnded, Event, ReasoningDeferred, RunEnded
from wakeline.kernel.run.billing import estimated_usage
from wakeline.kernel.state.state import State
from wakeline.kernel.types.errors import StorageError
from wakeline.kernel.types.messages import Reply, Usage
from wakeline.store.shared import permits
from wakeline.workers.jobs.base import Job, JobContext
from wakeline.workers.models.base import ModelFailure
from wakeline.workers.models.meter import Meter

# A wait up to this long keeps its slot. One that has been in line bears twice as much, to be spared a second.
_PATIENCE_MS = 1500
# A call that starts later than this would crowd the next ones, so it takes a new turn.
_LATE_SECONDS = 0.04
_MOST_BOOKINGS = 3
_USUAL_PAUSE_MS = 1000
# Limits are by the minute, so a longer `Retry-After` is left to the run that got it.
_LONGEST_PAUSE_MS = 60_000


class Permit:
    def __init__(self, job_context: JobContext, effect: CallModel, meter: Meter) -> None:
        self._context, self._effect, self._meter = job_context, effect, meter
        account = job_context.services.accounts.find(meter.account_of(effect.caller.tenant))
        assert account is not None
        self._account = account
        self._call = ""
        self._input = self._reserved = 0
        self._used = 0

    async def wait(self) -> ModelDeferred | None:
        """Returns when the call may start, or else says that it is in line. `end` must follow."""
        services, account = self._context.services, self._account
        rank = self._effect.rank
        if not (account.limits or account.is_slowed or rank.has_waited):
            return None
        self._reserve()
        for _ in range(_MOST_BOOKINGS):
            self.end()
            answer = await self._take(rank)
            if isinstance(answer, permits.InQueue):
                account.calls.discard(self._call)
                self._call = ""
                services.accounts.note_slowed(account.name)
                return ModelDeferred(self._effect.key, account.name, *answer)
            starts, paused_ms = time.monotonic() + answer / 1000, account.paused_ms
            if answer > 0:
                await asyncio.sleep(answer / 1000)
            if time.monotonic() - starts < _LATE_SECONDS and account.paused_ms == paused_ms:
                break
            rank = rank.replace(has_waited=True)
        self._used = self._reserved
        return None

    def count(self, usage: Usage | None, reply: Reply | None = None) -> None:
        """A call that fails or is stopped, and reports no usage, keeps what it reserved."""
        if not self._reserved:
            return
        if reply and not (usage and usage.total_tokens):
            said = estimated_usage(self._effect.request.replace(messages=()), reply.text)
            usage = Usage(self._input, said.output_tokens)
        if usage and usage.total_tokens > 0:
            self._used = self._meter.counted(self._effect.request, usage)
            self._account.usual_output += (usage.output_tokens - self._account.usual_output) / 8

    def slow_the_pool(self, retry_after_ms: int | None, duration_ms: int) -> None:
        services, account = self._context.services, self._account
        now_ms = services.store.clock.now_ms()
        until_ms = now_ms + min(
            _USUAL_PAUSE_MS if retry_after_ms is None else retry_after_ms, _LONGEST_PAUSE_MS
        )
        services.spawn(
            permits.pause(services.store, account.name, account.limits, until_ms, now_ms - duration_ms)
        )
        services.accounts.note_slowed(account.name, until_ms)

    def end(self) -> None:
        call, self._call = self._call, ""
        if call and permits.needs_settling(self._account.limits):
            self._account.calls.discard(call)
            self._context.services.spawn(self._settle(call, self._used))

    def _reserve(self) -> None:
        account, request = self._account, self._effect.request
        most = account.limits and account.limits.tokens_per_minute
        if not most:
            return
        self._input = self._meter.expected_input(request)
        if (least := self._meter.counted(request, Usage(self._input))) > most:
            cure = "Shorten the conversation" if self._input > most else "Lower `max_output_tokens`"
            raise ModelFailure(
                "limit",
                f"The request counts as about {least:,} tokens, and the account {account.name!r} allows "
                f"{most:,} a minute (tokens_per_minute). {cure}, or raise the limit, and resume.",
            )
        output = min(int(account.usual_output), request.max_output_tokens or most)
        self._reserved = min(max(self._meter.counted(request, Usage(self._input, output)), 1), most)

    async def _take(self, rank: QueueRank) -> int | permits.InQueue:
        job_context, effect, account = self._context, self._effect, self._account
        self._call = secrets.token_hex(8)
        if account.limits and account.limits.concurrent_calls:
            account.calls.add(self._call)
        wish = permits.PermitRequest(
            self._call,
            permits.Ticket(job_context.lease.keys.session, effect.key),
            self._reserved,
            _PATIENCE_MS * (1 + rank.has_waited),
            rank,
            may_queue=effect.purpose != "shadow",
        )
        services = job_context.services
        try:
            return await permits.take(
                services.store, account.name, account.limits, wish, services.lease_seconds
            )
        except StorageError as error:
            raise ModelFailure("storage", f"The limits of {account.name!r} are damaged. {error}") from None
        except asyncio.CancelledError:
            # The script may have put it in line. If the run goes on elsewhere, it asks anew.
            services.spawn(permits.leave(services.store, account.name, wish.ticket))
            raise

    async def _settle(self, call: str, tokens: int) -> None:
        await permits.settle(self._context.services.store, self._account.name, call, tokens)
        self._account.wakeup.set()


class CheckQueueJob(Job):
    def __init__(self, job_context: JobContext, effect: CheckQueue) -> None:
        self._account = effect.account
        super().__init__(job_context, effect)

    async def _work(self) -> None:
        services, ticket = self._context.services, permits.Ticket(self._ctx.session, self._key)
        if all(
            each.account_of(self._ctx.tenant) != self._account for each in self._context.served.code.meters
        ):
            # A deploy has moved the model to another account, and nobody may be calling this line.
            await permits.leave(services.store, self._account, ticket)
        self._tell(QueueChecked(self._key, await permits.place(services.store, self._account, ticket)))


def leave_queues(job_context: JobContext, events: Sequence[Event], before: State) -> None:
    """Give up the places of the runs and branches that a stored step has ended."""
    if not (
        before.branches or (before.run and before.run.deferred_on) or ReasoningDeferred in map(type, events)
    ):
        return
    runs = [before.run, *(branch.run for branch in before.branches.values())]
    waiting = {run.key: run.deferred_on for run in runs if run and run.deferred_on}
    own_key = before.run.key if before.run else ""
    for event in events:
        key = event.branch or own_key
        if type(event) is ReasoningDeferred:
            waiting[key] = event.account
        elif waiting and type(event) is BranchCommitted:
            own_key = key if key in waiting else own_key
        elif key in waiting and isinstance(event, RunEnded | BranchEnded):
            ticket = permits.Ticket(job_context.lease.keys.session, key)
            job_context.services.spawn(permits.leave(job_context.services.store, waiting.pop(key), ticket))
