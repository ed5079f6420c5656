"""A workflow's function in this worker's memory. It follows the log, so a replay is no special case."""

import asyncio
import sys
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

from wakeline.kernel.inputs import WorkflowAdvanced
from wakeline.kernel.log.events import Event, RunStarted, ToolExecuted
from wakeline.kernel.state.state import State
from wakeline.kernel.state.workflow_state import Ending, Raised, Returned, Stopped
from wakeline.kernel.types.errors import StepFailed
from wakeline.kernel.types.failures import FailureKind
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import text_of
from wakeline.kernel.types.times import ms_of
from wakeline.workers.common.logs import log
from wakeline.workers.tools.converter import Mismatch
from wakeline.workers.workflows import failures
from wakeline.workers.workflows.entries import Ask, Entry, Outcome
from wakeline.workers.workflows.journal import Journal, Nondeterministic
from wakeline.workers.workflows.loop import ONLY_STEPS, Loop

_BASE_BYTES, _TASK_BYTES = 16 << 10, 4 << 10
_MAX_MESSAGE = 2000
_UPDATES_PER_TURN = 50


class Execution:
    """`main` makes the function's coroutine. `file` is the function's, for saying where it went wrong."""

    def __init__(
        self,
        main: Callable[["Execution"], Coroutine[Any, Any, Returned | Stopped]],
        file: str,
        state: State,
        limits: Limits,
    ) -> None:
        workflow, run = state.workflow, state.run
        assert workflow is not None and run is not None
        self.limits, self.now_ms = limits, 0
        self.loop: Loop = Loop(self._note_error)  # type: ignore[abstract]
        self.journal = Journal(run.id, workflow, limits)
        self.awaited: dict[str, Ask] = {}
        """The steps that it waited for at its last report, by call."""
        self._origin, self._file = workflow.origin, file
        self._steps, self._value_bytes = 0, sum(len(each.text) for each in state.conversation.history[-1:])
        self._is_cancelled = False
        self._ending: Ending | None = None
        self._main = self.loop.start(main(self), "")

    @property
    def size(self) -> int:
        """A guess at its memory, which takes it that the function keeps every value."""
        arguments = sum(ask.size for ask in self.awaited.values())
        return _BASE_BYTES + len(self.loop.tasks) * _TASK_BYTES + self._value_bytes + arguments

    def see(self, events: Iterable[Event], at_ms: int = 0) -> None:
        """Take in the log's next events. `at_ms` is the time of those that are not read from it."""
        try:
            for event in events:
                if self.now_ms:
                    self.journal.see(event, ms_of(event.at) if event.at else at_ms)
                elif type(event) is RunStarted and event.run == self._origin:
                    self.now_ms = ms_of(event.at) if event.at else at_ms
        except Nondeterministic as error:
            self._stop("nondeterministic", str(error))

    async def catch_up(self) -> None:
        """Hand the results over one at a time, and after each let the function run as far as it can."""
        if self.loop.is_busy:
            await self._settle()
        for count, (_, at_ms, entry, outcome) in enumerate(self.journal.updates(), 1):
            if self._ending:
                return
            if entry is None or outcome is None:
                self.now_ms, self._is_cancelled = at_ms, True
                self._main.cancel()
            elif entry.is_awaited:
                self.now_ms = at_ms
                self._hand_over(entry, outcome)
            await self._settle()
            if not count % _UPDATES_PER_TURN:
                await asyncio.sleep(0)

    def report(self, now_ms: int) -> WorkflowAdvanced:
        """What the function wants, now that it has seen the whole log."""
        try:
            if self._ending is None and self.loop.tasks:
                return self._waiting(now_ms)
            self._ending = self._ending or self._outcome()
        except Nondeterministic as error:
            self._stop("nondeterministic", str(error))
        return WorkflowAdvanced(ending=self._ending)

    def step(
        self, label: str, ask: Ask, check: Callable[[], object] | None = None
    ) -> Coroutine[Any, Any, Any]:
        """A step is named as it is called, so that it keeps its name if others join its `gather`.

        `check` may raise, and is left out for a step that the log has.
        """
        if self.loop.is_closed() and asyncio._get_running_loop() is not self.loop:
            return asyncio.sleep(0)  # Python is closing it. To raise would spin a loop that catches all.
        self._note_error(sys.exception())
        return self._perform(self.loop.current.next_name(label), ask, check)

    async def _perform(self, name: str, ask: Ask, check: Callable[[], object] | None) -> Any:
        if check and not self.journal.has(name):
            try:
                check()
            except StepFailed:
                await asyncio.sleep(0)  # Or a loop that tries again would block the worker.
                raise
        self._steps += 1
        future = self.loop.create_future()
        try:
            self.journal.claim(name, ask, future)
        except Nondeterministic as error:
            self._stop("nondeterministic", str(error))
        try:
            return await future
        finally:
            self.journal.release(name, ask)

    async def _settle(self) -> None:
        await self.loop.settle()
        if misuse := self.loop.misuse:
            self._stop("workflow", f"{misuse}{failures.place_of(misuse, self._file)}")

    def _hand_over(self, entry: Entry, outcome: Outcome) -> None:
        assert entry.ask is not None and entry.future is not None
        self._value_bytes += len(text_of(outcome.content)) if type(outcome) is ToolExecuted else 0
        try:
            entry.future.set_result(entry.ask.read(outcome))
        except (StepFailed, failures.SignalTimeoutError) as error:
            self._note_error(error)
            entry.future.set_exception(error)
        except Exception as error:
            # Raising this in the function could set off the compensation of a step that has succeeded.
            cause = error if isinstance(error, Mismatch) else f"checking it raised {type(error).__name__}"
            message = f"The value of {entry.name} does not fit its type: {cause}. Fix the hint, and resume."
            self._stop("nondeterministic" if outcome.seq else "workflow", message)

    def _stop(self, kind: FailureKind, message: str) -> None:
        self._ending = self._ending or Stopped(kind, storable_text(message[:_MAX_MESSAGE]))
        self.loop.is_halted = True

    def _waiting(self, now_ms: int) -> WorkflowAdvanced:
        steps, self.awaited = self.journal.requests(now_ms)
        if not (self.awaited or self.journal.has_queued):
            self._stop("workflow", f"The workflow's function waits for what will never come. {ONLY_STEPS}")
        specs = {call: ask.spec for call, ask in self.awaited.items() if ask.spec}
        return WorkflowAdvanced(steps, specs, self.journal.given_up(is_parked=not specs), self._ending)

    def _outcome(self) -> Ending:
        try:
            ending: Returned | Stopped = self._main.result()
        except BaseException as error:
            if is_cancel := self._is_cancelled and self._main.cancelled():
                self.journal.check_claimed("is cancelled")
            else:
                log.error("The workflow's function raised an exception.", exc_info=error)
            message = storable_text(failures.described(error, self._file)[:_MAX_MESSAGE])
            if self.journal.has_unclaimed:
                # New code has broken down before the log's end, so the children are not its to cancel.
                return Stopped("workflow", message)
            return Raised(message, is_cancel, failures.has_later_step(error, self._steps))
        if type(ending) is Returned:
            self.journal.check_claimed("returns")
        return ending

    def _note_error(self, error: BaseException | None) -> None:
        failures.note_steps(error, self._steps)
