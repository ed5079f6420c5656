"""Catches exceptions from a user's tool, hook or model, so that other sessions keep running."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

# Libraries call `sys.exit` and let their own tasks' `CancelledError` escape, and `pytest.fail` raises no
# `Exception`. Ctrl-C does not come this way: `asyncio.run` and the `worker` command turn it into a
# cancellation or a drain.
USER_ERRORS = BaseException


def is_closing(error: BaseException) -> bool:
    """Whether Python is closing the coroutine, in which case the error must be re-raised."""
    return isinstance(error, GeneratorExit)


def is_on_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def without_stop_iteration(function: Callable[..., Any], *arguments: object) -> Any:
    """Wraps a call in a thread. An asyncio future cannot hold StopIteration, and its waiter would hang."""
    try:
        return function(*arguments)
    except StopIteration as error:
        raise RuntimeError("the function raised StopIteration") from error


def in_own_thread(function: Callable[[], Any], name: str) -> asyncio.Future[Any]:
    """Like `asyncio.to_thread`, whose few threads an async tool can use up."""
    future = Future[Any]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(without_stop_iteration(function))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], name=name, daemon=True).start()
    return asyncio.wrap_future(future)
