"""The JSON Schema of the events."""

import json
from typing import Any

import msgspec

from wakeline.kernel.log.events import Commit, StoredEvent


def event_schema() -> dict[str, Any]:
    """The JSON Schema of one event, as readers get it."""
    # The schema keeps the name that it was released with.
    schema = json.loads(json.dumps(msgspec.json.schema(StoredEvent | Commit)).replace("RunOptions", "Wishes"))
    for choice in schema["anyOf"]:
        event = schema["$defs"][choice["$ref"].rpartition("/")[2]]
        event["required"] = ["session", "seq", "at", *event["required"]]
        event["properties"] |= {
            "session": {"type": "string"},
            "seq": {"type": "integer", "minimum": 1},
            "at": {"type": "string", "format": "date-time"},
        }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Wakeline event", **schema}


def schema_text() -> str:
    note = {"$comment": "`make docs` writes this file from the classes of the events."}
    return json.dumps(note | event_schema(), indent=2) + "\n"
