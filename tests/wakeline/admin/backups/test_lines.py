import json

import msgspec
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.support.arbitrary import JSON
from wakeline.admin.backups.line_checks import Changed, first_written, with_check


def like_jq(text):
    number = float(text)
    return int(number) if number.is_integer() else number


@settings(max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(JSON, st.booleans())
@example([-0.0, 1e16, 1.5e300, 1e-7, 2**70, {str(key): key for key in range(40, 0, -1)}], True)
def test_a_rewritten_line_gives_its_first_bytes(value, sort_keys):
    record = msgspec.json.encode({"type": "t", "body": value})
    rewritten = json.dumps(json.loads(with_check(record), parse_float=like_jq), sort_keys=sort_keys)

    assert first_written(json.loads(rewritten)) == record


@settings(max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(JSON, JSON)
@example(1, True)
@example(1.0, 1.5)
@example({"a": 1, "b": 2}, {"a": 2, "b": 1})
@example({"a": 1, "b": 2}, {"a": 1, "b": 2, "c": 3})
def test_another_value_is_caught(value, other):
    line = json.loads(with_check(msgspec.json.encode({"type": "t", "body": value})))

    if value != other or (type(value) is bool) != (type(other) is bool):
        with pytest.raises(Changed):
            first_written(line | {"body": other})


@pytest.mark.parametrize("body", [b'{"1":"a","1":"b"}', b'{ "a": "\\u00e9\\/" }', b"[1.10,1E3]"])
def test_bytes_that_no_encoder_would_write_again_come_back(body):
    record = b'{"type":"t","body":%b}' % body
    line = with_check(record)

    assert first_written(json.loads(json.dumps(json.loads(line), sort_keys=True))) == record
    with pytest.raises(Changed):
        first_written(json.loads(line) | {"type": "u"})
