"""A stateless text endpoint: the prompt is the body of a POST, and the body of the answer is the reply."""

from contextlib import AbstractAsyncContextManager

from wakeline.kernel.types import profiles
from wakeline.workers.backends.base import Remote
from wakeline.workers.backends.http import HttpBackend


class TextBackend(HttpBackend):
    """An agent's `backend` for an HTTP endpoint that takes plain text and returns plain text.

    Each attempt is one POST, with the prompt as a `text/plain; charset=utf-8` body and an `Idempotency-Key`
    header that is the same for every attempt. The body of a 2xx response is the reply, in UTF-8 unless it
    names a charset. Other statuses and time-outs are handled as a model's are. An HTML or binary response, or
    a file in the prompt, fails the run as `provider_permanent`. A cancel closes the connection.

    The endpoint gets no history, so a worker takes it only as an ephemeral `Delegate`. Under `local` it can
    also be sent a prompt directly.

    Args:
        url: An `http://` or `https://` URL. A user and password become Basic authentication. Redirects are
            not followed.
        headers: Sent with every request. Their values are hidden in failure messages.
        timeout: The seconds for which the endpoint may send nothing new.
    """

    _kind = "text"
    _profile = profiles.LOWEST

    def _open(self) -> AbstractAsyncContextManager[Remote]:
        # httpx and aiohttp are slow to import, and a process that only sends prompts needs neither.
        from wakeline.workers.backends.text.remote import open_remote

        return open_remote(self._endpoint, self._timeout_s)
