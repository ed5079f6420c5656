"""A session's messages, folded from its log on demand."""

from collections.abc import Iterable

from wakeline.kernel.log.events import Event
from wakeline.kernel.state.conversation import Conversation, converse
from wakeline.kernel.types.messages import Message


def transcript_of(events: Iterable[Event]) -> list[Message]:
    """Everything that was said, outside branches."""
    conversation = Conversation()
    for event in events:
        if event.branch is None:
            conversation = converse(conversation, event)
    return conversation.messages()
