"""What the command line and the gateway need of one session, beyond the public calls of `Client`."""

import contextlib
from collections.abc import AsyncGenerator, Sequence
from typing import Literal

from wakeline.client import call_decisions, run_stream
from wakeline.client.run import Run
from wakeline.client.variants import number_of
from wakeline.client.viewer import Item
from wakeline.kernel.log.commands import Decision, Prompt
from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.events import BranchScheduled, Event
from wakeline.kernel.types.errors import NotFound
from wakeline.projections.approvals import Approval, approvals_of
from wakeline.projections.branches import Branch
from wakeline.projections.projector import exact_row, list_branches, listed
from wakeline.projections.sessions import Session
from wakeline.store.archive import location
from wakeline.store.connection.bucket import ArchiveAway as ArchiveAway
from wakeline.store.connection.wakeup import Wakeup
from wakeline.store.inspection import reads
from wakeline.store.keys import SessionKeys
from wakeline.store.scheduling import queues
from wakeline.store.sessions import delays, inbox, log
from wakeline.store.sessions.paging import reserve_memory as reserve_memory
from wakeline.store.shared import agents
from wakeline.store.store import Store
from wakeline.store.topics import Topic
from wakeline.workers.background import decisions


class SessionHandle:
    """`Connection.session` returns one. It holds no state, and the session need not exist."""

    def __init__(self, store: Store, keys: SessionKeys) -> None:
        self.id, self._store, self._keys = keys.session, store, keys

    async def exists(self) -> bool:
        return await log.head(self._store, self._keys) is not None

    async def end(self) -> Position:
        """Where the log ends now."""
        return (await reads.existing_head(self._store, self._keys)).position

    async def commits(self, after: int, *, follow: bool) -> AsyncGenerator[list[Event], None]:
        """Whole commits, from the one that holds seq `after`. A follower gets [] before each wait."""
        store, keys, end, wakeup = self._store, self._keys, await self.end(), Wakeup()
        position = end if after >= end.seq else Position()
        if 0 < after < end.seq and (first := await log.commit_holding(store, keys, after)):
            yield first
            position = log.end_of(first)
        topic = Topic("session", self.id, store.keys.of(self.id).partition)
        with store.listening(topic, wakeup.set) if follow else contextlib.nullcontext():
            while True:
                async for commit in reads.commits(store, keys, position, end):
                    yield commit
                if not follow:
                    return
                yield []
                await wakeup.wait(run_stream.POLL_SECONDS)
                position, end = end, await self.end()

    def stream(self, after: str | None) -> AsyncGenerator[Item, None]:
        """The events and tokens of all its runs. It never ends."""
        return run_stream.stream(self._store, self._keys, None, after)

    async def has_more(self, run: str | None, after: str | None) -> bool:
        if run and await self._was_dropped(run):
            return after is None  # Its outcome is its only item.
        return await run_stream.has_more(self._store, self._keys, run, after)

    def run(self, id: str) -> Run:
        return Run(self._store, self.id, id)

    async def last_run(self) -> str | None:
        return (await exact_row(self._store, self._keys))[0].run

    async def run_status(self, run: str) -> Literal["queued", "running", "waiting", "ended"]:
        if await self._was_dropped(run):
            return "ended"
        marks = await run_stream.marks_of(self._store, self._keys, run)
        return (
            "ended" if marks.end else "waiting" if marks.waiting else "running" if marks.start else "queued"
        )

    async def still_waits(self, run: str, seq: int) -> bool:
        """Whether the run is in the wait that it logged at `seq`, with no decision or cancel on its way."""
        return (await run_stream.marks_of(self._store, self._keys, run)).waiting == seq

    async def is_behind_another(self, run: str) -> bool:
        head = await log.head(self._store, self._keys)
        marks = await log.run_marks(self._store, self._keys, run)
        return bool(head and head.run and marks and not marks.start)

    async def row(self) -> Session:
        """Unlike a listing's, it has an agent before the first run of a fork: that of its source."""
        row = await listed(self._store, self._keys)
        head = None if row.agent else await log.head(self._store, self._keys)
        return row.replace(agent=head.agent) if head else row

    async def queued(self, most: int) -> list[Prompt]:
        """The first of the prompts that have not started. Large ones make for fewer."""
        page = await inbox.read(self._store, self._keys, "", 0, most)
        return [prompt for _, prompt in page.prompts]

    async def first_event(self, run: str) -> Event:
        seq = (await run_stream.marks_of(self._store, self._keys, run)).start
        [first] = (each for each in await log.commit_holding(self._store, self._keys, seq) if each.seq == seq)
        return first

    async def cancel(self, run: str) -> None:
        """Unlike `Client.cancel`, it names the run, so it cannot end someone else's."""
        with contextlib.suppress(NotFound):
            await inbox.cancel(self._store, self.id, run=run)

    async def branch_numbers(self, run: str) -> range:
        """The numbers of a run's branches. They have no gaps, since a session has one run at a time."""
        if await self._was_dropped(run):
            return range(1, 1)
        marks, end = await run_stream.marks_of(self._store, self._keys, run), await self.end()
        count = marks.end - marks.start if marks.end else None
        events = await log.events(self._store, self._keys, end, marks.start, count) if marks.start else []
        numbers = [number_of(event.branch) or 0 for event in events if type(event) is BranchScheduled]
        return range(numbers[0], numbers[-1] + 1) if numbers else range(1, 1)

    async def branches(self, numbers: range) -> list[Branch]:
        return await list_branches(self._store, self._keys, numbers.start - 1, len(numbers))

    async def variants(self, run: str) -> list[Branch]:
        found = await self.branches(await self.branch_numbers(run))
        return [each for each in found if each.purpose == "variant"]

    async def pending_choices(self) -> dict[str, str]:
        """`commit` or `discard`, for each variant whose choice waits for a worker."""
        choices = await inbox.pending_choices(self._store, self._keys)
        return {each.branch: "commit" if each.commits else "discard" for each in choices}

    async def approvals(self) -> list[Approval]:
        return await approvals_of(self._store, self._keys)

    async def kind_of_wait(self, call: str) -> str | None:
        """None if the call waits no more. Raises NotFound if it never did."""
        if not await log.has_asked(self._store, self._keys, call):
            raise inbox.unknown_call(self.id, call)
        return next((each.kind for each in await self.approvals() if each.call == call), None)

    async def check_decisions(self, proposed: Sequence[Decision]) -> None:
        await decisions.check(self._store, self._keys, proposed)

    async def decide(self, decision: Decision) -> bool:
        """False if the call was decided before."""
        return await decisions.decide(self._store, self._keys, decision)

    async def first_decision(self, call: str) -> call_decisions.FirstDecision:
        return await call_decisions.first_decision(self._store, self._keys, call)

    async def unserved_agent(self) -> tuple[str, list[str]] | None:
        """If no worker listens for the agent that the session needs: its name, and all published names."""
        agent = queues.agent_of(await reads.queue_of(self._store, self._keys))
        is_unserved = agent and await agents.worker_count(self._store, agent) == 0
        return (agent, await agents.names(self._store)) if is_unserved else None

    async def unserved_version(self) -> tuple[str, str] | None:
        """The agent and version that the session is pinned to, if no worker serves it."""
        queue = await reads.queue_of(self._store, self._keys)
        version = queues.version_of(queue) and await agents.unserved_version(self._store, queue)
        return (queues.agent_of(queue), version) if version else None

    async def archive_wait(self) -> str | None:
        """Why a worker has put the session off, if that is for the archive."""
        return await location.why_waiting(self._store, self._keys)

    async def _was_dropped(self, run: str) -> bool:
        return await delays.why_dropped(self._store, self._keys, run) is not None
