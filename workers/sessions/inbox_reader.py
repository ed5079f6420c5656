"""How far a session's inbox has been read, and what has been read but is not yet logged."""

from collections import deque

from wakeline.kernel.inputs import Draining, Input, Newest, Queued
from wakeline.kernel.log.formats import FORMAT
from wakeline.kernel.state.state import PassedOn
from wakeline.kernel.step import Step
from wakeline.store.scheduling import queues
from wakeline.store.scheduling.leases import Lease
from wakeline.store.sessions import inbox
from wakeline.store.sessions.commit import Taken
from wakeline.store.store import Store
from wakeline.workers.common.logs import log

# A session may have any number of prompts waiting, so only the front of its queue is held in memory.
_WINDOW = 16


class InboxReader:
    """A command stays in the inbox until the commit that logs it, so reading one is safe to repeat."""

    def __init__(self, store: Store, lease: Lease) -> None:
        self.seen = 0
        """The id of the last command posted to the session, as of the last read."""
        self.complete_ms = 0
        """All signals that were posted before this time have been read."""
        self.has_new = False
        self.is_deleted = False
        self.is_newer = False
        self.is_overdrawn = False
        self._store, self._lease = store, lease
        self._prompt_ids: deque[int] = deque()
        """The prompts that have been read, and that no commit has taken yet."""
        self._has_more_prompts = False
        self._signal_ids: list[int] = []
        """The same for signals. Those of a newer release are read, but are not among them."""
        self._last_prompt_read = self._last_signal_read = 0

    @property
    def must_read(self) -> bool:
        return self.has_new or (self._has_more_prompts and not self._prompt_ids)

    async def read(self, crash: str = "", *, from_start: bool = False) -> inbox.InboxPage:
        if from_start:
            self._prompt_ids.clear()
            self._signal_ids = []
            self._last_prompt_read = self._last_signal_read = 0
            self.is_newer = False
        self.has_new = False
        lease, room = self._lease, _WINDOW - len(self._prompt_ids)
        asked_ms = self._store.clock.now_ms()
        page = await inbox.read(
            self._store, lease.keys, lease.agent, self._last_prompt_read, room, crash, self._last_signal_read
        )
        if page.posted or not page.signals:
            self.complete_ms = asked_ms
        return page

    def inputs_of(self, page: inbox.InboxPage) -> list[Input]:
        """The inputs on a page. After any data of a newer release, all commands stay in the inbox."""
        self.seen, self.is_deleted, self._lease.format = page.posted, page.is_deleted, page.format
        self.is_overdrawn = page.is_overdrawn
        self._last_signal_read = page.signals[-1][0] if page.signals else self._last_signal_read
        self._has_more_prompts = page.more_prompts and not self.is_newer and page.format <= FORMAT
        if self.is_newer:
            return []
        if page.format > FORMAT:
            self.is_newer = True
            log.warning("The session has data of a newer release, and is left to a newer worker.")
            return [PassedOn(None, queues.for_format(page.format)), Draining()]
        inputs: list[Input] = [signal for _, signal in page.signals]
        self._signal_ids += (each for each, _ in page.signals)
        if page.prompts:
            ids, prompts = zip(*page.prompts, strict=True)
            self._prompt_ids += ids
            self._last_prompt_read = ids[-1]
            inputs += Queued(prompts), Newest(page.newest)
        return inputs

    def take(self, step: Step) -> Taken:
        """What the step's commit takes from the inbox. The lease is kept while prompts are unread."""
        last_prompt = 0
        for _ in step.queued_ms:
            last_prompt = self._prompt_ids.popleft()
        signals = self._signal_ids
        if consumes_signals := bool(signals) and not step.state.given:
            self._signal_ids = []
        if self._has_more_prompts and not step.state.queue:
            step.release = None
        return Taken(last_prompt, self.seen, signals[-1] if signals else 0, len(signals), consumes_signals)
