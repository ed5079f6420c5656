"""Says in words why a session's work does not move."""

from wakeline.client.session_handle import SessionHandle

_NAMES_SHOWN = 10


async def lack_of_worker(session: SessionHandle, stored: str) -> str | None:
    """`stored` says what waits, such as "The prompt is accepted"."""
    if not (unserved := await session.unserved_agent()):
        return None
    agent, known = unserved
    message = f"No worker listens for the agent {agent!r}. {stored}, and waits for one."
    if known and agent not in known:
        more = ", ..." if len(known) > _NAMES_SHOWN else ""
        return (
            f"{message} Check the name: workers have published only {', '.join(known[:_NAMES_SHOWN])}{more}."
        )
    return f"{message} Start one with `wakeline worker APP`."


async def lack_of_version(session: SessionHandle) -> str | None:
    if not (unserved := await session.unserved_version()):
        return None
    agent, version = unserved
    return (
        f"The session needs version {version} of the agent {agent!r}, which no "
        "worker serves. It waits for one that has that version's code. See `wakeline agents`."
    )
