"""A checksum for each export line, which survives reformatting and detects a changed value.

A commit's id is a hash of its bytes, but a JSON tool may sort keys, escape other characters, or write 1.0
as 1. So each line gets a `check` with what it takes to get the first bytes back, in up to three words:

1. The hash of the line as first written, without `check`.
2. The order of each object's keys, as their places when sorted. Objects are separated by dots, and those with
   fewer than two keys are skipped.
3. `N:TEXT` for the Nth number, if it is a float whose value does not tell how it was written.

If that cannot restore the bytes, as with a repeated key, word 2 is `=` and the whole line in base64.
"""

import base64
import functools
import hashlib
import itertools
import string
from collections.abc import Iterator
from typing import Any

import msgspec

_PLACES = string.digits + string.ascii_lowercase
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_decode_keeping_floats = msgspec.json.Decoder(float_hook=msgspec.Raw).decode


class Changed(Exception):
    """A line's values are not those that it was written with."""


def with_check(record: bytes) -> bytes:
    """The line for a JSON object. Raises ValueError or RecursionError if it is none."""
    value, words = _decode_keeping_floats(record), [_hash(record)]
    if _encode(value) == record:
        orders: list[str] = []
        floats: list[str] = []
        _describe(value, orders, floats, itertools.count())
        words += [".".join(orders), ",".join(floats)] if floats else [".".join(orders)]
    else:
        words.append("=" + base64.b64encode(record).decode())
        record = _encode(value)
    return b'%b,"check":"%b"}\n' % (record[:-1], " ".join(words).encode())


def first_written(value: dict[str, Any]) -> bytes:
    """What `with_check` was given for this parsed line."""
    try:
        digest, orders, *floats = value.pop("check").split(" ")
        if _hash(record := _encode(value)) == digest:  # As a rule, no tool has reformatted the line.
            return record
        if orders.startswith("="):
            record = base64.b64decode(orders[1:])
            if _decode(record) != value:
                raise Changed
        else:
            spelled = dict(each.split(":") for each in floats[0].split(",")) if floats else {}
            record = _encode(_restored(value, iter(orders.split(".")), spelled, itertools.count()))
    except (AttributeError, LookupError, ValueError, ArithmeticError, RecursionError):
        raise Changed from None
    if _hash(record) != digest:
        raise Changed
    return record


def _describe(value: Any, orders: list[str], floats: list[str], numbers: Iterator[int]) -> None:
    if type(value) is dict and len(value) > 1:
        orders.append(_order_of(tuple(value)))
    for item in value.values() if type(value) is dict else value:
        kind = type(item)
        if kind is dict or kind is list:
            _describe(item, orders, floats, numbers)
        elif kind is int:
            next(numbers)
        elif kind is msgspec.Raw:
            place, text = next(numbers), bytes(item).decode()
            if float(text).is_integer() or repr(float(text)) != text:
                floats.append(f"{place}:{text}")


def _restored(value: Any, orders: Iterator[str], spelled: dict[str, str], numbers: Iterator[int]) -> Any:
    if type(value) is dict and len(value) > 1:
        names, places = sorted(value), _places_in(next(orders, ""))
        if len(places) != len(names):
            raise Changed
        value = {names[place]: value[names[place]] for place in places}
    for name, item in value.items() if type(value) is dict else enumerate(value):
        kind = type(item)
        if kind is dict or kind is list:
            value[name] = _restored(item, orders, spelled, numbers)
        elif kind is int or kind is float:
            value[name] = _as_written(item, spelled.get(str(next(numbers))))
    return value


def _as_written(number: float, text: str | None) -> int | msgspec.Raw:
    if text is not None and float(text) == float(number):
        return msgspec.Raw(text)
    return int(number) if number == int(number) else msgspec.Raw(repr(number))


def _order_of(names: tuple[str, ...]) -> str:
    place_of = {name: place for place, name in enumerate(sorted(names))}
    if len(names) > len(_PLACES):
        return ",".join(str(place_of[name]) for name in names)
    return "".join([_PLACES[place_of[name]] for name in names])


def _places_in(order: str) -> list[int]:
    return list(map(int, order.split(","))) if "," in order else _short_places_in(order)


@functools.lru_cache(256)
def _short_places_in(order: str) -> list[int]:
    return list(map(_PLACES.index, order))


def _hash(record: bytes) -> str:
    return hashlib.sha256(record).hexdigest()[:16]
