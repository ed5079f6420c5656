import pytest

from tests.kernel.driver import user
from wakeline.kernel.history.history import History
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.json_values import nests_deeper, storable
from wakeline.kernel.types.limits import Limits

A, B, C = user("a"), user("b"), user("c")


def test_growing_a_history_leaves_every_earlier_version_as_it_was():
    empty = History()
    one = empty.plus(A)
    two, other = one.plus(B), one.plus(C, C)
    assert (empty, one, two, other, empty.plus(B)) == ([], [A], [A, B], [A, C, C], [B])


def test_an_older_history_cannot_see_past_its_end():
    older = History([A, B])
    older.plus(C)
    assert (len(older), older.last, older[-1], older[1:], older[::-1]) == (2, B, B, [B], [B, A])
    assert C not in older
    assert History().last is None
    with pytest.raises(IndexError):
        older[2]


def test_growing_the_newest_history_copies_nothing():
    history = History([A])
    assert history.plus(B)._shared is history._shared


@pytest.mark.parametrize(
    "setting", [{"max_prompt_bytes": 0}, {"key_seconds": float("nan")}, {"max_json_depth": 1000}]
)
def test_a_limit_that_cannot_work_is_refused_by_name(setting):
    with pytest.raises(SetupError, match=next(iter(setting))):
        Limits(**setting)


def test_nesting_is_counted_exactly_and_a_cycle_is_too_deep():
    cycle = []
    cycle += [cycle, cycle]
    assert not nests_deeper({"a": [1]}, 2)
    assert nests_deeper({"a": [()]}, 2)
    assert nests_deeper(cycle, 100)


def test_surrogates_are_joined_or_replaced():
    assert storable({"\ud800": ("\ud83d\ude00", 1)}) == {"\ufffd": ["😀", 1]}
