"""Builds random type hints, each with JSON values that fit it, nearly fit it, or are a model's slips."""

import enum
import itertools
import json
import typing
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, make_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType, NotRequired
from uuid import UUID

import annotated_types
import pydantic
import typing_extensions
from pydantic import AfterValidator, Field, StringConstraints


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Level(enum.IntEnum):
    LOW = 2  # Not 1, for which Pydantic takes `true` as well.
    HIGH = 4


ID = "0b1f4a52-6a5f-4c0e-9d3a-2f6f5f1c7e11"
# Each has values that it takes, then near misses.
LEAVES = [
    (int, [0, -3, 10**30], [1.5]),
    (float, [1.5, 2], []),
    (bool, [True, False], [0, 1]),
    (str, ["", "word", "5", "true", "[1]"], []),
    (Any, [None, "5", {"a": [1]}], []),
    (date, ["2024-02-29"], ["2023-02-29", "2024-02-29T10:00:00"]),
    (datetime, ["2024-02-29T10:00:00Z", "2024-02-29T10:00"], ["2024-02-29"]),
    (time, ["10:30:00"], ["25:00"]),
    (timedelta, ["P1DT2H"], [60]),
    (Decimal, ["1.10", 3], ["1,1"]),
    (UUID, [ID], [ID[:-1]]),
    (Path, ["/a/b.txt"], []),
    (IPv4Address, ["127.0.0.1"], ["127.0.0.256"]),
    (pydantic.HttpUrl, ["https://shop.example/a"], ["ftp://shop.example"]),
    (pydantic.PositiveInt, [1], [0]),
    (pydantic.SecretStr, ["word"], []),
    (Size, ["small"], ["SMALL"]),
    (Level, [2, 4], [3]),
    (Literal["a", "b"], ["a"], ["c"]),
    (Literal[2, "all"], [2, "all"], [3]),
    (NewType("Cents", int), [5], []),
    (Annotated[int, Field(ge=1, le=100, description="How many.")], [1, 100], [0, 5000]),
    (Annotated[int, annotated_types.MultipleOf(5)], [10], [11]),
    (Annotated[float, Field(gt=0, lt=1)], [0.5], [0, 1.0]),
    (Annotated[str, Field(pattern="^[a-z]+$", max_length=4)], ["abc"], ["ABC", "abcde"]),
    (Annotated[str, StringConstraints(strip_whitespace=True, min_length=2)], [" ab "], ["a"]),
    (Annotated[str, AfterValidator(str.upper)], ["abc"], []),
    (Annotated[Decimal, Field(decimal_places=2)], ["1.25"], ["1.255"]),
]
STRAYS = [None, 7, 2.5, True, "word", [], {}, ["word"], {"stray": 1}]
_numbers = itertools.count()


@dataclass
class Grown:
    """`twin` is the hint for Pydantic, which before Python 3.12 takes no `typing.TypedDict`.

    `value(random, odds)` gives JSON, in which each part is wrong with those odds.
    """

    hint: Any
    twin: Any
    value: Any


def grow(random, depth):
    made = random.choice([_leaf] if depth == 0 else [_leaf, _container, _union, _record, _record])(
        random, depth
    )

    def value(random, odds):
        return random.choice(STRAYS) if random.random() < odds / 2 else made.value(random, odds)

    return Grown(made.hint, made.twin, value)


def slip(random, value):
    """The value with some of its parts written as models write them by mistake."""
    if isinstance(value, dict):
        value = {name: slip(random, each) for name, each in value.items()}
    elif isinstance(value, list):
        value = [slip(random, each) for each in value]
    return json.dumps(value) if not isinstance(value, str) and random.random() < 0.3 else value


def _leaf(random, _):
    hint, fitting, near = random.choice(LEAVES)
    return Grown(
        hint, hint, lambda random, odds: random.choice(near if near and random.random() < odds else fitting)
    )


def _container(random, depth):
    inner = grow(random, depth - 1)

    def items(random, odds):
        return [inner.value(random, odds) for _ in range(random.randint(0, 3))]

    wrap, value = random.choice(
        [
            (lambda each: list[each], items),
            (lambda each: Sequence[each], items),
            (lambda each: tuple[each, ...], items),
            (lambda each: deque[each], items),
            (lambda each: Annotated[list[each], Field(max_length=2)], items),
            (lambda each: tuple[int, each], lambda *how: [1, inner.value(*how)]),
            (lambda each: dict[str, each], lambda *how: dict(zip("abc", items(*how), strict=False))),
            (lambda each: dict[int, each], lambda *how: dict(zip("123", items(*how), strict=False))),
        ]
    )
    return Grown(wrap(inner.hint), wrap(inner.twin), value)


def _union(random, depth):
    nothing = Grown(None, None, lambda *_: None)
    one, other = grow(random, depth - 1), random.choice([nothing, grow(random, depth - 1)])
    return Grown(
        typing.Union[one.hint, other.hint],  # noqa: UP007
        typing.Union[one.twin, other.twin],  # noqa: UP007
        lambda random, odds: random.choice([one, other]).value(random, odds),
    )


def _record(random, depth):
    name, needed, optional = f"Record{next(_numbers)}", grow(random, depth - 1), grow(random, depth - 1)
    first, second = random.sample("pqr", 2)
    kind = random.choice(["dataclass", "model", "dict", "tuple"])

    def value(random, odds):
        fields = {first: needed.value(random, odds)}
        fields |= {second: optional.value(random, odds)} if random.random() < 0.6 else {}
        if kind == "tuple":
            return [fields[first], optional.value(random, odds)]
        return fields | ({"misspelt": 1} if random.random() < odds else {})

    def made(one, other, typed_dict):
        if kind == "dataclass":
            return make_dataclass(name, [(first, one), (second, other, field(default=None))])
        if kind == "tuple":
            return NamedTuple(name, [(first, one), (second, other)])
        if kind == "model":
            return pydantic.create_model(name, **{first: (needed.twin, ...), second: (optional.twin, None)})
        return typed_dict(name, {first: one, second: NotRequired[other]})

    twin = made(needed.twin, optional.twin, typing_extensions.TypedDict)
    return Grown(made(needed.hint, optional.hint, typing.TypedDict), twin, value)
