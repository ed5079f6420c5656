"""Hints that the release took. As a program, it prints what one version of the code makes of each."""

import enum
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NewType, NotRequired, TypedDict
from uuid import UUID

import msgspec
import pydantic

from wakeline import Agent, ToolError, tool
from wakeline.testing import ScriptedModel, call
from wakeline.workers.agents.output import OutputType


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Access(enum.IntFlag):
    READ = 2
    WRITE = 4


class Page(TypedDict):
    number: int
    note: NotRequired[str]


class Point(NamedTuple):
    x: int
    y: int = 0


class Cat(pydantic.BaseModel):
    lives: int = pydantic.Field(9, le=9)


class Crate(msgspec.Struct, rename="camel"):
    sent_on: date
    cat: Cat | None = None


@dataclass
class Line:
    """A part of an order."""

    price: Decimal
    size: Size = Size.SMALL


@dataclass
class Order:
    due: date
    lines: list[Line] = field(default_factory=list)
    gift: Line | None = None
    speed: Literal["slow", "fast"] = "slow"


@dataclass
class Tree:
    children: list["Tree"] = field(default_factory=list)


@dataclass
class Scan:
    data: bytes
    crate: Crate | None = None


HINTS = [
    *(int, float, bool, str, bytes, Any, object, list, dict, tuple, int | str | None, list[int] | str),
    *(date, datetime, time, timedelta, Decimal, UUID, Size, Access, Literal["b", "a", 2], NewType("Id", int)),
    *(set[int], frozenset[str], tuple[int, str], Sequence[int], Mapping[str, int], dict[int, str]),
    *(Page, Point, Cat, list[Cat], Crate, Line, Order, Tree, Scan, Annotated[int, msgspec.Meta(le=2)]),
    *(Annotated[int, pydantic.Field(le=2)], Annotated[date, "A day."]),
]
VALUES = [
    *(None, True, 2, 6, 2.5, "a", "small", "aGk=", "1.10", str(UUID(int=1)), UUID(int=1).hex, "P1DT2H"),
    *("2026-01-01", "2026-01-01T10:00:00Z", "2026-01-01 10:00:00.5+01:00", "10:00:00"),
    *(
        [],
        [2],
        [2, 2],
        [2, "a"],
        ["a"],
        [{"lives": 2}],
        {},
        {"2": "a"},
        {"a": 2},
        {"number": 2},
        {"lives": 10},
    ),
    *({"sentOn": "2026-01-01", "cat": {}}, {"price": "1.10"}, {"children": [{}]}, {"data": "aGk="}),
    {"due": "2026-01-01", "lines": [{"price": 2}], "gift": None},
    {"due": "2026-01-01", "line": []},
]


@tool(approval=True)
def place(order: Order, copies: int = 1) -> str:
    return repr((order, copies))


_script = [call("place", order={"due": "2026-01-01"}), '{"due": "2026-01-02", "lines": [{"price": "1.10"}]}']
agents = [Agent("orders", model=ScriptedModel(_script), tools=[place], output=Order)]


def read(hint):
    def take(value: hint): ...

    declared, output = tool(take), OutputType(hint)

    def attempt(parse, value):
        try:
            return ascii(parse(value))
        except (ToolError, ValueError):
            return None

    return {
        "hint": str(hint),
        "schema": declared._spec.parameters,
        "output_schema": output.schema,
        "got": [attempt(declared._parse, {"value": each}) for each in VALUES],
        "answers": [attempt(output.parse, json.dumps(each)) for each in VALUES],
    }


if __name__ == "__main__":
    print(json.dumps(list(map(read, HINTS))))
