"""Opens a worker's `deps`, which its tools and hooks share."""

import contextlib
import inspect
from typing import Any


async def open_deps(deps: Any, stack: contextlib.AsyncExitStack) -> Any:
    """`deps` is a context manager, plain or async, or a function that returns one, or just the value."""
    if inspect.isasyncgenfunction(deps):
        deps = contextlib.asynccontextmanager(deps)
    elif inspect.isgeneratorfunction(deps):
        deps = contextlib.contextmanager(deps)
    if callable(deps) and not _is_manager(deps):
        deps = deps()
    if isinstance(deps, contextlib.AbstractAsyncContextManager):
        return await stack.enter_async_context(deps)
    if isinstance(deps, contextlib.AbstractContextManager):
        return stack.enter_context(deps)
    return await deps if inspect.isawaitable(deps) else deps


def _is_manager(value: Any) -> bool:
    return isinstance(value, contextlib.AbstractAsyncContextManager | contextlib.AbstractContextManager)
