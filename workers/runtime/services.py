"""The store, metrics and background tasks that a worker's sessions share."""

import asyncio
import socket
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from wakeline.kernel.log.commands import ToolReport
from wakeline.kernel.rules import WorkerRules
from wakeline.kernel.types.errors import WakelineError
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.limits import Limits
from wakeline.store.sessions import inbox
from wakeline.store.store import Store
from wakeline.workers.common.logs import log
from wakeline.workers.metrics.worker_metrics import Metrics
from wakeline.workers.runtime.accounts import Accounts
from wakeline.workers.runtime.model_health import ModelHealth
from wakeline.workers.tools.threads import Threads

if TYPE_CHECKING:
    from wakeline.workers.tracing.spans import SessionTrace


@dataclass
class Services:
    worker_id: str
    store: Store
    limits: Limits
    lease_seconds: float
    metrics: Metrics
    threads: Threads
    host: WorkerRules
    accounts: Accounts
    health: ModelHealth
    deps: Any = field(repr=False)
    new_trace: "Callable[[str], SessionTrace] | None" = None
    reads_prompts: bool = True
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    """The work in flight, which a stopping worker waits for."""

    @cached_property
    def worker_label(self) -> str:
        """For events. They outlive the worker's heartbeat, which is what else would name its host."""
        return f"{self.worker_id}@{storable_text(socket.gethostname())}"

    def spawn(
        self, work: Coroutine[Any, Any, None], on_done: Callable[[asyncio.Task[None]], None] | None = None
    ) -> asyncio.Task[None]:
        """Start a task that a stopping worker waits for. A custom `on_done` must call `forget`."""
        task = asyncio.get_running_loop().create_task(work)
        self.tasks.add(task)
        task.add_done_callback(on_done or self.forget)
        return task

    async def report_late(self, session: str, report: ToolReport) -> None:
        """Pass a `write` tool's result, which this worker could not store, to the next lease holder."""
        message = "Call %s ended as `%s`, but its log may say `unknown`. %s"
        try:
            await inbox.signal(self.store, session, report)
        except WakelineError as error:
            log.warning(message, report.call, report.outcome, error)
        except asyncio.CancelledError:
            log.warning(message, report.call, report.outcome, "The worker stopped before Redis answered.")
            raise

    def forget(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A task of the worker failed.", exc_info=error)
