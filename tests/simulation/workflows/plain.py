"""The oracle: a program on plain asyncio, with a stand-in for `Flow` that works each value out itself.

From the record it takes only what the world decides: the order and the times of results, the place of a
cancel, what people, signals and models said, and which tools were hit by a mishap.
"""

import asyncio
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta

from tests.simulation.workflows.programs import MAX_DEPTH, run_program

_REPEATABLE = ("look", "book", "scout", "passing")
_WRITES = ("refund", "transfer", "wire")
_ATTEMPTS = {"book": 3}
ENDS = ("run_succeeded", "run_failed", "run_cancelled")


class StepFailed(Exception):
    def __init__(self, outcome):
        self.outcome = outcome


@dataclass
class Ending:
    """`status` is None if the function has not ended. `dropped` are steps cancelled while it waited."""

    status: str | None = None
    value: object = None
    faults: list = field(default_factory=list)
    dropped: list = field(default_factory=list)


class _Names:
    def __getitem__(self, name):
        return name


class PlainFlow:
    """A step is known by what it calls, and by its word or its seconds."""

    def __init__(self, now):
        self.time, self.asked = now, {}

    async def _step(self, *key):
        self.asked[key] = asyncio.Future(), self.time
        return await self.asked[key][0]

    def waits_for(self, key):
        return key in self.asked and not self.asked[key][0].done()

    def call(self, tool, word):
        return self._step(tool, word)

    def run(self, agent, text):
        return self._step(agent, text)

    def sleep(self, seconds):
        return self._step("sleep", round(seconds, 3))

    def wait_for(self, name, timeout):
        return self._step(name, round(timeout, 3))

    def approval(self, question):
        return self._step("approval", question)

    def now(self):
        return self.time

    async def map(self, function, items, limit, return_exceptions):
        room = asyncio.Semaphore(limit)

        async def one(item):
            await room.acquire()
            try:
                value = await function(item)
            except Exception as error:
                if not return_exceptions:
                    raise
                value = error
            room.release()
            return value

        tasks = [asyncio.create_task(one(item)) for item in items]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION) if tasks else ((), ())
            for task in filter(done.__contains__, tasks):
                task.result()
        except BaseException as cause:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            for task in tasks if isinstance(cause, asyncio.CancelledError) else ():
                if not task.cancelled():
                    task.result()
            raise
        return [task.result() for task in tasks]


def _key(step):
    given = step.arguments
    if step.kind in ("sleep", "wait_for"):
        return given.get("name", "sleep"), given["seconds"]
    [word] = given.values()
    return (step.step.rpartition(":")[2].partition("#")[0] if step.kind != "approval" else "approval"), word


async def _settle():
    """Until no other task can go on."""
    while asyncio.get_running_loop()._ready:
        await asyncio.sleep(0)


def run_plainly(record, text, events):
    """How the program of `text` ends. `events` are its runs', less any cancel that a resume has lifted."""
    oracle = _Oracle(record, text.count(">"))
    with asyncio.Runner() as runner:
        runner.get_loop().set_exception_handler(lambda *_: None)
        return runner.run(oracle.run(text, events))


class _Oracle:
    def __init__(self, record, depth):
        self._record, self._depth = record, depth

    async def run(self, text, events):
        ending, flow, calls, tasks = Ending(), PlainFlow(events[0].at), defaultdict(dict), {}
        loop = asyncio.get_running_loop()
        loop.set_task_factory(lambda _, work, **given: _noted(tasks, asyncio.Task(work, **given)))
        main = asyncio.create_task(run_program(flow, _Names(), self._record.seed, text))
        await _settle()
        for event in events:
            call = calls[getattr(event, "call", None)]
            if event.type == "step_scheduled" and event.reopened:
                for over in ("step_cancelled", "tool_retrying"):
                    call.pop(over, None)
            else:
                call[event.type] = event
            key = "step_scheduled" in call and _key(call["step_scheduled"])
            if event.type == "workflow_cancelled":
                flow.time = event.at
                main.cancel()
            elif event.type == "step_scheduled" and not flow.waits_for(key):
                waited = [each for each in flow.asked if flow.waits_for(each)]
                ending.faults.append(f"has the step {key} at {event.seq}, where the function wants {waited}")
            elif event.type == "step_cancelled" and flow.waits_for(key):
                ending.dropped.append(event)
            elif event.type in ("tool_executed", "tool_blocked") and flow.waits_for(key):
                if "step_cancelled" in call and _is_made_again(key[0], call, event):
                    continue  # A resume makes it again.
                (future, since), flow.time = flow.asked[key], event.at
                try:
                    future.set_result(await self._value(key, call, event, since, ending.faults))
                except (StepFailed, TimeoutError) as error:
                    future.set_exception(error)
            await _settle()
            while main.done() and (left := _left_over(tasks)):
                await _cancel(left)
        if all(task.done() for task in tasks):
            ending.status = "cancelled" if main.cancelled() else "failed" if main.exception() else "succeeded"
            ending.value = None if main.cancelled() else main.exception() or main.result()
        while not all(task.done() for task in tasks):
            await _cancel(tasks)
        return ending

    async def _value(self, key, call, result, since, faults):
        name, word = key
        if isinstance(word, float):
            signal = call["wait_ended"].signal
            if not signal and result.at < since + timedelta(seconds=word):
                faults.append(f"ends {key} early, at {result.seq}")
            if name != "sleep" and not signal:
                raise TimeoutError
            log = self._record.logs[result.session]
            return next((e.data for e in log if e.type == "signal_received" and e.id == signal), None)
        verdict = call.get("approval_decided")
        if name == "approval":
            return verdict.decision == "approve"
        if call["step_scheduled"].kind == "run":
            return await self._answer(name, word, call, result)
        if name == "wire":
            if verdict.decision in ("deny", "expired"):
                raise StepFailed("blocked")
            if verdict.decision == "answer":
                return f"{verdict.by} answers"
            if not isinstance(word := (verdict.arguments or {"word": word})["word"], str):
                raise StepFailed("error")
        if result.outcome == "error" and re.search("given up before|lost the session", repr(result.content)):
            raise StepFailed("error")  # Its worker stopped first. `honest_outcomes` checks that it never ran.
        if result.outcome != "ok" and self._had_mishap(name, call, result):
            raise StepFailed("unknown" if name in _WRITES else result.outcome)
        if name == "reject":
            raise StepFailed("unknown" if result.outcome == "unknown" else "error")
        if result.reconciled:
            return "transfer done"
        return [len(word), f"book done for {word}"] if name == "book" else f"{name} done for {word}"

    def _had_mishap(self, name, call, result):
        """A `write` is `unknown` after any crash. Other tools fail only if every attempt does."""
        if "step_cancelled" in call or (name in _WRITES and result.outcome == "unknown"):
            return True
        attempts = 1 + getattr(call.get("tool_retrying"), "attempt", 0)
        has_failed = result.call in self._record.mishaps or "timed out" in repr(result.content)
        return has_failed and attempts == _ATTEMPTS.get(name, 1)

    async def _answer(self, name, text, call, result):
        if "step_cancelled" not in call and self._depth == MAX_DEPTH:
            raise StepFailed("error")
        if result.outcome == "unknown" and "the run was cancelled" in repr(result.content):
            raise StepFailed("unknown")  # A second cancel came before the hooks had seen the child's result.
        if "child_ended" not in call:
            raise StepFailed(result.outcome if "step_cancelled" in call else "no child")
        log = self._record.logs[call["child_started"].child]
        end = next(event for event in log if event.type in ENDS)
        if name == "program":
            events = [event for event in log if event.type != "user_message"]
            ending = await asyncio.to_thread(run_plainly, self._record, text, events)
            if ending.status == "succeeded" and end.type != "run_cancelled":
                return json.loads(json.dumps(ending.value))
        elif end.type == "run_succeeded":
            return end.output if name == "typed" else end.text
        raise StepFailed("error")


def _is_made_again(name, call, result):
    is_lost = call["step_scheduled"].kind == "call" and getattr(result, "outcome", "") == "unknown"
    return "tool_started" not in call or name in _REPEATABLE or is_lost


def _noted(tasks, task):
    tasks[task] = asyncio.current_task(task.get_loop())
    return task


def _left_over(tasks):
    """Those that nobody has cancelled, and that have no task above them left."""

    def is_owned(task):
        return tasks.get(task) in tasks and (not tasks[task].done() or is_owned(tasks[task]))

    return [task for task in tasks if not (task.done() or task.cancelling() or is_owned(task))]


async def _cancel(tasks):
    for task in list(tasks):
        task.cancel()
    await _settle()
