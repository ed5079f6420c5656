"""`Flow`, through which a workflow's function takes its steps."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable
from datetime import datetime, timedelta
from typing import Any, Concatenate, Literal, ParamSpec, TypeAlias, TypeVar, overload

import msgspec

from wakeline.kernel.log.commands import ToolWait
from wakeline.kernel.log.events import ToolBlocked
from wakeline.kernel.types.errors import SetupError, StepFailed, ToolError
from wakeline.kernel.types.messages import JsonObject, text_of
from wakeline.kernel.types.steps import APPROVAL, APPROVED, SLEEP, WAIT_FOR, WORKFLOW
from wakeline.kernel.types.times import time_of
from wakeline.workers.agents.agent import Agent, Delegate
from wakeline.workers.common.context import ToolContext, signal_wait, timed_wait
from wakeline.workers.tools.decorator import Tool, as_tool
from wakeline.workers.workflows.entries import Ask, Outcome
from wakeline.workers.workflows.execution import Execution
from wakeline.workers.workflows.failures import SignalTimeoutError
from wakeline.workers.workflows.values import TEXT, UNTYPED, AnswerType, ValueType, plain, returned_type

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
Step: TypeAlias = Coroutine[Any, Any, R]


class Flow:
    """The steps that a workflow's function can take. A step that fails raises `StepFailed`.

    Each step is logged under a name made of its task, what it calls and a count. For example,
    `map#1[3]/run:checker#2` is the second run of `checker` for the fourth item of the first `map`. A replay
    gets each logged value at once, in the log's order.

    A run's cancel or deadline interrupts running tools, so a `write` one is then `unknown`, and cancels
    children. If the function cancels a step itself, a running `write` or `idempotent` tool finishes, and no
    new effect starts until it has. Tasks that the function leaves behind are cancelled, and the run ends when
    they have. A `finally` also runs when a worker drops the function from memory, but its steps do not. Nor
    do those in an abandoned async generator, so close it with `contextlib.aclosing`.

    At most `max_calls_per_reply` tools and children are open at once, and as many sleeps and other waits; the
    rest queue. `max_prompt_bytes` bounds a step's arguments and the returned value. A step fails if its value
    is over `max_tool_result_bytes`, or with an archive `max_prompt_bytes`. With over 16 waits open, only
    `Client.approvals` has their details.
    """

    def __init__(self, execution: Execution) -> None:
        self._execution = execution

    @overload
    def call(
        self,
        tool: Callable[Concatenate[ToolContext, P], ToolWait | Awaitable[ToolWait]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Step[Any]: ...

    @overload
    def call(
        self, tool: Callable[Concatenate[ToolContext, P], Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Step[R]: ...

    @overload
    def call(self, tool: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs) -> Step[R]: ...

    @overload
    def call(
        self, tool: Callable[Concatenate[ToolContext, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Step[R]: ...

    @overload
    def call(self, tool: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Step[R]: ...

    def call(self, tool: Any, /, *args: Any, **kwargs: Any) -> Step[Any]:
        """Call a `tool` with these `args` and `kwargs`, under its effect, time-out, retries and approval.

        The value is stored as JSON and read back as the tool's return hint, so validators run on each replay,
        and a union of similar classes needs a tag. A value that does not fit stops the run. What a tool
        yields becomes a list, and a `SecretStr` is refused.
        """
        code, value_type = _tool_of(tool) if isinstance(tool, Hashable) else _tool_of.__wrapped__(tool)
        name, given = code._spec.name, _by_name(code, args, kwargs)
        arguments, size = plain(f"The arguments of `{name}`", given, self._execution.limits)

        def check() -> None:
            """A call that is never logged can be corrected before a resume."""
            try:
                code._parse(arguments)
            except ToolError as error:
                raise StepFailed(name, "error", str(error)) from None

        read = functools.partial(_value, value_type)
        ask = Ask("call", name, arguments, read, size, given, code._spec, code)
        return self._execution.step(f"call:{name}", ask, check)

    @overload
    def run(self, agent: Agent[R], input: object = None) -> Step[R]: ...

    @overload
    def run(self, agent: Delegate | str, input: object = None) -> Step[Any]: ...

    def run(self, agent: Agent | Delegate | str, input: object = None) -> Step[Any]:
        """Run an agent or a workflow in a child session, and return its typed output, or else its text.

        Args:
            agent: An agent, a workflow or a `Delegate`. Give a name for one that other workers serve; its
                output is then plain JSON.
            input: The child's prompt. Anything but a string is sent as JSON.
        """
        delegate = agent if isinstance(agent, Delegate) else Delegate(agent)
        spec, child = delegate._spec.replace(parameters={}), delegate.agent
        task, size = plain(f"The input of `{spec.agent}`", input, self._execution.limits)
        if isinstance(task, str) and getattr(child, "_input", None):
            task = msgspec.json.encode(task).decode()
        output, untyped = (None, UNTYPED) if isinstance(child, str) else (child._output, TEXT)
        value_type = AnswerType(output._type) if output else getattr(child, "_returned", untyped)
        ask = Ask("run", spec.name, {"task": task}, functools.partial(_value, value_type), size, input, spec)

        def check() -> None:
            is_agent = isinstance(child, Agent) and child._definition.backend != WORKFLOW
            if is_agent and (input is None or (isinstance(input, str) and not input.strip())):
                raise StepFailed(spec.name, "error", "Its input is empty, and a model needs some text.")

        return self._execution.step(f"run:{spec.agent}", ask, check)

    @overload
    def map(
        self,
        function: Callable[[T], Awaitable[R]],
        items: Iterable[T],
        *,
        limit: int = 10,
        return_exceptions: Literal[False] = False,
    ) -> Step[list[R]]: ...

    @overload
    def map(
        self,
        function: Callable[[T], Awaitable[R]],
        items: Iterable[T],
        *,
        limit: int = 10,
        return_exceptions: bool,
    ) -> Step[list[R | Exception]]: ...

    def map(
        self,
        function: Callable[[Any], Awaitable[Any]],
        items: Iterable[Any],
        *,
        limit: int = 10,
        return_exceptions: bool = False,
    ) -> Step[list[Any]]:
        """Await `function(item)` for each of the `items`, and return the values in the items' order.

        Args:
            function: An async function, which may take any number of steps.
            limit: The most items that are in progress at once.
            return_exceptions: Put exceptions in the list. By default the first one cancels the other items
                and is raised.
        """
        if type(limit) is not int or limit < 1:
            raise SetupError(f"The `limit` of `flow.map` is {limit!r:.60}. Give a whole number from 1.")
        if isinstance(items, set | frozenset):
            items = sorted(items)  # Its own order differs from process to process.
        name = self._execution.loop.current.next_name("map")
        return self._map(name, function, items, limit, return_exceptions)

    def sleep(self, duration: float | timedelta | datetime) -> Step[None]:
        """Wait for a `duration`: seconds, a timedelta, or until a datetime with its time zone."""
        wait = timed_wait("A workflow", ToolWait("sleep"), duration)
        return self._execution.step("sleep", Ask("sleep", SLEEP, _end_of(wait), lambda _: None, wait=wait))

    def wait_for(self, name: str, *, timeout: float | timedelta | datetime | None = None) -> Step[Any]:
        """Wait for the signal `name`, and return its data.

        Args:
            timeout: Seconds, a timedelta, or a datetime with its time zone. The default is 7 days.

        Raises:
            TimeoutError: The signal did not come in time.
        """
        wait = timed_wait("A workflow", signal_wait(name), timeout)

        def read(outcome: Outcome) -> Any:
            if isinstance(outcome, ToolBlocked) or outcome.outcome != "ok":
                raise SignalTimeoutError(f"The signal {wait.name!r} did not come in time.")
            return UNTYPED.read(outcome.content)

        ask = Ask("wait_for", WAIT_FOR, {"name": wait.name} | _end_of(wait), read, wait=wait)
        return self._execution.step(f"wait_for:{wait.name}", ask)

    def approval(self, question: str, details: object = None) -> Step[bool]:
        """Ask a person the `question`, and show them the `details`, which can be any JSON.

        Returns:
            True if approved. False if denied, or if nobody decides within the limit `approval_seconds`.
        """
        if not isinstance(question, str):
            raise SetupError("`flow.approval` takes the question as a string, and then the details.")
        given = {"question": question} | ({} if details is None else {"details": details})
        arguments, size = plain("The details of an approval", given, self._execution.limits)
        return self._execution.step(
            "approval", Ask("approval", APPROVAL, arguments, _is_approved, size, given)
        )

    def now(self) -> datetime:
        """The time of the last step's result, or else of the run's start, in UTC."""
        return time_of(self._execution.now_ms)

    async def _map(
        self,
        name: str,
        function: Callable[[Any], Awaitable[Any]],
        items: Iterable[Any],
        limit: int,
        collects: bool,
    ) -> list[Any]:
        values: list[Any] = []
        running: dict[asyncio.Task[None], None] = {}
        ended = asyncio.Queue[asyncio.Task[None]]()

        async def fill(index: int, item: Any) -> None:
            try:
                values[index] = await function(item)
            except Exception as error:
                if not collects:
                    raise
                values[index] = error

        async def reduce_to(count: int) -> None:
            while len(running) > count:
                del running[task := await ended.get()]
                task.result()

        # Not a TaskGroup, which loses a cancel that comes while it unwinds from a failure.
        try:
            for index, item in enumerate(items):
                values.append(None)
                task: Any = asyncio.create_task(fill(index, item))
                task.path, running[task] = f"{name}[{index}]/", None
                task.add_done_callback(ended.put_nowait)
                await reduce_to(limit - 1)
            await reduce_to(0)
        except BaseException as error:
            if running and not isinstance(error, GeneratorExit):
                await _unwind(list(running), error)
            raise
        return values


async def _unwind(tasks: list[asyncio.Task[None]], cause: BaseException) -> None:
    """Cancel the tasks and wait for them. A compensation that fails is raised in the place of a cancel."""
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    errors = [error for task in tasks if not task.cancelled() and (error := task.exception())]
    if errors and isinstance(cause, asyncio.CancelledError):
        raise errors[0]


@functools.lru_cache(maxsize=1024)
def _tool_of(target: Any) -> tuple[Tool[..., Any], ValueType]:
    code = as_tool(target)
    return code, returned_type(code._signature, code.function)


def _by_name(code: Tool[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments as a model would send them."""
    named = dict(zip(code._signature.parameters, args, strict=False))
    if len(named) < len(args) or not named.keys().isdisjoint(kwargs):
        raise SetupError(f"{code._signature.label} is given too many arguments. Pass them by name.")
    return {code._arguments.aliases.get(name, name): value for name, value in (named | kwargs).items()}


def _value(value_type: ValueType, outcome: Outcome) -> Any:
    if isinstance(outcome, ToolBlocked):
        raise StepFailed(outcome.tool, "blocked", f"It was blocked by {outcome.hook}: {outcome.reason}")
    if outcome.outcome != "ok":
        raise StepFailed(outcome.tool, outcome.outcome, text_of(outcome.content))
    return value_type.read(outcome.content)


def _is_approved(outcome: Outcome) -> bool:
    return not isinstance(outcome, ToolBlocked) and text_of(outcome.content) == APPROVED


def _end_of(wait: ToolWait) -> JsonObject:
    if wait.at_ms is not None:
        return {"until": msgspec.to_builtins(time_of(wait.at_ms))}
    return {} if wait.after_ms is None else {"seconds": wait.after_ms / 1000}
