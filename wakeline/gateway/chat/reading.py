"""The last turns of a session's log, as one caller may see them."""

from collections.abc import Callable
from typing import TypeGuard

from wakeline.client.connection import Connection
from wakeline.client.log_tail import read_tail
from wakeline.client.viewer import cursor_after
from wakeline.gateway.auth import hiding
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.chat.state import ChatState
from wakeline.kernel.log.events import Event, UserMessage
from wakeline.kernel.log.rewinds import standing
from wakeline.kernel.types.errors import NotFound


class Reading:
    """`events` are the log from the start of a turn, or all of it. `standing` are the conversation's own:
    those of no branch that no rewind has left.
    """

    def __init__(self, tail: list[Event], caller: Caller, *, exists: bool = True) -> None:
        tail = list(map(hiding.in_event, tail)) if caller.grant else tail
        self.exists, self.is_whole = exists, not tail or tail[0].seq == 1
        path = [each for each in standing(tail) if not each.branch]
        first = 1 if self.is_whole else next((each.seq for each in path if starts_turn(each)), None)
        self.events = [each for each in tail if first and each.seq >= first]
        self.standing = [each for each in path if first and each.seq >= first]
        self.prompts = [each for each in self.standing if is_prompt(each)]
        self.state = ChatState()
        for event in self.standing:
            self.state.apply(event)

    @property
    def seq(self) -> int:
        return self.events[-1].seq if self.events else 0

    @property
    def cursor(self) -> str | None:
        return cursor_after(self.events)

    @property
    def last_turn(self) -> list[Event]:
        """From the last prompt that started a run. It has the prompts that joined, and any resumed runs."""
        first = next((each.seq for each in reversed(self.prompts) if starts_turn(each)), 0)
        return [each for each in self.standing if each.seq >= first]


def is_prompt(event: Event) -> TypeGuard[UserMessage]:
    """Whether a sender wrote it. The kernel writes user messages too."""
    return type(event) is UserMessage and not (event.branch or event.correction or event.step)


def starts_turn(event: Event) -> bool:
    return is_prompt(event) and not event.prompt


async def read(
    connection: Connection, caller: Caller, session: str, is_enough: Callable[[Reading], bool]
) -> Reading:
    def suffices(tail: list[Event]) -> bool:
        reading = Reading(tail, caller)
        return bool(reading.events) and is_enough(reading)

    try:
        return Reading(await read_tail(connection, session, suffices), caller)
    except NotFound:
        return Reading([], caller, exists=False)
