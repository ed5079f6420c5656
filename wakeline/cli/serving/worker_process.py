"""Runs one worker in this process: starts it, serves until a signal, and drains."""

import asyncio
import contextlib
import sys
from collections.abc import Callable
from typing import TypeAlias

from wakeline.cli.arguments.apps import App, described
from wakeline.cli.arguments.target import Target
from wakeline.cli.serving.health import Health
from wakeline.cli.serving.open_files import allow_many_open_files
from wakeline.cli.serving.shutdown import end_within, keep_handlers, on_stop_signal
from wakeline.cli.serving.worker_settings import WorkerSettings
from wakeline.client.connection import is_in_memory
from wakeline.kernel.types.errors import SetupError, WakelineError
from wakeline.workers.common import forks, settings
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.loop_guard import run_to_the_end
from wakeline.workers.worker import DEFAULT_DRAIN_SECONDS, Worker

Companion: TypeAlias = contextlib.AbstractAsyncContextManager[object]
"""Something else that runs in the process for as long as the worker is ready."""

# For handing sessions on and closing `deps`, after the drain.
_CLOSING_SECONDS = 10
# For `atexit` functions and the last threads, once the worker is gone.
_LEAVING_SECONDS = 2


def make_worker(app: App, url: str, config: WorkerSettings) -> Worker:
    if is_in_memory(url):
        log.warning("With memory:// nothing is stored, and no other process can send a prompt.")
    return Worker(
        app.agents,
        url,
        namespace=config.namespace,
        durability=config.durability,
        archive=config.archive,
        deps=app.deps,
        resolvers=app.resolvers,
        projections=app.projections,
        schedules=app.schedules,
        webhooks=app.webhooks,
        concurrency=config.concurrency,
        threads=config.threads,
        lease=config.lease,
        drain=config.drain,
    )


def location(url: str, config: WorkerSettings) -> str:
    return Target(url, config.namespace).shown


def stop_seconds(config: WorkerSettings) -> float:
    """The longest that a worker's process lives after it was told to stop."""
    drain = settings.number("drain", config.drain, float, 0)
    return (DEFAULT_DRAIN_SECONDS if drain is None else drain) + _CLOSING_SECONDS


def serve(
    worker: Worker,
    health: Health,
    config: WorkerSettings,
    on_ready: Callable[[], object],
    *,
    is_child: bool = False,
    companion: Companion | None = None,
) -> None:
    """Returns once the worker has drained. The process then ends within seconds, whatever still runs."""
    allow_many_open_files()
    with asyncio.Runner(loop_factory=new_loop) as runner:
        loop, stop = runner.get_loop(), asyncio.Event()

        def on_started() -> None:
            health.note_started(worker)
            on_ready()

        def on_signal() -> None:
            health.phase = "draining"
            end_within(stop_seconds(config), 0, lambda: log.warning("The worker is stuck, and is cut off."))
            if not loop.is_closed():
                loop.call_soon_threadsafe(stop.set)

        code = 1
        # A service manager may signal a child beside its parent, which passes the signal on.
        with on_stop_signal(on_signal, second_ends=not is_child), forks.owning_the_process():
            keep_handlers(loop)
            health.follow(worker, loop)
            try:
                run_to_the_end(loop, _run(worker, stop, on_started, companion or contextlib.nullcontext()))
                code = 0
            finally:
                end_within(_LEAVING_SECONDS, code)


async def _run(
    worker: Worker, stop: asyncio.Event, on_ready: Callable[[], object], companion: Companion
) -> None:
    fault = "The worker did not start."
    stopped = asyncio.create_task(_until(stop))
    try:
        # A start that hangs, say in `deps`, must not outlast a signal.
        async with asyncio.timeout(None) as start:

            def give_up(_: object) -> None:
                start.reschedule(0)

            stopped.add_done_callback(give_up)
            try:
                await worker.__aenter__()
            finally:
                stopped.remove_done_callback(give_up)
        try:
            async with companion:
                on_ready()
                await stopped
                log.info("Stopping.")
        finally:
            fault = "The worker did not close cleanly."
            await worker.__aexit__()
    except WakelineError:
        raise
    except (Exception, SystemExit) as error:
        if not start.expired():
            raise SetupError(f"{fault} {described(error)}") from None


async def _until(stop: asyncio.Event) -> None:
    """As one of Wakeline's own coroutines, it is out of a tool's reach."""
    await stop.wait()


def new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
