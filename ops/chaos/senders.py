"""The load: sessions of a few prompts each, sent without waiting for results, by Client or by XADD."""

import asyncio
import contextlib
import json
import time
from collections import defaultdict
from datetime import UTC, datetime

from ops.chaos import mix
from ops.chaos.mix import PROMPTS_A_SESSION, Turn
from ops.chaos.publisher import Publisher
from ops.chaos.record import EARLY_SIGNAL, SIGNAL, Outcome, Record, Sent
from wakeline import Client, NotFound, Refused, Run
from wakeline.store.connection.bucket import ArchiveAway

_SESSIONS_AT_ONCE = 16
_POLL_SECONDS = 0.05


class Senders:
    """They send only as many prompts as `allow` has let through, so the load lasts as long as the faults.

    With `is_mixed`, the load has waits, delays, workflows and retries, and needs an archive.
    """

    def __init__(
        self,
        client: Client,
        publisher: Publisher,
        record: Record,
        tenant: str = "",
        is_mixed: bool = False,
    ) -> None:
        self._client, self._publisher, self._record = client, publisher, record
        self._tenant, self._is_mixed = tenant, is_mixed
        self._allowed = asyncio.Semaphore(0)
        self._told: dict[str, set[Outcome]] = defaultdict(set)
        self._parked: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._answered: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.ended = 0

    def allow(self, count: int) -> None:
        for _ in range(count):
            self._allowed.release()

    async def send_all(self, runs: int) -> None:
        firsts = iter(range(0, runs, PROMPTS_A_SESSION))

        async def lane() -> None:
            for first in firsts:
                await self._converse(first // PROMPTS_A_SESSION, min(PROMPTS_A_SESSION, runs - first))

        async with asyncio.TaskGroup() as group:
            for _ in range(_SESSIONS_AT_ONCE):
                group.create_task(lane())

    async def read_results(self) -> None:
        async for result in self._publisher.results():
            if result["status"] == "waiting":
                self._parked[result["key"]].set()
                continue
            self._told[result["key"]].add(Outcome(result.get("run", ""), result["status"], result["text"]))
            self._record.answered_entries.add(result["prompt"])
            self._answered[result["prompt"]].set()

    async def _converse(self, number: int, prompts: int) -> None:
        async with asyncio.TaskGroup() as waiting:
            for place in range(prompts):
                turn = (mix.mixed if self._is_mixed else mix.plain)(number, place)
                sent = turn.sent
                if turn.is_after_archiving:
                    await self._until_archived(sent.session)
                await self._allowed.acquire()
                began = time.monotonic()
                run = await self._send(turn, by_stream=bool(number % 2))
                self._record.sent.append(sent)
                waiting.create_task(self._await_result(sent, run, began))
                if sent.kind in (EARLY_SIGNAL, SIGNAL):
                    waiting.create_task(self._signal(sent))
        if self._is_mixed and prompts == PROMPTS_A_SESSION and mix.is_retried(number):
            if mix.is_awaited_in_archive(number):
                await self._until_archived(sent.session)
            await self._retry(sent)

    async def _send(self, turn: Turn, by_stream: bool) -> Run | None:
        sent, at = turn.sent, None
        sent.told = self._told[sent.text]
        if turn.delay_seconds:
            sent.due = time.time() + turn.delay_seconds
            at = datetime.fromtimestamp(sent.due, UTC)
        names = {"session": sent.session, "key": sent.text}
        if not by_stream:
            return await self._client.send(turn.agent, sent.text, tenant=self._tenant or None, at=at, **names)
        fields = names | ({"at": at.isoformat()} if at else {})
        sent.entry = await self._publisher.send(
            agent=turn.agent, text=sent.text, tenant=self._tenant, **fields
        )
        return None

    async def _signal(self, sent: Sent) -> None:
        """It goes the way that the prompt went, and its data is the prompt's text."""
        if sent.kind == SIGNAL:
            await self._parked[sent.text].wait()
        name, sent.signalled = sent.text.split()[0], time.time()
        if sent.entry:
            data = json.dumps(sent.text)
            await self._publisher.send(op="signal", session=sent.session, name=name, data=data, key=name)
        else:
            with contextlib.suppress(NotFound):  # The checkers report it.
                await self._client.signal(sent.session, name, sent.text, key=name)

    async def _retry(self, sent: Sent) -> None:
        run = None
        while run is None:
            try:
                run = await self._client.retry(sent.session)
            except ArchiveAway:  # It has changed nothing, and a person would try again.
                await asyncio.sleep(_POLL_SECONDS)
            except (NotFound, Refused) as error:  # A failover has lost the session, or its run's end.
                sent.retry = Outcome("", "refused", str(error))
                return
        sent.retry = Outcome(run.id, "open", "")
        with contextlib.suppress(NotFound):  # The checkers report it.
            sent.retry = await self._outcome(sent, run)

    async def _until_archived(self, session: str) -> None:
        store = await self._client._store()
        keys = store.keys.of(session)
        while not await store.link.call("HEXISTS", keys.head, "seq") or await store.link.call(
            "EXISTS", keys.log
        ):
            await asyncio.sleep(_POLL_SECONDS)
        self._record.returns += 1

    async def _await_result(self, sent: Sent, run: Run | None, began: float) -> None:
        if run is None:
            await self._answered[sent.entry].wait()
        else:
            with contextlib.suppress(NotFound):  # The checkers report it.
                sent.told.add(await self._outcome(sent, run))
        sent.seconds = time.monotonic() - began
        self.ended += 1

    async def _outcome(self, sent: Sent, run: Run) -> Outcome:
        while (result := await run.result()).status == "waiting":
            self._parked[sent.text].set()
            # A retry asks before it repeats a call that may have taken effect.
            for wait in result.waiting_for:
                if wait.kind == "approval":
                    await self._client.deny(sent.session, wait.call)
            await asyncio.sleep(_POLL_SECONDS)
        return Outcome(result.run, result.status, result.text)
