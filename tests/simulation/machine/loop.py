"""An event loop with a fake clock, on which many processes run, freeze and die."""

import asyncio
import contextvars
import heapq
import itertools
from collections import deque

EPOCH_MS = 1_900_000_000_000
_STEP_SECONDS = 0.00002
_MOST_STEPS = 2_000_000

current = contextvars.ContextVar("process", default=None)


class Process:
    """Owns the callbacks that are scheduled from it. After `fuse` more of them, `on_fuse` is called."""

    def __init__(self, loop, name):
        self.name = name
        self.is_dead = False
        self.is_frozen = False
        self.fuse, self.on_fuse = 0, None
        self.held_back = []
        self._loop = loop

    def start(self, work):
        context = contextvars.Context()
        context.run(current.set, self)
        return self._loop.create_task(work, context=context)

    def thaw(self):
        self.is_frozen = False
        self._loop.ready += self.held_back
        self.held_back = []


class Loop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.now = 0.0
        self.ready = deque()
        self.unhandled = []
        self.processes = []
        self._timers = []
        self._numbers = itertools.count()
        self._tasks = {}

    def process(self, name):
        self.processes.append(Process(self, name))
        return self.processes[-1]

    def run(self, work):
        asyncio._set_running_loop(self)
        try:
            task = self.create_task(work, context=contextvars.Context())
            self._run_until(task.done)
            return task.result()
        finally:
            asyncio._set_running_loop(None)

    def wind_up(self):
        """Let all tasks end, those of dead processes too, so that none is left to the collector."""

        async def cancel_all():
            while others := [task for task in self._tasks if task is not asyncio.current_task()]:
                for task in others:
                    task.cancel()
                await asyncio.sleep(0.01)

        for process in self.processes:
            process.is_dead, process.fuse = False, 0
            process.thaw()
        self.run(cancel_all())

    def _run_until(self, is_done):
        ready, timers = self.ready, self._timers
        for _ in range(_MOST_STEPS):
            if is_done():
                return
            if not ready:
                self.now = max(self.now, timers[0][0])
            while timers and timers[0][0] <= self.now:
                ready.append(heapq.heappop(timers)[2])
            handle = ready.popleft()
            if handle._cancelled:
                continue
            process = handle._context.get(current)
            if process and (process.is_dead or process.is_frozen):
                process.held_back.append(handle)
                continue
            self.now += _STEP_SECONDS
            handle._run()
            if process and process.fuse:
                process.fuse -= 1
                if not process.fuse:
                    process.on_fuse()
        raise RuntimeError("something spins")

    def time(self):
        return self.now

    def call_soon(self, callback, *arguments, context=None):
        self.ready.append(handle := asyncio.Handle(callback, arguments, self, context))
        return handle

    call_soon_threadsafe = call_soon

    def call_at(self, when, callback, *arguments, context=None):
        handle = asyncio.TimerHandle(when, callback, arguments, self, context)
        heapq.heappush(self._timers, (when, next(self._numbers), handle))
        return handle

    def call_later(self, delay, callback, *arguments, context=None):
        return self.call_at(self.now + delay, callback, *arguments, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, work, **settings):
        task = asyncio.Task(work, loop=self, **settings)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop, context=contextvars.Context())
        return task

    def call_exception_handler(self, context):
        self.unhandled.append(context)

    def get_debug(self):
        return False

    def is_running(self):
        return True

    def is_closed(self):
        return False

    def _timer_handle_cancelled(self, handle):
        pass
