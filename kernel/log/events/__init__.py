"""The events of a session's log. Their JSON is public: fields are added, never changed or removed.

To add an event, declare a class with a `tag` in one of these modules.
`tests/kernel/log/test_new_events.py` then names the places that it still lacks.
"""

import functools
import operator
from collections.abc import Iterator
from typing import Any

from wakeline.kernel.log.events.base import *
from wakeline.kernel.log.events.base import Commit, Event
from wakeline.kernel.log.events.branches import *
from wakeline.kernel.log.events.model_calls import *
from wakeline.kernel.log.events.rewinds import *
from wakeline.kernel.log.events.runs import *
from wakeline.kernel.log.events.tool_calls import *
from wakeline.kernel.log.events.waits import *
from wakeline.kernel.log.events.workflows import *


def _tagged(base: type[Event]) -> Iterator[tuple[str, type[Event]]]:
    for kind in base.__subclasses__():
        if (tag := str(kind.__struct_config__.tag)) != kind.__name__ and kind is not Commit:
            yield tag, kind
        yield from _tagged(kind)


STORED = dict(_tagged(Event))
"""The events that a commit can hold, by type."""
StoredEvent: Any = functools.reduce(operator.or_, STORED.values())
