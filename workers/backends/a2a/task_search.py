"""Find the task that a message started, when its id never reached the log."""

import asyncio

from a2a import types as a2a

from wakeline.kernel.types.failures import RETRIED
from wakeline.workers.backends.a2a.client import SdkFailure, TaskClient
from wakeline.workers.backends.a2a.progress import has_message
from wakeline.workers.backends.base import RemoteTurn
from wakeline.workers.models.base import ModelFailure

MAX_PAGES = 10
# How long a remote gets to show that it has a message, before the message counts as lost.
GRACE_S = 2.0
POLLS = 4


class DeliveryUnknown(ModelFailure):
    def __init__(self, why: str) -> None:
        super().__init__(
            "provider_permanent",
            f"the message may have started a remote task, but {why}. No second task was started. "
            "Check the remote, then resume the session to send the message again",
        )


async def pause() -> None:
    await asyncio.sleep(GRACE_S / POLLS)


async def await_task(client: TaskClient, turn: RemoteTurn, context: str) -> str:
    """Like `find_task`, but keeps looking for `GRACE_S`, since the message may only just have arrived."""
    for _ in range(POLLS):
        if task := await find_task(client, turn, context):
            return task
        await pause()
    return await find_task(client, turn, context)


async def find_task(client: TaskClient, turn: RemoteTurn, context: str) -> str:
    """The id of the task that the message started, or "". An empty `context` searches all contexts."""
    page = ""
    unattributed: list[str] = []
    for _ in range(MAX_PAGES):
        try:
            listed = await client.tasks(context, page)
        except SdkFailure as failure:
            if failure.kind in RETRIED:
                raise
            raise DeliveryUnknown(f"the remote does not list its tasks ({failure.message[:300]})") from None
        for task in listed.tasks:
            if has_message(task, turn.message_id):
                return task.id
            is_here = context in ("", task.context_id)
            if is_here and not any(message.role == a2a.Role.ROLE_USER for message in task.history):
                unattributed.append(task.id)
        if not (page := listed.next_page_token):
            return _by_elimination(turn, context, unattributed)
    raise DeliveryUnknown("the remote has too many tasks to look through")


def _by_elimination(turn: RemoteTurn, context: str, unattributed: list[str]) -> str:
    if not unattributed:
        return ""
    # Nobody else knows this context, and the session has had no other prompt.
    if context and not turn.context and len(unattributed) == len(turn.request.messages) == 1:
        return unattributed[0]
    raise DeliveryUnknown("the remote's tasks do not say which message started them")
