"""One attempt at a turn: send its message unless the remote has it, then follow the task until it settles.

The kind of a retried failure tells the next attempt what it must assume. After `provider_stream` the message
may have arrived; after the others this attempt delivered nothing.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

from a2a import types as a2a
from a2a.utils.errors import InvalidParamsError, TaskNotCancelableError, TaskNotFoundError

from wakeline.kernel.types.failures import RETRIED
from wakeline.kernel.types.messages import Reply
from wakeline.workers.backends.a2a.client import Connector, RemoteTimeout, SdkFailure, TaskClient
from wakeline.workers.backends.a2a.messages import message_for
from wakeline.workers.backends.a2a.progress import Progress
from wakeline.workers.backends.a2a.task_search import POLLS, DeliveryUnknown, await_task, find_task, pause
from wakeline.workers.backends.base import Remember, Remote, RemoteTurn
from wakeline.workers.models.base import Emit, ModelFailure
from wakeline.workers.models.http.endpoint import Endpoint
from wakeline.workers.models.http.transport import open_client

FIRST_POLL_S = 0.05
MAX_POLL_S = 2.0


@asynccontextmanager
async def open_remote(endpoint: Endpoint, timeout_s: float) -> AsyncIterator[Remote]:
    async with open_client(endpoint) as http:
        yield _A2ARemote(Connector(http, endpoint, timeout_s), endpoint.provider, timeout_s)


class _A2ARemote:
    def __init__(self, connector: Connector, provider: str, timeout_s: float) -> None:
        self._connector, self._provider, self._timeout_s = connector, provider, timeout_s

    async def call(self, turn: RemoteTurn, emit: Emit, remember: Remember) -> Reply:
        progress = Progress(turn, self._provider, emit, remember)
        attempt = _Attempt(await self._connector.connect(), turn, progress, self._timeout_s)
        try:
            await attempt.run(message_for(turn, self._provider))
        except ModelFailure as failure:
            # The remote may have moved, or changed what it offers.
            self._connector.forget_card()
            if failure.kind in RETRIED and attempt.may_have_arrived:
                failure.kind = "provider_stream"
            raise
        return progress.reply()

    async def cancel(self, turn: RemoteTurn) -> None:
        client = await self._connector.connect()
        task = turn.task or await await_task(client, turn, turn.context or turn.own_context)
        if not task and not turn.context:
            # The remote may have refused the proposed context.
            with suppress(DeliveryUnknown):
                task = await find_task(client, turn, "")
        try:
            if task:
                await client.cancel(task)
        except SdkFailure as failure:
            if not isinstance(failure.error, TaskNotCancelableError | TaskNotFoundError):
                raise


class _Attempt:
    def __init__(self, client: TaskClient, turn: RemoteTurn, progress: Progress, timeout_s: float) -> None:
        self._client, self._turn, self._progress, self._timeout_s = client, turn, progress, timeout_s
        self._got_event = False
        self.may_have_arrived = False

    async def run(self, message: a2a.Message) -> None:
        if self._turn.task:
            await self._resume(message)
        else:
            await self._start(message)
        await self._poll()

    async def _resume(self, answer: a2a.Message) -> None:
        task = await self._client.get(self._turn.task)
        for _ in range(POLLS if self._turn.is_repeat else 0):
            if self._progress.awaits_answer(task):
                await pause()
                task = await self._client.get(self._turn.task)
        if self._progress.awaits_answer(task):
            # The stream of a resumed task need not repeat the task's earlier artifacts.
            self._progress.see_artifacts(task)
            await self._send(answer)
        else:
            self._progress.see_task(task)

    async def _start(self, message: a2a.Message) -> None:
        turn, context = self._turn, message.context_id
        if turn.is_repeat and await self._adopt(await await_task(self._client, turn, context)):
            return
        try:
            await self._send_first(message)
        except SdkFailure as failure:
            if turn.context or not isinstance(failure.error, InvalidParamsError):
                raise
            await self._start_in_remotes_context(message)

    async def _start_in_remotes_context(self, message: a2a.Message) -> None:
        """Retry with no context id. A remote that refuses ours also refused it on any earlier attempt."""
        task = ""
        # The same error can come from a task that started and failed.
        with suppress(DeliveryUnknown):
            task = await find_task(self._client, self._turn, message.context_id)
        if not task and self._turn.is_repeat:
            task = await find_task(self._client, self._turn, "")
        if not await self._adopt(task):
            message.ClearField("context_id")
            await self._send_first(message)

    async def _send_first(self, message: a2a.Message) -> None:
        try:
            await self._send(message)
        except RemoteTimeout as timeout:
            if self._got_event:
                raise
            # The remote has the message, so finding no task does not prove that none will start.
            if not await self._adopt(await find_task(self._client, self._turn, message.context_id)):
                raise DeliveryUnknown(timeout.message) from None

    async def _adopt(self, task: str) -> bool:
        if task:
            self._progress.see_task(await self._client.get(task))
        return bool(task)

    async def _send(self, message: a2a.Message) -> None:
        self.may_have_arrived = True
        try:
            async with aclosing(self._client.send(message)) as events:
                async for event in events:
                    self._progress.see(event)
                    self._got_event = True
                    if self._progress.is_settled:
                        return
        except SdkFailure as failure:
            # The task outlives its stream, so polling finds out how it ended.
            if self._got_event:
                return
            self.may_have_arrived = not failure.had_no_effect
            raise
        if not self._got_event:
            raise ModelFailure("provider_stream", "the stream ended before it named a task")

    async def _poll(self) -> None:
        """Poll until the task settles. A subscription could miss or repeat the chunks around its start."""
        now = asyncio.get_running_loop().time
        last, changed_at, wait_s = None, now(), FIRST_POLL_S
        while not self._progress.is_settled:
            await asyncio.sleep(wait_s)
            task = await self._client.get(self._progress.task)
            if task != last:
                self._progress.see_task(task)
                last, changed_at, wait_s = task, now(), max(wait_s / 2, FIRST_POLL_S)
            elif now() - changed_at >= self._timeout_s:
                raise RemoteTimeout(self._timeout_s)
            else:
                wait_s = min(wait_s * 1.5, MAX_POLL_S, self._timeout_s)
