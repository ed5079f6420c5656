"""Runs a library's tool: its checks, then its body, each of which may be plain or async.

An adapter writes those steps once, as a coroutine function. For a plain body, `in_thread` steps through it in
the worker's tool thread, and hands the rest to the event loop only if a step has something to await.
"""

import asyncio
import contextlib
import contextvars
import inspect
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from pydantic import ValidationError, v1

from wakeline.kernel.run.call_results import UNFIT_ARGUMENTS
from wakeline.kernel.types.errors import ToolError
from wakeline.workers.common.context import ToolContext
from wakeline.workers.common.logs import log
from wakeline.workers.common.user_code import is_on_loop
from wakeline.workers.tools.converter import MAX_PROBLEMS


def in_thread(run: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
    def plain(ctx: ToolContext, /, **arguments: Any) -> Any:
        steps, variables = run(ctx, **arguments), contextvars.copy_context()
        try:
            variables.run(steps.send, None)
        except StopIteration as done:
            return done.value

        async def rest() -> Any:
            return await asyncio.create_task(steps, context=variables)

        return rest()

    return plain


async def settled(value: Any) -> Any:
    if not inspect.isawaitable(value):
        return value
    if not is_on_loop():
        await asyncio.sleep(0)  # A bare yield, at which `in_thread` hands over.
    return await value


async def result_of(body: Callable[[], Any]) -> Any:
    """A plain body must not block the loop, where an async check may have left the call."""
    would_block = is_on_loop() and not inspect.iscoroutinefunction(body)
    return await settled(await asyncio.to_thread(body) if would_block else body())


@contextlib.contextmanager
def checking(name: str, call: str) -> Iterator[None]:
    """The tool has not begun, so whatever goes wrong here is a definite failure."""
    try:
        yield
    except ToolError:
        raise
    except (ValidationError, v1.ValidationError) as error:
        faults = [
            f"{'.'.join(map(str, ('$', *each['loc'])))}: {each['msg']}"
            for each in error.errors()[:MAX_PROBLEMS]
        ]
        raise ToolError(f"{UNFIT_ARGUMENTS} {'; '.join(faults)}") from None
    except Exception as error:
        log.error("Checking a call of `%s` raised an exception (%s).", name, call, exc_info=error)
        raise ToolError(f"Not run: checking the call raised {type(error).__name__}.") from None
