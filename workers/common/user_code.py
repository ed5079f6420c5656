"""Catches exceptions from a user's tool, hook or model, so that other sessions keep running."""

from collections.abc import Callable
from typing import Any

# Libraries call `sys.exit` and let their own tasks' `CancelledError` escape, and `pytest.fail` raises no
# `Exception`. Ctrl-C does not come this way: `asyncio.run` and the `worker` command turn it into a
# cancellation or a drain.
USER_ERRORS = BaseException


def is_closing(error: BaseException) -> bool:
    """Whether Python is closing the coroutine, in which case the error must be re-raised."""
    return isinstance(error, GeneratorExit)


def without_stop_iteration(function: Callable[..., Any], *arguments: object) -> Any:
    """Wraps a call in a thread. An asyncio future cannot hold StopIteration, and its waiter would hang."""
    try:
        return function(*arguments)
    except StopIteration as error:
        raise RuntimeError("the function raised StopIteration") from error
