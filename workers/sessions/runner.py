"""Advances one leased session until it needs no worker: decide, commit, start the effects, repeat."""

import math
import time
from collections.abc import Sequence
from typing import Protocol

from wakeline.kernel.decide import decide, go_on
from wakeline.kernel.inputs import Draining, Input, TakenOver
from wakeline.kernel.log.formats import FORMAT
from wakeline.kernel.run.lifecycle import SUSPECT_CRASHES
from wakeline.kernel.run.needs import next_timer
from wakeline.kernel.state.state import State
from wakeline.kernel.step import Due, Release, Step
from wakeline.kernel.types.errors import NewerFormat
from wakeline.store.archive import location
from wakeline.store.connection.bucket import ArchiveAway
from wakeline.store.connection.link import CommandError
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.scheduling.leases import Lease
from wakeline.store.sessions.commit import CommitResult, Taken, commit
from wakeline.store.sessions.inbox import InboxPage
from wakeline.store.sessions.log import set_aside
from wakeline.workers.common.logs import log, log_context
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions.cache import SessionCache
from wakeline.workers.sessions.effects import Effects
from wakeline.workers.sessions.inbox_reader import InboxReader
from wakeline.workers.sessions.session_log import SessionLog
from wakeline.workers.sessions.tenant_limits import TenantLimits
from wakeline.workers.sessions.workflow_driver import ParkedFunctions, WorkflowDriver
from wakeline.workers.versions.catalog import Catalog

_SUSPECT_REST_MS = 250
_LEAST_ARCHIVE_WAIT_SECONDS, _MOST_ARCHIVE_WAIT_SECONDS = 1, 15


class Scheduler(Protocol):
    """What a runner asks of the worker's pool."""

    cache: SessionCache
    parked_functions: ParkedFunctions
    tenant_limits: TenantLimits

    def must_give_way(self, runner: "SessionRunner", tenant: str, priority: int) -> bool: ...

    def has_other_suspect(self, runner: "SessionRunner") -> bool: ...


class SessionRunner:
    def __init__(
        self, services: Services, catalog: Catalog, pool: Scheduler, lease: Lease, inputs: Sequence[Input]
    ) -> None:
        self.lease = lease
        self.inbox = InboxReader(services.store, lease)
        self._services, self._pool = services, pool
        self._log = SessionLog(services, pool.cache, lease)
        self._wakeup = Wakeup()
        self._effects = Effects(services, catalog, lease, self._wakeup.set, self.lose)
        self._inputs = list(inputs)
        self._workflow: WorkflowDriver | None = None
        self.is_draining = self._is_leaving = self._is_lost = False

    def notify(self) -> None:
        """Wake the runner, because there may be a new command in the inbox."""
        self.inbox.has_new = True
        self._wakeup.set()

    def add_input(self, new_input: Input) -> None:
        """Pass an input to the next step, whenever that comes."""
        self._inputs.append(new_input)

    def drain(self, rest_ms: int = 0) -> None:
        """Finish the effects in flight, then give the session up."""
        self.is_draining = True
        self._inputs.append(Draining(rest_ms=rest_ms))
        self._wakeup.set()

    def leave(self) -> None:
        """Give the session up now. To the next worker, what was in flight is lost as in a crash."""
        self._is_leaving = True
        self._wakeup.set()

    def abandon_jobs(self) -> None:
        self._effects.abandon()

    def lose(self) -> None:
        self._is_lost = True
        self._wakeup.set()

    async def run(self) -> None:
        log_context.set((self.lease.keys.session, None))
        try:
            result = await self._load_and_advance()
            if self._workflow and result is CommitResult.LEASE_OVER:
                self._workflow.park()
            if self.inbox.is_deleted:
                log.info("The session was deleted.")
            elif result is CommitResult.FENCED:
                self._services.metrics.leases_lost.inc()
                log.warning("The lease was lost, and the session is left to its new holder.")
        except Exception:
            log.exception("The session could not be advanced. It is tried again when its lease runs out.")
        finally:
            self._effects.close()
            self._log.close()
            if self._workflow:
                self._workflow.close()

    async def _load_and_advance(self) -> CommitResult:
        crash, damage = self.lease.token if self.lease.taken_over else "", None
        while True:
            try:
                page = await self.inbox.read(crash, from_start=True)
            except CommandError as error:
                await set_aside(self._services.store, self.lease.keys)
                damage = f"The session's keys are damaged. {error}"
                page = await self.inbox.read(crash, from_start=True)
            try:
                result = await self._advance(await self._load(page, damage, is_takeover=bool(crash)))
            except ArchiveAway as fault:
                return await self._wait_for_archive(fault)
            except CommandError as error:
                if damage:
                    raise
                result, damage = CommitResult.CONFLICT, f"The session's keys are damaged. {error}"
            if result is not CommitResult.CONFLICT:
                return result
            log.warning("The log is not as this worker left it, so it is read again.")
            self._abandon_work()
            crash, self._inputs = "", [Draining()] if self.is_draining else []

    def _abandon_work(self) -> None:
        self._effects.abandon()
        if self._workflow:
            self._workflow.close()

    async def _wait_for_archive(self, fault: ArchiveAway) -> CommitResult:
        """Give the session up as it is. The longer the outage has lasted, the later the next try."""
        store, result = self._services.store, CommitResult.HELD
        self._abandon_work()
        away_seconds = time.monotonic() - store.bucket.away_since if store.bucket else 0
        seconds = min(max(away_seconds / 2, _LEAST_ARCHIVE_WAIT_SECONDS), _MOST_ARCHIVE_WAIT_SECONDS)
        if await location.note_waiting(store, fault, 2 * _MOST_ARCHIVE_WAIT_SECONDS):
            log.warning("This session waits for the archive, as will others that need it. %s", fault)
        step = Step(State(), self._effects.agent.rules, store.clock.now_ms(), {})
        step.release = Release(Due("", step.now_ms + int(seconds * 1000)))
        # The log has not been read to its end, so only the head has that.
        position, posted = (await self.inbox.read()).position, self.inbox.seen
        while result is CommitResult.HELD:
            last = await commit(store, self.lease, position, step, Taken(seen=posted))
            result, posted = last.result, last.posted
        return result

    async def _load(self, page: InboxPage, damage: str | None, *, is_takeover: bool) -> State:
        try:
            if page.format > FORMAT:
                raise NewerFormat
            state, inputs = await self._log.load(page, damage)
        except NewerFormat:
            self._log.position = page.position
            self._inputs = self.inbox.inputs_of(page._replace(format=max(page.format, FORMAT + 1)))
            return State()
        self._inputs += inputs + self.inbox.inputs_of(page)
        self.lease.crashes = page.crashes
        if is_takeover:
            self._services.metrics.takeovers.inc()
            self._inputs.append(TakenOver(page.crashes))
        # Keep suspected worker-killers apart, or one's crash would count against the other too.
        if page.crashes >= SUSPECT_CRASHES and self._pool.has_other_suspect(self):
            self.drain(_SUSPECT_REST_MS)
        return state

    async def _advance(self, state: State) -> CommitResult:
        clock, effects = self._services.store.clock, self._effects
        while not self._is_lost:
            if self.inbox.must_read:
                page = await self.inbox.read()
                self._inputs += self.inbox.inputs_of(page)
                if self.inbox.is_deleted:
                    break
            now_ms = clock.now_ms()
            if (next_timer(state, self.inbox.complete_ms) or math.inf) <= now_ms:
                self.inbox.has_new = True  # A decision that came in time must win over the expiry.
                continue
            happened, self._inputs = effects.take_results() + self._inputs, []
            step = self._decide(state, happened, now_ms)
            if step.awaits_workflow:
                await self._run_workflow(step)
            effects.before_commit(step)
            state = step.state
            before, result = self._log.position, await self._commit(step)
            if result is CommitResult.HELD and step.queued_ms and self.inbox.has_new:
                # A prompt that was cancelled while it was queued must not get as far as an answer.
                page = await self.inbox.read()
                self._inputs += self.inbox.inputs_of(page)
            if result is CommitResult.HELD or result is CommitResult.LEASE_OVER:
                effects.after_commit(step, self._log.position.seq, is_held=result is CommitResult.HELD)
                self._log.save_if_due()
                if self._workflow:
                    self._workflow.after_commit(step, before, self._log.position, effects.context)
            if result is not CommitResult.HELD:
                return result
            if self._is_leaving:
                await effects.hand_on()
                self._inputs.append(Draining(abandons=True))
            elif overrun := self._pool.tenant_limits.overrun(step):
                self._inputs.append(overrun)
            elif step.need:
                await effects.find_agent(step.need)
            elif state.wanted and not (self.inbox.must_read or step.awaits_workflow or step.awaits_inbox):
                await self._wakeup.wait(step.wake_ms and (step.wake_ms - clock.now_ms()) / 1000)
        return CommitResult.FENCED

    def _decide(self, state: State, happened: Sequence[Input], now_ms: int) -> Step:
        """A claim lets a session start one run. Another starts only if no waiting session comes first."""
        rules, lease, read_ms = self._effects.agent.rules, self.lease, self.inbox.complete_ms
        step = decide(state, happened, rules, now_ms, inbox_read_ms=read_ms)
        if run := step.state.run:
            lease.tenant = run.sender.tenant or ""
        if run and step.queued_ms and not (state.run and state.run.id == run.id):
            may_start, lease.may_start = lease.may_start, False
            if not may_start and self._pool.must_give_way(self, lease.tenant, run.sender.priority):
                step = decide(state, happened, rules, now_ms, gives_way=True, inbox_read_ms=read_ms)
        return step

    async def _run_workflow(self, step: Step) -> None:
        workflow = self._workflow or WorkflowDriver(
            self._services, self._pool.parked_functions, self.lease.keys
        )
        self._workflow = workflow
        go_on(step, await workflow.advance(step, self._log.position, self._effects.context))

    async def _commit(self, step: Step) -> CommitResult:
        taken, metrics, sent = self.inbox.take(step), self._services.metrics, time.monotonic()
        if not (step.events or step.release or taken.consumes_signals):
            return CommitResult.HELD
        result, position, size, posted = await commit(
            self._services.store,
            self.lease,
            self._log.position,
            step,
            taken,
            self._effects.spent_checkpoints(step),
        )
        metrics.commit_seconds.observe(time.monotonic() - sent)
        if size and (result is CommitResult.HELD or result is CommitResult.LEASE_OVER):
            self._log.advance(position, step.state, step.events, size)
        if result is CommitResult.FENCED:
            metrics.fenced_writes.inc()
        if result is CommitResult.LEASE_OVER and step.gives_way:
            metrics.slots_given_up.inc()
        if result is CommitResult.HELD and posted != self.inbox.seen:
            self.notify()
        return result
