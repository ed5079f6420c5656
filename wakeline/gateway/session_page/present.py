"""What the inspector's timeline needs that is in no log."""

from litestar import get

from wakeline.gateway.routing import Id, TheGateway, needs
from wakeline.kernel.types.messages import JsonObject


@get("/inspector/data/sessions/{session:str}/present", **needs())
async def inspect_present(gateway: TheGateway, session: Id) -> JsonObject:
    """Redis's time, by which open steps grow, and the choices among variants that wait for a worker."""
    pending = await (await gateway.connection.session(session, must_exist=False)).pending_choices()
    return {"now_ms": await gateway.connection.now_ms(), "pending": pending}
