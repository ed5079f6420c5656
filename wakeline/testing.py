"""Models that need no provider, and a replay of real runs. The fixture `wakeline` runs agents in memory."""

import asyncio
import contextlib
import inspect
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from wakeline.kernel.rules import Cost
from wakeline.kernel.run.budgets import USUAL_CAP
from wakeline.kernel.types.json_values import storable, storable_text
from wakeline.kernel.types.messages import Block, JsonObject, Reply, Text, ToolUse
from wakeline.kernel.types.rate_limits import RateLimits, checked_limits
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.agents.hooks.edits import copy_as
from wakeline.workers.models.base import CallOptions, Connection, Emit, Model, ModelFailure
from wakeline.workers.models.meter import Meter
from wakeline.workers.models.prices import Price, checked_price, cost_from_price
from wakeline.workers.models.wire.assembly import PART_OVERHEAD_CHARS, ReplySize

if TYPE_CHECKING:
    from wakeline.kernel.types.limits import Limits
    from wakeline.workers.agents.agent import Agent
    from wakeline.workers.agents.resolvers import Resolver

__all__ = ["FunctionModel", "ScriptedModel", "assert_replays", "call"]
_ADVICE = "let the model's function end"


def call(tool: str, /, **arguments: Any) -> ToolUse:
    """A call of the tool named `tool` with these `arguments`, for a test's model to reply with."""
    try:
        encoded = msgspec.json.encode(arguments)
    except UnicodeEncodeError:
        encoded = msgspec.json.encode(storable(arguments))
    return ToolUse(tool, msgspec.json.decode(encoded, type=JsonObject))


def assert_replays(
    agents: "Agent | Iterable[Agent]",
    export: str | os.PathLike[str],
    *,
    deps: Any = None,
    resolvers: "Mapping[str, Resolver] | None" = None,
    limits: "Limits | None" = None,
    **filters: Any,
) -> None:
    """Replay exported runs on your code, with their recorded replies and results. It needs no Redis or key.

    Args:
        agents: The agents and workflows to try.
        export: A file that `wakeline export` wrote.
        deps, resolvers, limits: As for `Worker`.
        **filters: Those of `Client.runs`, to replay only some runs.

    Raises:
        AssertionError: A run differs, or none could be replayed. The message has the diffs.
    """
    __tracebackhide__ = True
    from wakeline.replay.regression import failure_of

    replay = failure_of(agents, Path(export), filters, deps=deps, resolvers=resolvers, limits=limits)
    with ThreadPoolExecutor(1) as thread:  # The test may be async, and have a loop of its own.
        failure = thread.submit(asyncio.run, replay).result()
    if failure:
        raise AssertionError(failure)


class FunctionModel(Model):
    """A model whose replies come from your function, for tests.

    Args:
        function: Takes the `ModelRequest`, and may be plain or async. It returns a string, a `call(...)`, a
            list of these, or a whole `Reply`. As a generator it yields strings and calls, and the strings
            stream as tokens. `ConnectionError` and `TimeoutError` count as the provider's and are retried.
            Any other exception fails the run.
        name: The model is known as `test:NAME`.
        limits: Rate limits to keep, as for a real model.
        price: What its tokens cost, for budgets in dollars.
    """

    def __init__(
        self,
        function: Callable[[ModelRequest], Any],
        *,
        name: str = "function",
        limits: RateLimits | None = None,
        price: Price | None = None,
    ) -> None:
        self.name = f"test:{name}"
        self._function = function
        self._limits = checked_limits(limits)
        self._price = checked_price(price)

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        meter = Meter(self._limits.account or self.name, self._limits) if self._limits else None
        yield Connection(self._complete, self.name, meter, *self._cost_and_cap())

    def _cost_and_cap(self) -> tuple[Cost | None, int | None]:
        return cost_from_price(self._price) if self._price else None, USUAL_CAP

    async def _complete(self, request: ModelRequest, emit: Emit, options: CallOptions) -> Reply:
        try:
            answer = self._function(request)
            if type(answer) is str or type(answer) is ToolUse:
                return Reply(_blocks([answer]), model=self.name)
            if inspect.isawaitable(answer):
                answer = await answer
            if inspect.isasyncgen(answer):
                size = ReplySize(_ADVICE)
                answer = [_emitted(part, emit, size) async for part in answer]
            elif inspect.isgenerator(answer):
                size = ReplySize(_ADVICE)
                answer = [_emitted(part, emit, size) for part in answer]
        except (ConnectionError, TimeoutError) as error:
            raise ModelFailure("provider", f"The model raised {type(error).__name__}.") from error
        if isinstance(answer, Reply):
            return copy_as(answer, Reply)
        return Reply(_blocks(answer if isinstance(answer, list | tuple) else [answer]), model=self.name)


class ScriptedModel(FunctionModel):
    """A model that gives fixed replies in order, for tests.

    It counts the replies in the request's history to pick the next. So every session gets the whole script,
    and a worker that takes a run over goes on at the right place.

    Args:
        replies: Each is a string, a `call(...)`, a list of these, or a `Reply`. A run that needs more fails.
        limits: Rate limits to keep, as for a real model.
    """

    def __init__(self, replies: Iterable[Any], *, limits: RateLimits | None = None) -> None:
        super().__init__(self._reply, name="scripted", limits=limits)
        self._replies = [replies] if isinstance(replies, str) else list(replies)

    def _reply(self, request: ModelRequest) -> Any:
        number = sum(message.role == "assistant" for message in request.messages)
        if number >= len(self._replies):
            message = f"The script has no reply number {number + 1}. Add one to the ScriptedModel."
            raise ModelFailure("provider_permanent", message)
        return self._replies[number]


def _emitted(part: Any, emit: Emit, size: ReplySize) -> Any:
    size.add(len(part) or 1 if isinstance(part, str) else PART_OVERHEAD_CHARS)
    if isinstance(part, str):
        part = storable_text(part)
        emit("text", part)
    return part


def _blocks(parts: Iterable[Any]) -> tuple[Block, ...]:
    texts, calls = [], []
    for part in parts:
        if isinstance(part, str):
            texts.append(storable_text(part))
        elif isinstance(part, ToolUse):
            calls.append(part)
        else:
            message = f"The model's function gave a {type(part).__name__}, not a string or a `call(...)`."
            raise ModelFailure("provider_permanent", message)
    return (Text("".join(texts)), *calls) if any(texts) else tuple(calls)
