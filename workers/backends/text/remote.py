"""One POST for each attempt. The endpoint keeps no state, so a retry is safe."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import dropwhile, takewhile

import httpx

from wakeline.kernel.history.repairs import images_in
from wakeline.kernel.types.failures import FailureKind
from wakeline.kernel.types.messages import Message, Reply, Text
from wakeline.workers.backends.base import Remember, Remote, RemoteTurn
from wakeline.workers.models.base import Emit, ModelFailure
from wakeline.workers.models.http.endpoint import Endpoint
from wakeline.workers.models.http.transport import NETWORK_ERRORS, connect_error, open_client, refusal
from wakeline.workers.models.wire.assembly import ReplySize, StreamedText

_HEADERS = {"accept": "text/plain", "content-type": "text/plain; charset=utf-8"}
# HTML here is a login form or a proxy's error page, not an answer.
_NOT_TEXT = ("text/html", "image/", "audio/", "video/")


@asynccontextmanager
async def open_remote(endpoint: Endpoint, timeout_s: float) -> AsyncIterator[Remote]:
    async with open_client(endpoint) as http:
        http.headers.update({**_HEADERS, **endpoint.headers})
        yield _TextRemote(http, endpoint, timeout_s)


class _TextRemote:
    def __init__(self, http: httpx.AsyncClient, endpoint: Endpoint, timeout_s: float) -> None:
        self._http, self._endpoint, self._timeout_s = http, endpoint, timeout_s

    async def call(self, turn: RemoteTurn, emit: Emit, remember: Remember) -> Reply:
        body, headers = _prompt(turn.request.messages).encode(), {"idempotency-key": turn.message_id}
        text = StreamedText("text", emit, ReplySize("ask the endpoint for less"))
        kind: FailureKind = "provider"
        silence = asyncio.timeout(self._timeout_s)
        try:
            post = self._http.stream("POST", self._endpoint.url, content=body, headers=headers)
            async with silence, post as response:
                if not response.is_success:
                    raise await refusal(response, silence)
                kind = "provider_stream"
                async for piece in _pieces(response):
                    silence.reschedule(asyncio.get_running_loop().time() + self._timeout_s)
                    text.add(piece)
        except NETWORK_ERRORS as error:
            if silence.expired():
                raise ModelFailure(kind, f"the endpoint sent nothing for {self._timeout_s:g} s") from None
            broke = f"the request failed: {str(error) or type(error).__name__}"
            raise ModelFailure(kind, connect_error(error) or broke) from None
        said = text.finish()
        return Reply((Text(said),) if said else (), provider=self._endpoint.provider)

    async def cancel(self, turn: RemoteTurn) -> None:
        """There is no task to stop."""


def _prompt(messages: Sequence[Message]) -> str:
    """The user's last messages: there are several when a prompt was steered."""
    before_reply = dropwhile(lambda message: message.role != "user", reversed(messages))
    prompt = list(takewhile(lambda message: message.role == "user", before_reply))[::-1]
    if any(images_in(prompt)):
        raise ModelFailure("provider_permanent", "a text endpoint takes no images or files. Send only text")
    return "\n\n".join(message.text for message in prompt)


async def _pieces(response: httpx.Response) -> AsyncIterator[str]:
    media_type = response.headers.get("content-type", "").lower()
    if media_type.startswith(_NOT_TEXT):
        raise ModelFailure("provider_permanent", f"the answer is {media_type}, not plain text. Check the URL")
    try:
        # Unlike httpx, this also refuses codecs that do not give text, such as base64.
        b" ".decode(response.encoding or "utf-8", "replace")
    except (LookupError, ValueError):
        response.encoding = "utf-8"
    async for piece in response.aiter_text():
        if "\0" in piece:
            raise ModelFailure("provider_permanent", "the answer is binary, not plain text. Check the URL")
        yield piece
