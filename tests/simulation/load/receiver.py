"""A webhook's receiver that fails and hangs. No socket is used."""

import asyncio
from functools import partial

import httpx
import standardwebhooks

from tests.simulation.record import Post
from wakeline import Webhook

_SECRET = "whsec_c2ltdWxhdGVk"
HOOK = Webhook("crm", url="http://crm.invalid/hook", secret=_SECRET)


def reply_to(world, sent):
    """The argument, for half of the prompts of a world that has the webhook."""
    sent.has_reply_to = world.is_timed and world.random.random() < 0.5
    return {"reply_to": HOOK.name} if sent.has_reply_to else {}


def open_client(world, _endpoint):
    return httpx.AsyncClient(transport=httpx.MockTransport(partial(_receive, world)), trust_env=False)


async def _receive(world, request):
    random = world.random
    mishap = (
        random.choice(["", "", "refuses", "fails", "hangs", "loses its answer"]) if world.is_rough else ""
    )
    if mishap == "refuses":
        raise httpx.ConnectError("Connection refused")
    result = standardwebhooks.Webhook(_SECRET).verify(request.content, dict(request.headers))
    world.record.hook_posts.append(Post(request.headers["webhook-id"], result, is_taken=not mishap))
    world.record.note(f"posts {result['status']} of {result.get('run')}; the receiver {mishap or 'takes it'}")
    await asyncio.sleep(3600 if mishap == "hangs" else random.choice([0, 0.05, 0.3]))
    if mishap == "loses its answer":
        raise httpx.ReadError("Connection reset")
    return httpx.Response(503 if mishap else 204)
