"""A remote agent over A2A.

`outgoing` makes a turn's message, `remote` sends it or finds the task that it started before, `progress` and
`output` fold what the remote says into a reply, and `wire` makes the SDK's calls.
"""

from contextlib import AbstractAsyncContextManager

from wakeline.kernel.types import profiles
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.backends.base import Remote
from wakeline.workers.backends.http import HttpBackend


class A2ABackend(HttpBackend):
    """`url` is the remote agent's, or its card's. `timeout` is the longest silence, in seconds."""

    _kind = "a2a"
    _profile = profiles.A2A

    def _open(self) -> AbstractAsyncContextManager[Remote]:
        try:
            from wakeline.workers.backends.a2a.remote import open_remote
        except ImportError as error:
            raise SetupError(f"A2ABackend needs the A2A SDK: pip install 'wakeline[a2a]' ({error})") from None
        return open_remote(self._endpoint, self._timeout_s)
