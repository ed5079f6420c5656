import json
from pathlib import Path
from typing import get_args

import msgspec
import pytest
from jsonschema import Draft202012Validator

from tests.kernel.chaos import Chaos
from wakeline.kernel.log.events import Commit, SessionForked, StoredEvent

PUBLISHED = Path(__file__).parents[3] / "docs" / "events.schema.json"


def event_schema():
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


def generated():
    return json.dumps(event_schema(), indent=2) + "\n"


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(PUBLISHED.read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_published_schema_is_current():
    is_current = PUBLISHED.read_text() == generated()
    assert is_current, (
        "The events have changed. Regenerate it: .venv/bin/python -m tests.kernel.log.test_schema"
    )


def test_real_events_of_every_type_fit_the_schema(validator):
    shapes = {
        (SessionForked,): {
            "session": "s",
            "seq": 1,
            "at": "2030-01-01T00:00:00Z",
            **msgspec.to_builtins(SessionForked(source="a", source_seq=1)),
        }
    }
    wanted = {*get_args(StoredEvent), Commit}
    for seed in range(300):
        if seed >= 30 and {kind for kind, *_ in shapes} == wanted:
            break
        chaos = Chaos(seed)
        chaos.live(60)
        for event in chaos.session.log:
            encoded = json.loads(msgspec.json.encode(event))
            shapes[type(event), *encoded, repr(encoded.get("changes"))[:60]] = encoded
    assert {kind for kind, *_ in shapes} == wanted
    for encoded in shapes.values():
        validator.validate(encoded)


def test_the_schema_allows_new_fields_and_requires_the_common_ones(validator):
    event = {
        "type": "commit",
        "session": "s",
        "seq": 1,
        "at": "2030-01-01T00:00:00Z",
        "id": "a",
        "parent": "",
    }
    assert validator.is_valid(event | {"later": True})
    for field in event:
        assert not validator.is_valid({key: value for key, value in event.items() if key != field})


if __name__ == "__main__":
    PUBLISHED.write_text(generated())
