"""The prompts whose time has not come."""

from datetime import datetime

from wakeline.kernel.types.messages import Value, text_of
from wakeline.kernel.types.times import time_of
from wakeline.store.sessions import delays, index
from wakeline.store.store import Store

_TEXT_CHARACTERS = 1000


class DelayedPrompt(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A prompt whose time has not come, as `Client.delayed` lists it.

    Attributes:
        session, agent, key: As it was sent.
        run: The id to pass to `Client.cancel` or `Client.run`.
        at: When it joins its session's queue.
        text: Its first 1,000 characters.
    """

    session: str
    run: str
    agent: str
    at: datetime
    key: str | None
    text: str


async def list_delayed(store: Store, *, prefix: str, after: str | None, limit: int) -> list[DelayedPrompt]:
    """Those of up to `limit` sessions, in id order."""
    ids = await index.delaying_ids(store, prefix=prefix, after=after, limit=limit)
    return [each for session in ids for each in await delayed_of(store, session)]


async def delayed_of(store: Store, session: str) -> list[DelayedPrompt]:
    return [
        DelayedPrompt(
            session=session,
            run=each.run,
            agent=each.agent,
            at=time_of(each.at_ms or 0),
            key=each.key,
            text=text_of(each.blocks)[:_TEXT_CHARACTERS],
        )
        async for each in delays.prompts(store, store.keys.of(session))
    ]
