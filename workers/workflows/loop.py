"""The event loop of one workflow's function.

It has no clock, sockets or threads, and runs callbacks strictly in order. So `gather`, `TaskGroup` and locks
take the same course whenever the same results are handed over in the same order.
"""

import asyncio
import inspect
import sys
from collections import Counter, deque
from collections.abc import Callable
from contextvars import Context
from typing import Any, NoReturn

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common.logs import log

ONLY_STEPS = "A workflow can await only its steps. Use `flow.sleep` to wait, and a tool for anything outside."
_CALLBACKS_PER_TURN = 500
_MAX_CALLBACKS = 1_000_000
_CLEAN_UP_ROUNDS = 100


class Misuse(BaseException):
    """The function has done what cannot be replayed. No `except Exception` may go on, or try it for ever."""


class Task(asyncio.Task[Any]):
    """`path` names it by how it was created. Its hash is its number, so a set of tasks has a fixed order."""

    def __init__(self, coroutine: Any, loop: "Loop", path: str, number: int, **options: Any) -> None:
        self.path, self._number, self._counts = path, number, Counter[str]()
        self.owner: Task | None = None
        """The nearest task above it that has not ended."""
        self.owned: dict[Task, None] = {}
        super().__init__(coroutine, loop=loop, **options)
        asyncio._unregister_task(self)  # Those of all workflows would collide in asyncio's own set.

    def __hash__(self) -> int:
        return self._number

    def next_name(self, label: str) -> str:
        self._counts[label] += 1
        return f"{self.path}{label}#{self._counts[label]}"


class Loop(asyncio.AbstractEventLoop):
    """`on_error` is told of each exception that ends a task, or is being handled when one is created."""

    def __init__(self, on_error: Callable[[BaseException | None], None]) -> None:
        self.tasks: dict[Task, None] = {}
        self.misuse: Misuse | None = None
        self.is_halted = False
        self._on_error: Callable[[BaseException | None], None] | None = on_error
        """None once it is closed."""
        self._ready: deque[asyncio.Handle] = deque()
        self._created = 0

    @property
    def current(self) -> Task:
        task = asyncio.current_task(self) if asyncio._get_running_loop() is self else None
        if not isinstance(task, Task):
            raise SetupError(
                "`flow` works only in its workflow's function, and in the tasks that this starts."
            )
        return task

    @property
    def is_busy(self) -> bool:
        return bool(self._ready) and not self.is_halted

    async def settle(self) -> None:
        """Run until every task waits. The worker's other sessions get a turn now and then."""
        for _ in range(_MAX_CALLBACKS // _CALLBACKS_PER_TURN):
            self._run(_CALLBACKS_PER_TURN)
            if not self.is_busy:
                return
            await asyncio.sleep(0)
        self.misuse = Misuse("The workflow's function goes round in a loop that takes no step.")

    def start(self, coroutine: Any, path: str, owner: Task | None = None, **options: Any) -> Task:
        self._created += 1
        task = Task(coroutine, self, path, self._created, **options)
        self.tasks[task] = None
        if owner:
            task.owner, owner.owned[task] = owner, None
        task.add_done_callback(self._on_done)
        return task

    def close(self) -> None:
        """Unwind the tasks. A `finally` runs, but a step that it asks for is only cancelled in turn."""
        self._on_error = None
        for _ in range(_CLEAN_UP_ROUNDS):
            if not self.tasks:
                return
            for task in list(self.tasks):
                task.cancel()
            self.is_halted = False
            self._run(len(self._ready))

    def refuse(self, what: str, way_out: str = ONLY_STEPS) -> NoReturn:
        """The run stops even if the function catches this, since it would not do the same on a replay."""
        error = Misuse(f"The workflow's function {what}. {way_out}")
        self.misuse, self.is_halted = self.misuse or error, True
        raise error

    def create_task(self, coro: Any, **options: Any) -> Task:
        creator, frame = self.current, getattr(coro, "cr_frame", None)
        if self._on_error:
            self._on_error(sys.exception())
        if frame and frame.f_globals.get("__package__") == __package__:
            return self.start(coro, creator.path, creator, **options)  # A step has its name already.
        if _is_called_by_as_completed():
            coro.close()
            self.refuse(
                "gives coroutines to `as_completed`, which starts them in any order", "Give it tasks."
            )
        return self.start(coro, creator.next_name("task") + "/", creator, **options)

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if self._on_error:
            log.warning("In a workflow: %s", context["message"], exc_info=context.get("exception"))

    def get_debug(self) -> bool:
        return False

    def is_closed(self) -> bool:
        return self._on_error is None

    def is_running(self) -> bool:
        return True

    def _run(self, most: int) -> None:
        """Run callbacks as the thread's running loop, in the place of the worker's."""
        outer = asyncio.get_running_loop()
        if task := asyncio.current_task(outer):
            asyncio._leave_task(outer, task)
        asyncio._set_running_loop(self)
        try:
            while self._ready and (most := most - 1) >= 0 and not self.is_halted:
                if not (handle := self._ready.popleft()).cancelled():
                    handle._run()
        except (SystemExit, KeyboardInterrupt):
            pass  # Its task has the exception too.
        finally:
            asyncio._set_running_loop(outer)
            if task:
                asyncio._enter_task(outer, task)

    def _on_done(self, task: Any) -> None:
        """Once the function has ended, the tasks that it leaves are cancelled, unless they are unwinding."""
        del self.tasks[task]
        if owner := task.owner:
            del owner.owned[task]
        for each in task.owned:
            each.owner = owner
            if owner:
                owner.owned[each] = None
            elif not each.cancelling():
                each.cancel()
        if self._on_error:
            self._on_error(task._exception)  # After `exception()`, asyncio would not report a lost one.


def _is_called_by_as_completed() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "asyncio.tasks"):
        if frame.f_code.co_qualname.startswith(("as_completed", "_AsCompletedIterator")):
            return True
        frame = frame.f_back
    return False


def _refusing(name: str) -> Callable[..., NoReturn]:
    return lambda loop, *_, **__: loop.refuse(f"uses a timer, I/O or a thread (`loop.{name}`)")


for _name in vars(asyncio.AbstractEventLoop).keys() - vars(Loop).keys():
    if not _name.startswith("_"):
        setattr(Loop, _name, _refusing(_name))
