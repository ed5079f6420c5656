"""A remote agent over A2A.

`messages` builds a turn's message, `remote` sends it or resumes the task that it started earlier, `progress`
and `artifacts` fold the remote's events into a reply, and `client` wraps the SDK's calls.
"""

from contextlib import AbstractAsyncContextManager

from wakeline.kernel.types import profiles
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.backends.base import Remote
from wakeline.workers.backends.http import HttpBackend


class A2ABackend(HttpBackend):
    """`url` is the remote agent's, or its card's. `timeout` is the longest silence, in seconds."""

    _kind = "a2a"
    _profile = profiles.BackendProfile(
        cancellation="remote_abort",
        continuation="remote_state",
        decisions="none",
        overrides="none",
        frontend_tools="none",
        persistence="cross_session",
        transcript="incremental_with_remote_state",
    )

    def _open(self) -> AbstractAsyncContextManager[Remote]:
        try:
            from wakeline.workers.backends.a2a.remote import open_remote
        except ImportError as error:
            raise SetupError(f"A2ABackend needs the A2A SDK: pip install 'wakeline[a2a]' ({error})") from None
        return open_remote(self._endpoint, self._timeout_s)
