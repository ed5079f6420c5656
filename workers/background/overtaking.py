"""While intake is behind, lets the prompts of tenants with few entries overtake those of tenants with many.

An entry overtakes only if it is its session's first. It does not move its partition's `forwarded` id, but
forwarding it twice is still safe: its run's id is a hash of the entry, and a session accepts each run once.
"""

import asyncio
import contextlib
import heapq
import itertools
from collections import deque
from collections.abc import Iterator

from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.types.errors import Refused
from wakeline.store.connection.link import CommandError
from wakeline.store.sessions import inbox
from wakeline.store.shared import streams
from wakeline.store.shared.streams import Entry
from wakeline.workers.background.entries import owners_of, read_entry
from wakeline.workers.runtime.services import Services

_BEHIND_MS = 200
_PAGES_PER_ROUND = 4
_MAX_KNOWN = 100_000
_MAX_AT_ONCE = 16


class Overtaking:
    """Knows the session and tenant of the entries that wait, as far as it has read ahead."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._outage = services.store.link.last_outage
        self._known: deque[tuple[str, str, str]] = deque()
        self._of_session: dict[str, list[str]] = {}
        self._of_tenant: dict[str, dict[str, str]] = {}
        """The sessions of the entries that have not been tried, by id."""

    async def forward_early(self, forwarded: str) -> None:
        """Read ahead, and forward some entries early. Intake calls this with the last id of each page."""
        store = self._services.store
        # A failover may have changed the stream's end.
        is_stale, self._outage = self._outage != store.link.last_outage, store.link.last_outage
        while self._known and (is_stale or streams.id_of(self._known[0][0]) <= streams.id_of(forwarded)):
            self._forget(*self._known.popleft())
        if not self._known and store.clock.now_ms() - streams.id_of(forwarded)[0] < _BEHIND_MS:
            return
        for _ in range(_PAGES_PER_ROUND):
            if len(self._known) >= _MAX_KNOWN:
                break
            entries = await streams.read_ahead(store, self._known[-1][0] if self._known else forwarded)
            if not entries:
                break
            for entry in entries:
                self._note(entry)
        if self._outage == store.link.last_outage:
            async with asyncio.TaskGroup() as group:
                for each in list(self._choose()):
                    group.create_task(self._forward(*each))

    def _note(self, entry: Entry) -> None:
        session, tenant = owners_of(entry, self._services.limits)
        self._known.append((entry.id, session, tenant))
        self._of_session.setdefault(session, []).append(entry.id)
        self._of_tenant.setdefault(tenant, {})[entry.id] = session

    def _forget(self, entry: str, session: str, tenant: str) -> None:
        self._of_tenant.get(tenant, {}).pop(entry, None)
        if not self._of_tenant.get(tenant):
            self._of_tenant.pop(tenant, None)
        if self._of_session.get(session, ())[:1] == [entry]:
            del self._of_session[session][0]
            if not self._of_session[session]:
                del self._of_session[session]

    def _choose(self) -> Iterator[tuple[str, str, str]]:
        """Pick entries of the smallest tenants, among those with at most half as many as the largest."""
        most, room = max(map(len, self._of_tenant.values()), default=0), _MAX_AT_ONCE
        for tenant, entries in heapq.nsmallest(room, self._of_tenant.items(), key=lambda each: len(each[1])):
            if 2 * len(entries) > most:
                return
            for entry, session in list(itertools.islice(entries.items(), room)):
                if self._of_session[session][0] == entry:
                    room -= 1
                    del entries[entry]
                    yield entry, session, tenant

    async def _forward(self, entry_id: str, session: str, tenant: str) -> None:
        """An entry that is not a prompt, or is refused, is left for intake to handle in order."""
        store, limits = self._services.store, self._services.limits
        entry = await streams.read_prompt(store, entry_id)
        submission = entry and read_entry(entry, limits)
        if submission and submission.session == session and isinstance(submission.command, Prompt):
            with contextlib.suppress(Refused, CommandError):
                prompt, address = submission.command, submission.address
                await inbox.accept(store, session, prompt, limits, address, overtakes=True)
                await streams.drop_prompt(store, entry_id)
                self._forget(entry_id, session, tenant)
