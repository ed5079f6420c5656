"""Measures plain data, for the caches that are bounded in bytes."""

import sys

import msgspec


def memory_of(value: object) -> int:
    """The bytes of a value and all in it, but for a `History`. What is shared counts each time."""
    total, values = 0, [value]
    while values:
        each = values.pop()
        total += 0 if each is None else sys.getsizeof(each)
        if isinstance(each, msgspec.Struct):
            values += msgspec.structs.astuple(each)
        elif isinstance(each, dict):
            values += (*each, *each.values())
        elif isinstance(each, tuple | list | frozenset):
            values += each
    return total
