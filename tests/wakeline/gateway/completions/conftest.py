import contextlib

import pytest
from openai import AsyncOpenAI

from tests.support.waiting import WAIT_SECONDS
from tests.wakeline.gateway.http_helpers import TOKEN


@pytest.fixture
async def connect(monkeypatch):
    """`await connect(http)` gives the official SDK, with its retries on. Its `sent` has every request."""
    monkeypatch.setattr(AsyncOpenAI, "_calculate_retry_timeout", lambda *_: 0.05)
    async with contextlib.AsyncExitStack() as stack:

        async def start(http, token=TOKEN, **settings):
            sdk = AsyncOpenAI(
                base_url=str(http.base_url.join("/v1")),
                api_key=token,
                **{"timeout": 2 * WAIT_SECONDS} | settings,
            )
            sdk.sent = []

            async def note(request):
                sdk.sent.append(request)

            sdk._client.event_hooks["request"].append(note)
            # It checks each answer against its own types.
            sdk._strict_response_validation = True
            return await stack.enter_async_context(sdk)

        yield start


@pytest.fixture
async def sdk(connect, http):
    return await connect(http)
