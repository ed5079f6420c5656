"""The outside world's ways in and out: a customer's answer, the provider's webhook, and the CRM."""

import contextlib
import os

import standardwebhooks
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from wakeline import Client


@contextlib.asynccontextmanager
async def lifespan(app):
    async with Client() as client:
        yield {"client": client}


async def answer(request):
    mail = await request.json()
    text, session = f"The customer writes: {mail['text']}", f"invoice-{mail['invoice']}"
    await request.state.client.send("clerk", text, session=session, key=mail["id"], on_busy="steer")
    return Response(status_code=202)


async def payment(request):
    """A real one checks the provider's signature first. Providers repeat events, so the id is the key."""
    event = await request.json()
    await request.state.client.signal(f"invoice-{event['invoice']}", "paid", event, key=event["id"])
    return Response(status_code=202)


async def crm(request):
    """The other service. It needs only the secret, and no Redis."""
    try:
        result = standardwebhooks.Webhook(os.environ["CRM_SECRET"]).verify(
            await request.body(), request.headers
        )
    except standardwebhooks.WebhookVerificationError:
        return Response(status_code=401)
    print(f"CRM: {result['session']} {result['status']} {result['text']}", flush=True)
    return Response(status_code=204)


routes = [Route(f"/{each.__name__}", each, methods=["POST"]) for each in (answer, payment, crm)]
app = Starlette(routes=routes, lifespan=lifespan)
