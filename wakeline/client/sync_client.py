"""The client for code that has no event loop, such as Django views and Celery tasks."""

import asyncio
import functools
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Generator
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from wakeline.client.client import Client
from wakeline.client.run import Run
from wakeline.client.viewer import Item
from wakeline.kernel.types.limits import Limits
from wakeline.projections.results import Result
from wakeline.store.store import CredentialProvider
from wakeline.workers.common.settings import Durability

P = ParamSpec("P")
T = TypeVar("T")


class _Portal:
    """An event loop in a thread of its own, which any number of threads can hand work to."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="wakeline-client", daemon=True).start()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        future = self.start(work)
        try:
            return future.result()
        finally:
            future.cancel()


# One for each process. A forked child keeps its parent's and never touches it: finalising the
# connections would take them out of the selector that both processes share.
_portals: dict[int, _Portal] = {}


def _portal() -> _Portal:
    return _portals.get(os.getpid()) or _portals.setdefault(os.getpid(), _Portal())


def _blocking(
    method: Callable[Concatenate[Client, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["SyncClient", P], T]:
    @functools.wraps(method)
    def call(self: "SyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _portal().wait_for(method(self._client(), *args, **kwargs))

    return call


def _blocking_run(
    method: Callable[Concatenate[Client, P], Coroutine[Any, Any, Run]],
) -> Callable[Concatenate["SyncClient", P], "SyncRun"]:
    @functools.wraps(method)
    def call(self: "SyncClient", /, *args: P.args, **kwargs: P.kwargs) -> "SyncRun":
        return SyncRun(self, _portal().wait_for(method(self._client(), *args, **kwargs)))

    return call


class SyncClient:
    """`Client` for code that has no event loop. It has the same arguments and methods, which block.

    Use it in `with`, or call `close`. One object can serve all threads, and goes on working after a fork.
    Where `Client` returns a `Run`, it returns a `SyncRun`.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        namespace: str | None = None,
        patience: float | None = None,
        durability: Durability | None = None,
        limits: Limits | None = None,
        credential_provider: CredentialProvider | None = None,
    ) -> None:
        self._new_client = functools.partial(
            Client,
            url,
            namespace=namespace,
            patience=patience,
            durability=durability,
            limits=limits,
            credential_provider=credential_provider,
        )
        self._clients = {os.getpid(): self._new_client()}

    def __enter__(self) -> Self:
        _portal().wait_for(self._client().__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = _blocking(Client.close)
    send = _blocking_run(Client.send)
    resume = _blocking_run(Client.resume)
    run = _blocking_run(Client.run)
    create = _blocking(Client.create)
    events = _blocking(Client.events)
    file = _blocking(Client.file)
    transcript = _blocking(Client.transcript)
    try_variants = _blocking_run(Client.try_variants)
    commit_branch = _blocking_run(Client.commit_branch)
    discard_branch = _blocking(Client.discard_branch)
    approve = _blocking(Client.approve)
    deny = _blocking(Client.deny)
    answer = _blocking(Client.answer)
    approvals = _blocking(Client.approvals)
    signal = _blocking(Client.signal)
    delayed = _blocking(Client.delayed)
    delete = _blocking(Client.delete)
    fork = _blocking(Client.fork)
    rewind = _blocking(Client.rewind)
    branches = _blocking(Client.branches)
    view = _blocking(Client.view)
    sessions = _blocking(Client.sessions)
    runs = _blocking(Client.runs)
    schedule = _blocking(Client.schedule)
    unschedule = _blocking(Client.unschedule)
    schedules = _blocking(Client.schedules)

    def cancel(self, session: str, *, run: "str | SyncRun | None" = None) -> "SyncRun | None":
        """`Client.cancel`, blocking."""
        named = run.id if isinstance(run, SyncRun) else run
        found = _portal().wait_for(self._client().cancel(session, run=named))
        return None if found is None else SyncRun(self, found)

    def retry(
        self, session: str, run: "str | SyncRun | None" = None, *, reply_to: str | None = None
    ) -> "SyncRun":
        """`Client.retry`, blocking."""
        named = run.id if isinstance(run, SyncRun) else run
        return SyncRun(self, _portal().wait_for(self._client().retry(session, named, reply_to=reply_to)))

    def _client(self) -> Client:
        return self._clients.get(os.getpid()) or self._clients.setdefault(os.getpid(), self._new_client())


class SyncRun:
    """`Run` for a `SyncClient`, with the same `session` and `id`."""

    def __init__(self, client: SyncClient, run: Run) -> None:
        self.session = run.session
        self.id = run.id
        self._owner = client

    def __repr__(self) -> str:
        return f"<SyncRun {self.id} of {self.session!r}>"

    def result(self, timeout: float | None = None) -> Result:
        """`Run.result`, blocking."""
        return _portal().wait_for(self._run().result(timeout))

    def stream(self, after: str | None = None) -> Generator[Item, None, None]:
        """`Run.stream`, as a plain generator."""
        portal, items = _portal(), self._run().stream(after)
        while (item := portal.wait_for(_awaited(anext(items, None)))) is not None:
            try:
                yield item
            except GeneratorExit:
                # Not waited for: the collector may close a generator on any thread, the loop's too.
                portal.start(items.aclose())
                raise

    def _run(self) -> Run:
        return Run(_portal().wait_for(self._owner._client()._store()), self.session, self.id)


async def _awaited(work: Awaitable[T]) -> T:
    return await work
