import json
from pathlib import Path
from typing import get_args

import msgspec
import pytest
from jsonschema import Draft202012Validator

from tests.kernel.chaos import Chaos
from wakeline.kernel.log.events import Commit, StoredEvent

PUBLISHED = Path(__file__).parents[3] / "docs/reference/events.schema.json"
SAMPLES = Path(__file__).parents[2] / "compatibility" / "samples"


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(PUBLISHED.read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_real_events_of_every_type_fit_the_schema(validator):
    # The samples have every type, and random runs have more shapes of each.
    lines = [line for each in SAMPLES.glob("*/readings.jsonl") for line in each.read_text().splitlines()]
    events = [row for title, row in map(json.loads, lines) if title.startswith("events ")]
    for seed in range(30):
        chaos = Chaos(seed)
        chaos.live(60)
        events += json.loads(msgspec.json.encode(chaos.session.log))
    shapes = {(each["type"], *each, repr(each.get("changes"))[:60]): each for each in events}

    assert {tag for tag, *_ in shapes} == {
        each.__struct_config__.tag for each in get_args(StoredEvent | Commit)
    }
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
