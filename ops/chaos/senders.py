"""The load: sessions of a few prompts each, sent without waiting for results, by Client or by XADD."""

import asyncio
import contextlib
import time
from collections import defaultdict

from ops.chaos.publisher import Publisher
from ops.chaos.record import Outcome, Record, Sent
from wakeline import Client, NotFound, Run

_SESSIONS_AT_ONCE = 16
_PROMPTS_A_SESSION = 4
_POLL_SECONDS = 0.05


class Senders:
    """They send only as many prompts as `allow` has let through, so the load lasts as long as the faults.

    With `has_archive`, one session in three gets its second prompt only once it has been archived.
    """

    def __init__(
        self,
        client: Client,
        publisher: Publisher,
        record: Record,
        tenant: str = "",
        has_archive: bool = False,
    ) -> None:
        self._client, self._publisher, self._record = client, publisher, record
        self._tenant, self._has_archive = tenant, has_archive
        self._allowed = asyncio.Semaphore(0)
        self._told: dict[str, set[Outcome]] = defaultdict(set)
        self._answered: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.ended = 0

    def allow(self, count: int) -> None:
        for _ in range(count):
            self._allowed.release()

    async def send_all(self, runs: int) -> None:
        firsts = iter(range(0, runs, _PROMPTS_A_SESSION))

        async def lane() -> None:
            for first in firsts:
                await self._converse(first // _PROMPTS_A_SESSION, min(_PROMPTS_A_SESSION, runs - first))

        async with asyncio.TaskGroup() as group:
            for _ in range(_SESSIONS_AT_ONCE):
                group.create_task(lane())

    async def read_results(self) -> None:
        async for result in self._publisher.results():
            self._told[result["key"]].add(Outcome(result.get("run", ""), result["status"], result["text"]))
            self._record.answered_entries.add(result["prompt"])
            self._answered[result["prompt"]].set()

    async def _converse(self, number: int, prompts: int) -> None:
        session = f"s{number}"
        async with asyncio.TaskGroup() as waiting:
            for place in range(prompts):
                if self._has_archive and place == 1 and number % 3 == 0:
                    await self._until_archived(session)
                    self._record.returns += 1
                await self._allowed.acquire()
                text, run, began = f"{session}.{place}", None, time.monotonic()
                sent = Sent(session, text, told=self._told[text])
                if number % 2:
                    sent.entry = await self._publisher.send(
                        agent="shop", text=text, session=session, key=text, tenant=self._tenant
                    )
                else:
                    run = await self._client.send(
                        "shop", text, session=session, key=text, tenant=self._tenant or None
                    )
                self._record.sent.append(sent)
                waiting.create_task(self._await_result(sent, run, began))

    async def _until_archived(self, session: str) -> None:
        store = await self._client._store()
        keys = store.keys.of(session)
        while not await store.link.call("HEXISTS", keys.head, "seq") or await store.link.call(
            "EXISTS", keys.log
        ):
            await asyncio.sleep(_POLL_SECONDS)

    async def _await_result(self, sent: Sent, run: Run | None, began: float) -> None:
        if run is None:
            await self._answered[sent.entry].wait()
        else:
            with contextlib.suppress(NotFound):  # The checkers report it.
                result = await run.result()
                sent.told.add(Outcome(result.run, result.status, result.text))
        sent.seconds = time.monotonic() - began
        self.ended += 1
