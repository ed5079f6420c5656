"""A stateless text endpoint: the prompt is the body of a POST, and the body of the answer is the reply."""

from contextlib import AbstractAsyncContextManager

from wakeline.kernel.types import profiles
from wakeline.workers.backends.base import Remote
from wakeline.workers.backends.http import HttpBackend


class TextBackend(HttpBackend):
    """An agent's `backend`. `timeout` is the longest silence, in seconds."""

    _kind = "text"
    _profile = profiles.LOWEST

    def _open(self) -> AbstractAsyncContextManager[Remote]:
        # httpx and aiohttp are slow to import, and a process that only sends prompts needs neither.
        from wakeline.workers.backends.text.remote import open_remote

        return open_remote(self._endpoint, self._timeout_s)
