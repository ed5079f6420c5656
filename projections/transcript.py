"""A session's messages, folded from its log on demand."""

from collections.abc import Iterable

from wakeline.kernel.log.events import Event
from wakeline.kernel.log.rewinds import standing
from wakeline.kernel.state.conversation import Conversation, converse
from wakeline.kernel.types.messages import Message


def transcript_of(events: Iterable[Event]) -> list[Message]:
    """Everything that was said, outside branches and the parts that rewinds have left."""
    conversation = Conversation()
    for event in standing(list(events)):
        if event.branch is None:
            conversation = converse(conversation, event)
    return conversation.messages()
