"""The `workflow` decorator, which turns an async function into something that is served as an agent is."""

import contextlib
import hashlib
import inspect
import sys
from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta
from functools import partial, update_wrapper
from types import FrameType, FunctionType
from typing import Any, TypedDict, TypeVar, Unpack, overload

import msgspec

from wakeline.kernel.state.state import State
from wakeline.kernel.state.workflow_state import Returned, Stopped
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Message, Text
from wakeline.workers.agents.agent import Agent
from wakeline.workers.agents.backend_settings import WORKFLOW_PROFILE
from wakeline.workers.agents.hooks.base import Hook
from wakeline.workers.tools import wrappers
from wakeline.workers.tools.converter import Mismatch
from wakeline.workers.tools.hints import locals_for
from wakeline.workers.tools.signature import Signature
from wakeline.workers.workflows.execution import Execution
from wakeline.workers.workflows.flow import Flow
from wakeline.workers.workflows.values import declared_type, plain, returned_type

R = TypeVar("R")

_MODEL_POINTS = {"before_model", "after_model", "on_error"}


class Options(TypedDict, total=False):
    name: str
    description: str
    hooks: Iterable[Hook]
    budget: Budget | None
    retention: timedelta | float | None
    archive_after: timedelta | float


class Workflow(Agent[R]):
    """An async function that is served and sent prompts as an agent is. `workflow` makes it.

    Another workflow can run it as a child with `flow.run`, or inline with `await it(flow, input)`.

    A run is not pinned to the function's code. During a rolling deploy, an old worker whose code does not fit
    the log leaves the run to a newer worker, if the workflow's own file differs between them. A child
    workflow that does not fit its log stops its parent too, and resuming the parent resumes both. When steps
    are matched, a child counts as an effect if it is a workflow, is remote or is given by name.
    """

    def __init__(self, function: Callable[..., Awaitable[R]], options: Options, caller: FrameType) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise SetupError(
                f"`workflow` has no option `{min(unknown)}`. It takes {', '.join(Options.__annotations__)}."
            )
        if not (callable(function) and wrappers.is_async(function)):
            raise SetupError("`workflow` takes an `async def` function. Its options go by keyword.")
        code = wrappers.layers_of(function)[-1]
        own: Options = {"name": wrappers.name_of(function), "description": inspect.getdoc(code) or ""}
        super().__init__(**(own | options), backend=WORKFLOW_PROFILE)
        update_wrapper(self, function, updated=())
        self._function, self._file = function, code.__code__.co_filename if hasattr(code, "__code__") else ""
        signature = Signature(function, f"Workflow `{self.name}`", locals_for(code, caller))
        given = list(wrappers.parameters_of(function).values())
        try:
            inspect.Signature(given).bind(*[None] * (2 if len(given) > 1 else 1))
        except TypeError:
            problem = "must take the `Flow` and one input. Put several values in a dataclass."
            raise SetupError(f"{signature.label} {problem}") from None
        for hook in self._definition.hooks:
            if _MODEL_POINTS.issuperset(hook.points):
                raise SetupError(
                    f"{signature.label} calls no model, so the hook `{hook.name}` belongs on its agents."
                )
        self._takes_input = len(given) > 1
        is_json = self._takes_input and signature.hint_of(given[1]) is not str
        self._input = declared_type(signature, given[1], "its input") if is_json else None
        self._returned = returned_type(signature, function)
        if self._input and self._input.converter:
            schema = msgspec.json.encode(self._input.converter.whole_schema).decode()
            self._task_note = f"JSON that fits this schema: {schema}"
        with contextlib.suppress(OSError, TypeError):  # As in an interactive shell.
            lines, start = inspect.findsource(code)  # The whole file, which has its helpers too.
            digest = hashlib.sha256(f"{start} {''.join(lines)}".encode()).hexdigest()[:12]
            self._definition = self._definition.replace(source_digest=digest)

    def __call__(self, flow: Flow, /, *args: Any, **kwargs: Any) -> Awaitable[R]:
        return self._function(flow, *args, **kwargs)

    def __repr__(self) -> str:
        return f"<Workflow {self.name}>"

    def _teammates(self) -> list[Agent]:
        """The agents that its code names, also in the helper functions of its file."""
        named: list[Any] = [self._function]
        for each in named:
            if each is self._function or (
                type(each) is FunctionType and each.__code__.co_filename == self._file
            ):
                new = {id(one): one for one in wrappers.named_by(wrappers.layers_of(each))}
                named += [one for one in new.values() if not any(one is seen for seen in named)]
        return [each for each in named if issubclass(type(each), Agent)]

    def _execute(self, state: State, limits: Limits) -> Execution:
        prompt, run = state.conversation.history.last, state.run
        assert prompt is not None and run is not None
        main = partial(self._main, prompt, bool(run.sender.parent))
        return Execution(main, self._file, state, limits)

    async def _main(self, prompt: Message, is_child: bool, execution: Execution) -> Returned | Stopped:
        try:
            given = [self._read(prompt)] if self._takes_input else []
        except Mismatch as mismatch:
            return Stopped("invalid_prompt", f"The prompt is not the input of {self.name!r}: {mismatch}.")
        value = await self._function(Flow(execution), *given)
        output, _ = plain("The value that it returns", value, execution.limits)
        if isinstance(value, str):
            # A parent must be able to tell an empty text from None.
            return Returned(output, "" if is_child and not output else None)
        return Returned("" if output is None else msgspec.json.encode(output).decode(), output)

    def _read(self, prompt: Message) -> Any:
        if any(type(block) is not Text for block in prompt.blocks):
            raise Mismatch("a workflow takes only text")
        try:
            return self._input.read((Text(prompt.text),)) if self._input else prompt.text
        except Mismatch as mismatch:
            raise Mismatch(f"{str(mismatch)[:1000]}. Send {self._task_note[:1000]}") from None


@overload
def workflow(function: Callable[..., Awaitable[R]], /, **options: Unpack[Options]) -> Workflow[R]: ...


@overload
def workflow(**options: Unpack[Options]) -> Callable[[Callable[..., Awaitable[R]]], Workflow[R]]: ...


def workflow(function: Callable[..., Awaitable[Any]] | None = None, /, **options: Unpack[Options]) -> Any:
    """Make an async function a durable workflow.

    A workflow has no model, so it takes no images, files, overrides or handoffs. Only its tools can read the
    sender's `context` and the worker's `deps`. If the function raises, the run fails as `workflow`. A message
    may hold a secret, so for an exception that is not Wakeline's, only the type and line are stored.

    Args:
        function: It takes a `Flow` and at most one input. The input is the prompt's text, read as JSON unless
            its hint is `str`; if it does not fit, the run fails as `invalid_prompt`. A returned `str` is the
            result's `text`, and any other value is its `output`.
        name: The name that prompts are sent to. The default is the function's.
        description: What it is for. The default is the docstring.
        hooks: They see its tool calls and children, and its start and end, but not its waits.
        budget: The most that the agents under one run may spend together.
        retention: How long after its last event an idle session is deleted: a timedelta, or seconds.
        archive_after: How long a session is idle before it moves to the archive. The default is a day.
    """
    declare = partial(Workflow[Any], options=options, caller=sys._getframe(1))
    return declare if function is None else declare(function)
