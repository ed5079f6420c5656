import enum
import json
from collections.abc import Callable
from dataclasses import dataclass, field, make_dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import jsonschema
import msgspec
import pydantic
import pytest

from wakeline.kernel.types.errors import SetupError, ToolError
from wakeline.workers.models.wire.lenient_json import MAX_ARGUMENT_NESTING
from wakeline.workers.tools.decorator import tool


class Engine: ...


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Book:
    title: str
    tags: list[str] = field(default_factory=list)


class Page(TypedDict):
    number: int
    note: NotRequired[str]


class Circle(msgspec.Struct, tag=True, rename="camel"):
    line_width: int


class Square(msgspec.Struct, tag=True):
    side: int


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = pydantic.Field(9, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    chases: Cat | None = None


@pydantic.dataclasses.dataclass
class Age:
    years: Annotated[int, pydantic.Field(ge=0)]


@dataclass
class Home:
    pet: Cat


@dataclass
class Tree:
    children: list["Tree"]


class Chain(pydantic.BaseModel):
    rest: "Chain | None" = None


def taking(hint):
    def take(value: hint): ...

    return tool(take)


CAT = Cat(kind="cat")
CASES = [
    (int, 7, 7, "7"),
    (int, 7, 7, 7.5),
    (int, 1, 1, True),
    (float, 1, 1.0, "1"),
    (str | None, None, None, 1),
    (Literal["a", "b"], "a", "a", "c"),
    (Colour, "red", Colour.RED, "RED"),
    (date, "2024-02-29", date(2024, 2, 29), 3),
    (Decimal, "1.10", Decimal("1.10"), []),
    (tuple[int, str], [1, "a"], (1, "a"), [1, "a", 2]),
    (set[int], [1], {1}, ["a"]),
    (list, [1, "a"], [1, "a"], {}),
    (dict[str, object], {"a": [1]}, {"a": [1]}, []),
    (Annotated[int, msgspec.Meta(gt=0)], 1, 1, 0),
    (Annotated[int, pydantic.Field(gt=0)], 1, 1, 0),
    (list[Book] | None, [{"title": "t"}], [Book("t")], [{}]),
    (Page, {"number": 1}, {"number": 1}, {"number": "1"}),
    (Circle | Square, {"type": "Circle", "lineWidth": 1}, Circle(1), {"type": "Square"}),
    (list[Cat | None], [{"kind": "cat"}, None], [CAT, None], [{"kind": "cat", "lives": 10}]),
    (Cat | Dog, {"kind": "dog", "chases": {"kind": "cat"}}, Dog(kind="dog", chases=CAT), {"kind": "cow"}),
    (Annotated[Cat | Dog, pydantic.Field(discriminator="kind")], {"kind": "cat"}, CAT, {}),
    (Age, {"years": 1}, Age(1), {"years": -1}),
    (Home, {"pet": {"kind": "cat"}}, Home(CAT), {"pet": {}}),
    (Tree, {"children": [{"children": []}]}, Tree([Tree([])]), {"children": [1]}),
    (list[Chain], [{"rest": {}}], [Chain(rest=Chain())], [{"rest": {"rest": 1}}]),
]


@pytest.mark.parametrize(("hint", "sent", "expected", "wrong"), CASES)
def test_the_schema_and_the_check_agree(hint, sent, expected, wrong):
    declared = taking(hint)
    schema = declared._spec.parameters
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid({"value": sent}) and not validator.is_valid({"value": wrong})
    assert ("$ref" in json.dumps(schema)) == (hint in (Tree, list[Chain]))

    parsed = declared._parse({"value": sent})["value"]
    assert parsed == expected and type(parsed) is type(expected)
    with pytest.raises(ToolError, match="`value`"):
        declared._parse({"value": wrong})


def test_schemas_are_compact_and_portable():
    def take(
        book: Book, pair: tuple[int, int], note: Annotated[str, "A note."], colour: Colour = Colour.RED
    ): ...

    properties = tool(take)._spec.parameters["properties"]
    assert "title" not in properties["book"] and "title" in properties["book"]["properties"]
    assert properties["pair"]["items"] == {}
    assert properties["note"] == {"type": "string", "description": "A note."}
    assert properties["colour"] == {"type": "string", "enum": ["red"], "default": "red"}


def test_two_types_of_one_name_stay_apart():
    other_book = make_dataclass("Book", [("isbn", int)])

    def take(one: Book, other: other_book): ...

    properties = tool(take)._spec.parameters["properties"]
    assert (properties["one"]["required"], properties["other"]["required"]) == (["title"], ["isbn"])


def test_all_problems_are_told_at_once():
    def take(number: int, books: list[Book]): ...

    with pytest.raises(ToolError) as raised:
        tool(take)._parse({"books": [{"title": 1}], "numbr": 1})
    assert str(raised.value) == (
        "Invalid arguments, so the tool did not run. "
        "`numbr` is not an argument of this tool, which takes number, books. `number` is missing. "
        "`books`: books.0.title: Input should be a valid string."
    )


def test_a_misspelt_optional_field_is_not_dropped_in_silence():
    with pytest.raises(ToolError, match="Unknown field `tag`; the fields are title, tags"):
        taking(dict[str, list[Book | None]])._parse({"value": {"a": [{"title": "t", "tag": ["x"]}]}})


@pytest.mark.parametrize("hint", [Any, dict, dict[str, Any], dict[str, list]])
def test_a_tool_cannot_change_the_logged_arguments(hint):
    logged = {"value": {"items": [1]}}
    taking(hint)._parse(logged)["value"]["items"].append(2)
    assert logged == {"value": {"items": [1]}}


@pytest.mark.parametrize(
    "hint",
    [Callable[[], int], list[Engine], Annotated[Cat | Dog, msgspec.Meta(title="x")], 5],
)
def test_unsupported_hints(hint):
    with pytest.raises(SetupError, match=r"Tool `take`: .*`value`"):
        taking(hint)


def test_a_recursive_type_as_deep_as_a_reply_may_nest():
    chain = {}
    for _ in range(MAX_ARGUMENT_NESTING - 2):
        chain = {"rest": chain}
    assert taking(Chain)._parse({"value": chain})["value"].rest.rest
