"""Starts a session from a chat client's history, and keeps that client's ids for the user's messages."""

from collections.abc import Sequence

from wakeline.client.client import Client
from wakeline.client.supplied_history import events_from
from wakeline.kernel.log.events import UserMessage
from wakeline.kernel.types.messages import JsonObject, Message


async def create_with_keys(
    client: Client, session: str, history: Sequence[Message | JsonObject], keys: Sequence[str]
) -> None:
    """Like `Client.create`. `keys` are for the user's messages, in their order."""
    events = events_from(history, client._limits, leave_last_open=False)
    for event, key in zip((each for each in events if type(each) is UserMessage), keys, strict=False):
        event.key = key
    await client._create(session, events)
