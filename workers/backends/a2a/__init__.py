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
    """An agent's `backend` for a remote agent that speaks A2A. Workers need the extra `a2a`.

    The JSON-RPC and HTTP+JSON bindings work, in protocol versions 1.0 and 0.3. gRPC does not.

    The text of a task's artifacts is the reply, or else its last status message. File and data parts become
    `Image` and `Artifact` blocks, and URLs are not fetched. Messages that the remote has not seen, as after a
    handoff or a fork, are retold as text before the prompt. A task that ends as failed, rejected or canceled
    fails the run as `provider_permanent`. If the remote does not stream, or the stream is lost, the task is
    polled at least every 2 s.

    After a crash, a worker follows the task that the log names. If there is none and the message may have
    arrived, it searches the context's tasks for 2 s, and then sends the message again with the same id. If
    the remote refused to take a context id, its latest 500 tasks are searched. If it has no task list (0.3)
    or no history, the run fails as `provider_permanent` and nothing is sent twice.

    Args:
        url: The agent's base URL, under which `/.well-known/agent-card.json` is read, or the card's own URL
            if it ends in `.json`. A user and password become Basic authentication, and a query goes with
            every request. Redirects are not followed.
        headers: Sent with every request. Credentials never go to another origin that the card names.
        timeout: The seconds for which the remote may send nothing new.
    """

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
