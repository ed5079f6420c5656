"""The event codec, on any events and any bytes."""

import contextlib
import functools
import hashlib
import json
from datetime import UTC
from typing import get_args

import msgspec
from hypothesis import given
from hypothesis import strategies as st
from msgspec import inspect as types

from tests.kernel.chaos import Chaos
from tests.support.arbitrary import JSON, SPLICES, places, seeded, spliced
from wakeline.kernel.log.commits import Position, Sealed, seal, unseal
from wakeline.kernel.log.events import BranchCompleted, Commit, RunEnded, StoredEvent, UnknownEvent
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.errors import StorageError
from wakeline.kernel.types.messages import File, Image
from wakeline.kernel.types.times import time_of

WORDS = st.sampled_from(["", "same"]) | st.text(max_size=8)
PLAIN = {
    types.AnyType: JSON,
    types.NoneType: st.none(),
    types.BoolType: st.booleans(),
    types.IntType: st.integers(-(2**63), 2**63 - 1),
    types.FloatType: st.floats(allow_nan=False, allow_infinity=False),
    types.StrType: WORDS,
    types.BytesType: st.binary(max_size=8),
    types.DateTimeType: st.datetimes(timezones=st.just(UTC)),
}


def values_of(kind):
    """Made from the declared types, so that a new event or field is covered at once."""
    match kind:
        case types.StructType(cls=cls) if cls is Image:
            name = st.text(min_size=1, max_size=4)
            return st.builds(Image, st.binary(min_size=1), name, st.none()) | name.map(
                lambda url: Image(url=url)
            )
        case types.StructType(cls=cls) if cls is File:
            name = st.text(min_size=1, max_size=4)
            return st.builds(File, st.binary(min_size=1), name, WORDS, st.none()) | st.builds(
                File, st.none(), name, WORDS, name
            )
        case types.StructType(cls=cls) if cls is Budget:
            return st.builds(Budget, total_tokens=st.integers(0, 2**52), usd=st.none() | st.floats(0, 1e9))
        case types.StructType():
            return st.builds(kind.cls, **{field.name: values_of(field.type) for field in kind.fields})
        case types.UnionType():
            return st.one_of(*map(values_of, kind.types))
        case types.LiteralType():
            return st.sampled_from(kind.values)
        case types.VarTupleType():
            return st.lists(values_of(kind.item_type), max_size=2).map(tuple)
        case types.TupleType():
            return st.tuples(*map(values_of, kind.item_types))
        case types.DictType():
            return st.dictionaries(values_of(kind.key_type), values_of(kind.value_type), max_size=2)
    return PLAIN[type(kind)]


EVENTS = st.one_of(*(values_of(types.type_info(each)) for each in get_args(StoredEvent)))


@seeded(100)
@given(st.lists(EVENTS, min_size=1, max_size=4), st.integers(0, 2**40), st.integers(0, 2**44))
def test_any_batch_is_read_back_as_it_was_written(events, parent_seq, at_ms):
    for seq, event in enumerate(events, parent_seq + 1):
        event.session, event.seq, event.at = "s", seq, time_of(at_ms)
        # The kernel gives every outcome its text, and a run to all events of a batch or to none.
        event.run = None if events[0].run is None else event.run or "r"
        if isinstance(event, RunEnded):
            event.text = event.text or ""
        elif isinstance(event, BranchCompleted):
            event.result = event.result or ""
    parent = Position(parent_seq, "abc")
    sealed = seal(events, parent, at_ms)

    *read, end = unseal("s", sealed, parent)

    assert read == events
    assert Position(end.seq, end.id) == sealed.position


@functools.cache
def real_bodies():
    chaos = Chaos(1)
    chaos.live(100)
    return [sealed.body for sealed in chaos.session.commits]


BODIES = st.deferred(lambda: st.sampled_from(real_bodies()))


def read_or_refuse(body):
    """The hash is made to match, or the decoder would never see these bytes."""
    sealed = Sealed(Position(99, hashlib.sha256(body).hexdigest()[:16]), body)
    with contextlib.suppress(StorageError):
        events = unseal("s", sealed)
        assert type(events[-1]) is Commit
        known = [each for each in events if not isinstance(each, UnknownEvent)]
        assert msgspec.json.decode(msgspec.json.encode(known), type=list[StoredEvent | Commit]) == known
        assert len(msgspec.json.decode(msgspec.json.encode(events))) == len(events)


@seeded(250)
@given(st.binary() | st.builds(spliced, BODIES, SPLICES))
def test_any_bytes_are_events_or_a_storage_error(body):
    read_or_refuse(body)


@seeded(250)
@given(BODIES, st.integers(0, 999), JSON | st.just(10**30))
def test_any_value_in_any_place_is_events_or_a_storage_error(body, at, value):
    spots = list(places(parsed := json.loads(body)))
    node, key = spots[at % len(spots)]
    node[key] = value
    read_or_refuse(json.dumps(parsed).encode())
