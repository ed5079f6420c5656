"""No rule in a hint is dropped, and what the schema shows is what a call gets."""

import enum
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, make_dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar
from uuid import UUID

import annotated_types
import msgspec
import pydantic
import pydantic.v1
import pytest
from pydantic import Field
from typing_extensions import TypeAliasType

from tests.workers.tools.test_arguments import Book, Cat, Page, taking
from wakeline import SetupError, ToolError, tool
from wakeline.workers.agents.output import OutputType

T = TypeVar("T")
Capped = Annotated[int, Field(le=100)]


@dataclass
class ByDefault:
    n: int = Field(5, le=100)


class Base(TypedDict):
    n: Capped


class Inherited(Base, total=False):
    more: "list[Inherited]"


class Boxed(TypedDict, Generic[T]):
    n: T
    note: NotRequired[str]


class Pair(NamedTuple):
    n: Capped


@dataclass
class Scan:
    n: Capped
    data: bytes


class Level(enum.Enum):
    LOW = 1

    @classmethod
    def _missing_(cls, value):
        return cls.LOW if value == "any" else None


def holding(hint, **others):
    return make_dataclass("Order", [("n", hint), *((name, each, None) for name, each in others.items())])


@pytest.mark.parametrize(
    "hint",
    [
        holding(Capped),
        holding(Capped | None),
        holding(Annotated[int, annotated_types.Le(100)]),
        holding(Annotated[int, msgspec.Meta(le=100)]),
        holding(Annotated[int, msgspec.Meta(le=100)], path=Path, cat=Cat),
        holding(TypeAliasType("Alias", Capped)),
        holding(Capped, data=bytes),
        make_dataclass("Order", [("n", int, Field(le=100)), ("data", bytes, None)]),
        make_dataclass("Order", [("n", int, field(metadata={"le": 100})), ("data", bytes, None)]),
        msgspec.defstruct("Order", [("n", Annotated[int, msgspec.Meta(le=100)])]),
        ByDefault,
        Base,
        Inherited,
        Boxed[Capped],
        dict[str, Capped],
    ],
)
def test_a_limit_inside_a_class_is_shown_and_enforced(hint):
    declared, output = taking(list[hint]), OutputType(hint)
    assert '"maximum": 100' in json.dumps(declared._spec.parameters)
    assert '"maximum": 100' in json.dumps(output.schema)

    assert declared._parse({"value": [{"n": 100}]}) and output.parse('{"n": 100}')["n"] == 100
    with pytest.raises(ToolError, match="100"):
        declared._parse({"value": [{"n": 5000}]})
    with pytest.raises(ValueError, match="100"):
        output.parse('{"n": 5000}')


@pytest.mark.parametrize("hint", [Pair, Iterable[Capped]])
def test_a_limit_on_an_item_is_enforced_before_the_call(hint):
    assert list(taking(hint)._parse({"value": [100]})["value"]) == [100]
    with pytest.raises(ToolError, match="100"):
        taking(hint)._parse({"value": [5000]})


@pytest.mark.parametrize(
    "hint",
    [
        msgspec.defstruct("Order", [("n", Capped)]),
        msgspec.defstruct("Order", [("inner", Base)]),
        holding(Capped, other=Annotated[int, msgspec.Meta(le=1)]),
        pydantic.create_model("Order", n=Annotated[int, msgspec.Meta(le=100)]),
        Annotated[int, pydantic.v1.Field(le=100)],
    ],
)
def test_a_rule_that_would_be_ignored_is_refused(hint):
    with pytest.raises(SetupError, match=r"ignore.*so write"):
        taking(hint)


class Booking(pydantic.BaseModel):
    day: date
    nights: tuple[int, ...] = ()
    is_paid: bool = False

    @pydantic.field_validator("day", mode="before")
    @classmethod
    def today(cls, value):
        return "2026-01-01" if value == "today" else value


class Legacy(Booking):
    @pydantic.model_validator(mode="before")
    @classmethod
    def renamed(cls, fields):
        return {"day" if name == "on" else name: each for name, each in fields.items()}


with warnings.catch_warnings(action="ignore"):

    class InOldStyle(pydantic.BaseModel):
        day: date
        nights: tuple[int, ...] = ()
        is_paid: bool = False

        @pydantic.validator("day", pre=True)
        def today(cls, value):
            return "2026-01-01" if value == "today" else value


@pytest.mark.parametrize("model", [Booking, Legacy, InOldStyle])
def test_a_validator_that_runs_before_leaves_json_valid(model):
    declared = taking(model)
    for day in ("2026-01-01", "today"):
        assert declared._parse({"value": {"day": day, "nights": [1]}})["value"] == model(
            day="today", nights=[1]
        )
    assert OutputType(model).parse('{"day": "today"}')["day"] == "2026-01-01"
    for wrong in ({"day": "soon"}, {"day": "today", "is_paid": "yes"}, {"day": "today", "night": [1]}):
        with pytest.raises(ToolError):
            declared._parse({"value": wrong})


@pytest.mark.parametrize(
    ("hint", "sent", "expected"),
    [
        (Path, "a/b.txt", Path("a/b.txt")),
        (date | datetime, "2026-01-01", date(2026, 1, 1)),
        (date | datetime, "2026-01-01T10:00:00", datetime(2026, 1, 1, 10)),
        (Book | ByDefault | Page, {"n": 1}, ByDefault(1)),
        (UUID | str, str(UUID(int=1)), UUID(int=1)),
        (UUID | str, "latest", "latest"),
        (Annotated[date, pydantic.BeforeValidator(str.strip)], " 2026-01-01", date(2026, 1, 1)),
        (Collection[int], [1], [1]),
        (bytes, "aGk=", b"hi"),
        (Annotated[bytes, Field(max_length=9)], "aGk=", b"aGk="),
        (Scan, {"n": 1, "data": "aGk="}, Scan(1, b"hi")),
        (dict[Literal[1, 2], int], {"1": 2}, {1: 2}),
        (dict[Level, int], {"1": 2}, {Level.LOW: 2}),
        (Level, "any", Level.LOW),
        (UUID, "1" * 32, UUID("1" * 32)),
        (pydantic.Base64Bytes, "aGk=", b"hi"),
    ],
)
def test_what_a_hint_gets(hint, sent, expected):
    assert taking(hint)._parse({"value": sent}) == {"value": expected}


class WithInit(pydantic.BaseModel):
    force: bool = False

    def __init__(self, **fields):
        super().__init__(**fields)


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        (datetime, "20260101"),
        (list[date | None], ["86400"]),
        (Level, True),
        (Literal[1, 2], True),
        (WithInit, {"force": "yes"}),
        (WithInit, {"forse": True}),
    ],
)
def test_what_pydantic_would_misread_is_refused(hint, sent):
    assert pydantic.TypeAdapter(hint).validate_json(json.dumps(sent), strict=True, extra="forbid")
    with pytest.raises(ToolError, match="`value`"):
        taking(hint)._parse({"value": sent})


def test_a_rule_as_a_default_is_enforced_or_refused():
    def by_msgspec(n: int = msgspec.Meta(le=100)): ...

    def by_version_1(n: int = pydantic.v1.Field(1, le=100)): ...

    def from_another(start: int, end: int = Field(default_factory=lambda given: given["start"])): ...

    with pytest.raises(ToolError, match="100"):
        tool(by_msgspec)._parse({"n": 5000})
    for function in (by_version_1, from_another):
        with pytest.raises(SetupError, match=r"pydantic\.v1|other arguments"):
            tool(function)


def test_each_union_keeps_its_own_order():
    first, second = holding(int), holding(int)

    def find(one: first | second = None, other: second | first = None): ...

    assert tool(find)._parse({"one": {"n": 1}, "other": {"n": 1}}) == {"one": first(1), "other": second(1)}


def test_a_field_gives_a_parameter_its_default_its_name_and_its_description():
    def find(
        sender: Annotated[str, Field(alias="from")],
        limit: int = Field(10, le=100, description="How many."),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        since: Annotated[date, Field(description="A day.", validate_default=True)] = "2026-01-01",
        folder: Path = Path("inbox"),
    ):
        """Find mail.

        Args:
            since: The first.
        """

    declared = tool(find)

    assert declared._spec.parameters["required"] == ["from"]
    assert declared._spec.parameters["properties"] == {
        "from": {"type": "string"},
        "limit": {"type": "integer", "maximum": 100, "default": 10, "description": "How many."},
        "tags": {"type": "array", "items": {"type": "string"}},
        "since": {
            "type": "string",
            "format": "date",
            "default": "2026-01-01",
            "description": "The first. A day.",
        },
        "folder": {"type": "string", "format": "path", "default": "inbox"},
    }
    expected = {"sender": "ann", "limit": 10, "tags": [], "since": date(2026, 1, 1)}
    assert declared._parse({"from": "ann"}) == expected
    with pytest.raises(ToolError, match=r"`from` is missing.*`limit`.*100"):
        declared._parse({"limit": 101})


def model(**config):
    return pydantic.create_model("M", __config__=config, n=(int, Field(0, alias="N")))


@pytest.mark.parametrize("others", [{}, {"open": model(extra="allow", title="Open")}, {"data": bytes}])
def test_a_model_refuses_unknown_fields_and_says_so(others):
    declared = taking(holding(Cat, **others))
    assert (
        declared._spec.parameters["properties"]["value"]["properties"]["n"]["additionalProperties"] is False
    )
    with pytest.raises(ToolError, match="Unknown field `life`; the fields are kind, lives"):
        declared._parse({"value": {"n": {"kind": "cat", "life": 1}}})


class Early(pydantic.BaseModel):
    inner: "Late"


class Late(pydantic.BaseModel, extra="ignore", title="The late one"): ...


def test_a_models_own_settings_hold():
    assert taking(Early)._parse({"value": {"inner": {"m": 1}}})["value"].inner == Late()
    assert taking(model(extra="allow"))._parse({"value": {"m": 1}})["value"].m == 1
    assert taking(model(extra="ignore"))._parse({"value": {"m": 1}})["value"].n == 0
    assert taking(model(validate_by_name=True))._parse({"value": {"n": 1}})["value"].n == 1


def test_a_class_gives_its_docstring_and_its_defaults():
    @dataclass
    class Note:
        """What to remember."""

        tags: list[str] = field(default_factory=list)
        day: Annotated[date, Field(description="When.")] = date(2026, 1, 1)

    schema = OutputType(Note).schema
    assert schema["description"] == "What to remember."
    assert [each["default"] for each in schema["properties"].values()] == [[], "2026-01-01"]
    assert schema["properties"]["day"]["description"] == "When."
    assert "description" not in OutputType(Book).schema


def test_every_process_arrives_at_the_same_schema():
    program = """
import dataclasses, wakeline
WORDS = frozenset("abcdefg")
@dataclasses.dataclass(frozen=True)
class Filter:
    words: frozenset[str] | None = WORDS
def find(words: frozenset[str] = WORDS, where: Filter = Filter()): ...
print(wakeline.tool(find)._spec.parameters)
"""
    runs = [os.environ | {"PYTHONHASHSEED": seed} for seed in "12"]
    assert len({subprocess.check_output([sys.executable, "-c", program], env=env) for env in runs}) == 1
