"""Find the task that a message started, when its id never reached the log."""

import asyncio

from a2a import types as a2a

from wakeline.kernel.types.failures import RETRIED
from wakeline.workers.backends.a2a.progress import holds
from wakeline.workers.backends.a2a.wire import Calls, WireFailure
from wakeline.workers.backends.base import RemoteTurn
from wakeline.workers.models.base import ModelFailure

MAX_PAGES = 10
# How long a remote gets to show that it has a message, before the message counts as lost.
GRACE_S = 2.0
LOOKS = 4


class CannotTell(ModelFailure):
    def __init__(self, why: str) -> None:
        super().__init__(
            "provider_permanent",
            f"the message may have started a remote task, but {why}. No second task was started. "
            "Check the remote, then resume the session to send the message again",
        )


async def pause() -> None:
    await asyncio.sleep(GRACE_S / LOOKS)


async def await_task(calls: Calls, turn: RemoteTurn, context: str) -> str:
    """As `find_task`, for a message that may have arrived only just now."""
    for _ in range(LOOKS):
        if task := await find_task(calls, turn, context):
            return task
        await pause()
    return await find_task(calls, turn, context)


async def find_task(calls: Calls, turn: RemoteTurn, context: str) -> str:
    """The task's id, or "" if the context has none for this message. An empty context means all."""
    page = ""
    nameless: list[str] = []
    for _ in range(MAX_PAGES):
        try:
            listed = await calls.tasks(context, page)
        except WireFailure as failure:
            if failure.kind in RETRIED:
                raise
            raise CannotTell(f"the remote does not list its tasks ({failure.message[:300]})") from None
        for task in listed.tasks:
            if holds(task, turn.message_id):
                return task.id
            is_here = context in ("", task.context_id)
            if is_here and not any(message.role == a2a.Role.ROLE_USER for message in task.history):
                nameless.append(task.id)
        if not (page := listed.next_page_token):
            return _by_elimination(turn, context, nameless)
    raise CannotTell("the remote has too many tasks to look through")


def _by_elimination(turn: RemoteTurn, context: str, nameless: list[str]) -> str:
    if not nameless:
        return ""
    # Nobody else knows this context, and the session has had no other prompt.
    if context and not turn.context and len(nameless) == len(turn.request.messages) == 1:
        return nameless[0]
    raise CannotTell("the remote's tasks do not say which message started them")
