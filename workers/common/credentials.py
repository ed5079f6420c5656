"""Credentials that a user's function gives for each call. Nothing that it returns or raises is logged."""

import asyncio
import inspect
import traceback
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common.context import ToolContext
from wakeline.workers.common.logs import log
from wakeline.workers.common.user_code import USER_FAULTS, is_closing

ApiKey: TypeAlias = str | Callable[[ToolContext], str | Awaitable[str | None] | None]
Headers: TypeAlias = (
    Mapping[str, str]
    | Callable[[ToolContext], Mapping[str, str] | Awaitable[Mapping[str, str] | None] | None]
)

_PATIENCE_SECONDS = 30


class NoCredentials(Exception):
    """The message quotes no value. `may_pass`: the function could not reach what it asks."""

    def __init__(self, message: str, *, may_pass: bool = False) -> None:
        super().__init__(message)
        self.may_pass = may_pass


def check_function(argument: str, given: object) -> None:
    try:
        if callable(given):
            inspect.signature(given).bind("ctx")
    except TypeError:
        raise SetupError(
            f"`{argument}` is a function, so it must take the context: `lambda ctx: ...`"
        ) from None


async def credential(argument: str, given: Any, ctx: ToolContext, kind: type) -> Any:
    """`given` itself, or what it returns if it is a function. Raises NoCredentials."""
    if not callable(given):
        return given
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            # A plain function may block, as one that renews a token does.
            is_async = inspect.iscoroutinefunction(given)
            value = given(ctx) if is_async else await asyncio.to_thread(_ask_in_thread, given, ctx)
            value = await value if inspect.isawaitable(value) else value
    except USER_FAULTS as error:
        task = None if is_closing(error) else asyncio.current_task()
        if task is None or task.cancelling():
            raise
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = f"the `{argument}` function raised {type(error).__name__}"
        log.warning("The call has no credentials: %s, at %s:%s.", message, place.filename, place.lineno)
        fault = NoCredentials(message, may_pass=isinstance(error, ConnectionError | TimeoutError))
    else:
        if isinstance(value, kind) and value and not (isinstance(value, str) and value.isspace()):
            return value
        gave = f"a {type(value).__name__}" if value and not isinstance(value, kind) else "nothing"
        fault = NoCredentials(f"the `{argument}` function gave {gave}")
    # Raised outside the handler, so that no traceback leads to the function's own error.
    raise fault


def _ask_in_thread(function: Callable[[ToolContext], Any], ctx: ToolContext) -> Any:
    try:
        return function(ctx)
    except StopIteration as error:
        # A future cannot hold this one, and would never end.
        raise RuntimeError from error
