"""How far a holder has read its session's inbox, and what it has read but not yet logged."""

from collections import deque

from wakeline.kernel.inputs import Input, Newest, Queued
from wakeline.store.scheduling.leases import Lease
from wakeline.store.sessions import inbox
from wakeline.store.store import Store

# A session may have any number of prompts waiting, so only the front of its queue is held in memory.
_WINDOW = 16


class InboxReader:
    """A command stays in the inbox until the commit that logs it, so reading one is safe to repeat."""

    def __init__(self, store: Store, lease: Lease) -> None:
        self.seen = 0
        """The id of the last command posted to the session, as of the last look."""
        self.has_mail = False
        self.prompt_ids: deque[int] = deque()
        """The prompts that have been read, and that no commit has taken yet."""
        self.more_prompts = False
        self.last_signal = 0
        """The last signal that has been read, or 0 once a commit has taken it."""
        self.is_deleted = False
        self._store = store
        self._lease = lease
        self._last_prompt_read = 0
        self._last_signal_read = 0

    async def read(self, crash: str = "", *, from_start: bool = False) -> inbox.InboxPage:
        if from_start:
            self.prompt_ids.clear()
            self._last_prompt_read = self.last_signal = self._last_signal_read = 0
        self.has_mail = False
        lease, room = self._lease, _WINDOW - len(self.prompt_ids)
        return await inbox.read(
            self._store, lease.keys, lease.agent, self._last_prompt_read, room, crash, self._last_signal_read
        )

    def take_in(self, mail: inbox.InboxPage, news: list[Input]) -> None:
        """Move past `mail`, and add its commands to `news`."""
        self.seen, self.more_prompts, self.is_deleted = mail.posted, mail.more_prompts, mail.is_deleted
        if mail.prompts:
            ids, prompts = zip(*mail.prompts, strict=True)
            self.prompt_ids += ids
            self._last_prompt_read = ids[-1]
            news += Queued(prompts), Newest(mail.newest)
        for inbox_id, signal in mail.signals:
            self.last_signal = self._last_signal_read = inbox_id
            news.append(signal)
