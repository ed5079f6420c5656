"""One attempt to post a result, signed as Standard Webhooks specifies."""

import asyncio
import hashlib
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import httpx
import msgspec
import standardwebhooks

from wakeline.workers.agents.webhook import Webhook
from wakeline.workers.models.http.transport import NETWORK_ERRORS, connect_error
from wakeline.workers.models.wire.classify import retry_after_ms

TIMEOUT_SECONDS = 15.0
_IDENTITY = ("prompt", "session", "run", "key", "status")


class PostFailure(NamedTuple):
    """`cause` quotes neither the receiver nor a library, since both may repeat the URL."""

    cause: str
    retry_after_seconds: float = 0


def message_id(namespace: str, webhook: str, result: Mapping[str, str]) -> str:
    """It follows from the result alone, since the outbox may put one result on the stream twice.

    A prompt has one final result, even if a delete blanks it. Its `waiting` ones differ only in content.
    """
    is_final = "prompt" in result and result.get("status") != "waiting"
    identity = [result.get(name) for name in _IDENTITY] if is_final else sorted(result.items())
    return "msg_" + hashlib.sha256(msgspec.json.encode([namespace, webhook, identity])).hexdigest()[:32]


async def post(
    http: httpx.AsyncClient, webhook: Webhook, namespace: str, result: Mapping[str, str]
) -> PostFailure | None:
    body, message = msgspec.json.encode(result), message_id(namespace, webhook.name, result)
    now = datetime.now(UTC)
    headers = {
        "accept": "*/*",
        "webhook-id": message,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(webhook._key).sign(message, now, body.decode()),
    }
    http.cookies.clear()
    try:
        # The status decides, so the answer's body is never read.
        async with (
            asyncio.timeout(TIMEOUT_SECONDS) as timeout,
            http.stream("POST", webhook._endpoint.url, content=body, headers=headers) as response,
        ):
            if response.is_success:
                return None
            wait_ms = retry_after_ms(response.headers, time.time()) or 0
            note = " (redirects are not followed)" if response.is_redirect else ""
            return PostFailure(f"HTTP {response.status_code}{note}", wait_ms / 1000)
    except (*NETWORK_ERRORS, httpx.InvalidURL, ValueError) as error:  # A bad `Location` raises the last two.
        if timeout.expired():
            return PostFailure(f"no answer within {TIMEOUT_SECONDS:g} s")
        kind = type(error.__cause__ or error).__name__
        return PostFailure(connect_error(error) or f"the request failed ({kind})")
