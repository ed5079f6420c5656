"""One leased session, advanced until it needs no worker: decide, commit, start the effects, repeat."""

import time
from collections.abc import Callable, Sequence

from wakeline.kernel.decide import decide
from wakeline.kernel.inputs import Draining, Input, TakenOver
from wakeline.kernel.log.commands import ToolReport
from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.events import AssistantMessage, RunEnded, ToolExecuted, ToolStarted
from wakeline.kernel.run.lifecycle import SUSPECT_CRASHES
from wakeline.kernel.run.needs import Due, is_met, need_of, next_due, next_timer, next_to_start
from wakeline.kernel.state.checkpoints import checkpoint_in
from wakeline.kernel.state.state import State
from wakeline.kernel.step import Step
from wakeline.store.connection.link import CommandError
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.scheduling.leases import Lease
from wakeline.store.scheduling.tenant_queues import place_of
from wakeline.store.sessions import checkpoints
from wakeline.store.sessions.commit import Batch, CommitResult, commit
from wakeline.store.sessions.log import set_aside
from wakeline.workers.common.logs import log, whereabouts
from wakeline.workers.runtime.services import Services
from wakeline.workers.sessions import listeners
from wakeline.workers.sessions.effects import Effects
from wakeline.workers.sessions.inbox_reader import InboxReader
from wakeline.workers.sessions.loading import load
from wakeline.workers.versions.bound_agent import BoundAgent
from wakeline.workers.versions.catalog import Catalog

_SUSPECT_WAIT_MS = 250
_PASSED_ON_WAIT_MS = 1000
_PROGRESS = (AssistantMessage, ToolExecuted, RunEnded)


class SessionRunner:
    def __init__(
        self,
        services: Services,
        catalog: Catalog,
        lease: Lease,
        suspects: set["SessionRunner"],
        news: Sequence[Input],
        must_give_way: Callable[["SessionRunner", str, int], bool],
    ) -> None:
        """`suspects` are the worker's sessions that may have killed other workers: one at most."""
        self.lease = lease
        self.mailbox = InboxReader(services.store, lease)
        self._may_start = lease.may_start
        self._must_give_way = must_give_way
        self._services = services
        self._catalog = catalog
        self._suspects = suspects
        self._wakeup = Wakeup()
        self._effects = Effects(services, catalog, lease, self._wakeup.set, self.lose)
        self._state = State()
        self._position = Position()
        self._news = list(news)
        self._unstored: list[Input] = []
        self._is_asking = False
        self._crashes = 0
        self._rest_ms = 0
        self._is_draining = False
        self._is_leaving = False
        self._is_lost = False

    def nudge(self) -> None:
        """There may be a new command in the inbox."""
        self.mailbox.has_mail = True
        self._wakeup.set()

    def drain(self) -> None:
        """Finish the effects in flight, then give the session up."""
        self._is_draining = True
        self._news.append(Draining())
        self._wakeup.set()

    def leave(self) -> None:
        """Give the session up now. To the next holder, what was in flight is lost as in a crash."""
        self._is_leaving = True
        self._wakeup.set()

    def lose(self) -> None:
        self._is_lost = True
        self._wakeup.set()

    async def hold(self) -> None:
        whereabouts.set((self.lease.keys.session, None))
        try:
            verdict = await self._hold_until_verdict()
            if self.mailbox.is_deleted:
                log.info("The session was deleted.")
            elif verdict is CommitResult.FENCED:
                self._services.metrics.leases_lost.inc()
                log.warning("The lease was lost, and the session is left to its new holder.")
        except Exception:
            log.exception("The session could not be advanced. It is tried again when its lease runs out.")
        finally:
            self._suspects.discard(self)
            self._abandon_effects()
            self._effects.close()

    async def _hold_until_verdict(self) -> CommitResult:
        crash, damage = self.lease.token if self.lease.taken_over else "", None
        while True:
            try:
                mail = await self.mailbox.read(crash, from_start=True)
            except CommandError as error:
                await set_aside(self._services.store, self.lease.keys)
                damage = f"The session's keys are damaged. {error}"
                mail = await self.mailbox.read(crash, from_start=True)
            if mail.is_newer_format:
                log.warning("The session was written by a newer release, and is left to a newer worker.")
                self._position = mail.position
                return await self._release(_PASSED_ON_WAIT_MS)
            self._state, self._position, news = await load(self._services.store, self.lease, mail, damage)
            self._news += news
            self._is_asking = bool((run := self._state.run) and run.asks and not run.parent)
            self._note_crashes(mail.crashes, taken_over=bool(crash))
            self.mailbox.take_in(mail, self._news)
            try:
                verdict = await self._advance()
            except CommandError as error:
                if damage:
                    raise
                verdict, damage = CommitResult.CONFLICT, f"The session's keys are damaged. {error}"
            if verdict is not CommitResult.CONFLICT:
                return verdict
            log.warning("The log is not as this worker left it, so it is read again.")
            self._abandon_effects()
            crash, self._news = "", [Draining()] if self._is_draining else []

    async def _advance(self) -> CommitResult:
        clock, mailbox = self._services.store.clock, self.mailbox
        while not self._is_lost:
            if mailbox.has_mail or (mailbox.more_prompts and not mailbox.prompt_ids):
                mailbox.take_in(await mailbox.read(), self._news)
                if mailbox.is_deleted:
                    break
            before = self._state
            self._unstored = self._effects.take_results()
            happened, self._news = self._unstored + self._news, []
            step = self._decide(happened, clock.now_ms())
            self._state = state = step.state
            self._effects.keep_only(wanted := state.wanted)

            way_on = None if state.pending else await self._way_on(state)
            if trace := self._effects.trace:
                trace.before_commit(step, before)
            verdict = await self._commit(step, way_on)
            if verdict is CommitResult.HELD:
                self._effects.start(step.effects, step.events, self._position.seq, before)
                if step.has_compacted:
                    saved = checkpoint_in(step.events, before, self._position)
                    self._services.spawn(checkpoints.save(self._services.store, self.lease, saved))
            elif verdict is CommitResult.LEASE_OVER:
                self._effects.start((), step.events, self._position.seq, before)
                return verdict
            else:
                return verdict
            if self._is_leaving:
                self._abandon_effects()
                return await self._release(0)
            if way_on is None or isinstance(way_on, str):
                if wanted and not (mailbox.more_prompts and not mailbox.prompt_ids):
                    ends_ms = next_timer(state, step.now_ms)
                    await self._wakeup.wait(None if ends_ms is None else (ends_ms - clock.now_ms()) / 1000)
            elif isinstance(way_on, BoundAgent):
                self._effects.switch_to(way_on)
            else:
                self._news.append(way_on)
        return CommitResult.FENCED

    def _decide(self, happened: Sequence[Input], now_ms: int) -> Step:
        """A claim gives a session one turn. Each further run starts only if nobody has a better right."""
        before, rules = self._state, self._effects.served.rules
        step = decide(before, happened, rules, now_ms)
        if run := step.state.run:
            self.lease.tenant = run.tenant or ""
        if run and step.waits_ms and not (before.run and before.run.id == run.id):
            may_start, self._may_start = self._may_start, False
            if not may_start and self._must_give_way(self, self.lease.tenant, run.priority):
                step = decide(before, happened, rules, now_ms, gives_way=True)
        return step

    async def _way_on(self, state: State) -> BoundAgent | Input | str | None:
        """If the session needs another agent or version: what to go on with, or the queue to leave it in."""
        rules = self._effects.served.rules
        need = need_of(state, rules)
        if need is None or state.draining or is_met(need, rules):
            return None
        return await self._catalog.meet(need, self.lease.keys.partition)

    def _due(self, step: Step, queue: str | None) -> Due | None:
        due, run = next_due(step.state, step.rules, step.now_ms), step.state.run
        if due is None:
            return None
        # A live-only agent has no queue, and a queue's own workers must not pass a session round and round.
        name = queue or (self.lease.agent if run and not run.replayable else due.agent)
        rest_ms = _PASSED_ON_WAIT_MS if queue == self.lease.queue != self.lease.agent else self._rest_ms
        return Due(name, max(due.at_ms, step.now_ms + rest_ms) if rest_ms else due.at_ms)

    async def _commit(self, step: Step, way_on: BoundAgent | Input | str | None) -> CommitResult:
        state, run, mailbox = step.state, step.state.run, self.mailbox
        batch = Batch(step.events, step.now_ms, run.id if run else "", letters=step.letters)
        batch.last_signal = 0 if state.given else mailbox.last_signal
        if (is_asking := bool(run and run.asks and not run.parent)) != self._is_asking:
            batch.is_asking = is_asking
        for _ in step.waits_ms:
            batch.last_prompt, batch.prompts = mailbox.prompt_ids.popleft(), batch.prompts + 1
        if self._services.store.link.replicated:
            batch.confirm = any(
                type(event) is ToolStarted and event.effect != "read" for event in step.events
            )
        if self._crashes and any(isinstance(event, _PROGRESS) for event in step.events):
            batch.progress, self._crashes = True, 0
            self._suspects.discard(self)
        if not state.wanted and (state.queue or not mailbox.more_prompts) and isinstance(way_on, str | None):
            batch.release_if_seen, batch.due = mailbox.seen, self._due(step, way_on)
            if batch.due and (prompt := next_to_start(state)) and batch.due.at_ms == prompt.accepted_ms:
                batch.place = place_of(prompt)
        elif not step.events and not batch.last_signal:
            return CommitResult.HELD
        sent = time.monotonic()
        verdict, position, posted = await commit(self._services.store, self.lease, self._position, batch)
        self._services.metrics.commit_seconds.observe(time.monotonic() - sent)
        if verdict is CommitResult.HELD or verdict is CommitResult.LEASE_OVER:
            self._position, self._is_asking, self._unstored = position, is_asking, []
            mailbox.last_signal -= batch.last_signal
            self._catalog.forget_live(step.events)
            if step.waits_ms:
                self._effects.served.metrics.count_waits(step.waits_ms)
            listeners.write_log(step.events)
            if trace := self._effects.trace:
                trace.after_commit(step.events, state)
        elif verdict is CommitResult.FENCED:
            self._services.metrics.fenced_writes.inc()
        if verdict is CommitResult.LEASE_OVER and step.gives_way:
            self._services.metrics.slots_given_up.inc()
        if verdict is CommitResult.HELD and posted != mailbox.seen:
            self.nudge()
        return verdict

    async def _release(self, wait_ms: int) -> CommitResult:
        """Give the lease up whatever the inbox holds, and leave the session due."""
        store, verdict = self._services.store, CommitResult.HELD
        while verdict is CommitResult.HELD:
            now_ms = store.clock.now_ms()
            batch = Batch(
                (), now_ms, release_if_seen=self.mailbox.seen, due=Due(self.lease.queue, now_ms + wait_ms)
            )
            verdict, _, self.mailbox.seen = await commit(store, self.lease, self._position, batch)
        return verdict

    def _note_crashes(self, crashes: int, *, taken_over: bool) -> None:
        self._crashes = crashes
        if taken_over:
            self._services.metrics.takeovers.inc()
            self._news.append(TakenOver(crashes))
        if crashes < SUSPECT_CRASHES:
            return
        if self._suspects - {self}:
            # Two suspects on one worker would share the blame for its death.
            self._rest_ms = _SUSPECT_WAIT_MS
            self.drain()
        else:
            self._suspects.add(self)

    def _abandon_effects(self) -> None:
        """A `write` tool's result that this worker could not store goes to the next holder."""
        results, self._unstored = self._unstored + self._effects.abandon(), []
        for result in results:
            if type(result) is ToolReport and result.outcome != "unknown":
                spec = self._effects.served.rules.tools.get(result.tool)
                if spec and spec.effect == "write":
                    self._services.spawn(self._services.hand_in(self.lease.keys.session, result))
