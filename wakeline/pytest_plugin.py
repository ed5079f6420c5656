"""The `wakeline` fixture, which pytest finds by itself once the package is installed."""

import asyncio
import contextlib
import secrets
import threading
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import pytest


@pytest.fixture
def wakeline() -> Iterator[Any]:
    """`client = wakeline([agent], deps=...)` runs a worker in memory until the test ends.

    It takes `Worker`'s arguments and returns a `SyncClient`. Each test has a store of its own.

    `wakeline.skip(duration)` moves that store's time forward by seconds or a `timedelta`, from timer to
    timer, and returns once all that became due is done. It raises `ResultTimeout` if a tool, a hook or a
    model is still running after 10 s, and `SetupError` if a worker was given a `url`.
    """
    from wakeline import SetupError, SyncClient, local
    from wakeline.client.time_skip import TimeSkip
    from wakeline.workers.lifecycle import fixture_workers

    own_url = f"memory://{(store_name := secrets.token_hex(8))}"
    loop = asyncio.new_event_loop()
    time_skip, clients = TimeSkip(store_name, loop), dict[SyncClient, str]()
    thread = threading.Thread(target=loop.run_forever, name="wakeline-test-worker", daemon=True)
    thread.start()

    def on_loop(work: Any) -> None:
        asyncio.run_coroutine_threadsafe(work, loop).result()

    def start(agents: Any, url: str = own_url, **settings: Any) -> SyncClient:
        running = local(agents, url, **{"drain": 0, **settings})
        with pytest.MonkeyPatch.context() as patch:
            # A test gets an archive only by asking for one, whatever its server.
            patch.delenv("WAKELINE_ARCHIVE", raising=False)
            on_loop(running.__aenter__())
        stack.callback(lambda: on_loop(running.__aexit__(None, None, None)))
        names = ("namespace", "durability", "limits", "credential_provider")
        shared = {name: settings[name] for name in names if name in settings}
        clients[client := stack.enter_context(SyncClient(url, **shared))] = url
        return client

    def skip(duration: float | timedelta) -> None:
        if any(url != own_url for url in clients.values()):
            raise SetupError("Time can be skipped only in the test's own store, in memory. Leave `url` out.")
        time_skip.skip(duration, list(clients))

    start.skip = skip  # type: ignore[attr-defined]
    with contextlib.closing(loop), contextlib.ExitStack() as stack:
        fixture_workers[own_url] = time_skip.workers
        stack.callback(fixture_workers.pop, own_url)
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        yield start
