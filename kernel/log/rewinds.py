"""Which of a log's events make up the conversation, once rewinds have left some behind."""

from collections.abc import Sequence

from wakeline.kernel.log.events import Event, SessionRewound


def standing(events: Sequence[Event]) -> list[Event]:
    """The events that lead to the last one, with the rewinds among them."""
    found, last = [], None
    for event in reversed(events):
        if last is None or event.seq <= last:
            found.append(event)
            last = event.to if type(event) is SessionRewound else None
    return found[::-1]
