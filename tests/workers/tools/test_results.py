import array
import contextlib
import enum
import ipaddress
import itertools
import json
import math
import sqlite3
import subprocess
import sys
from collections import deque, namedtuple
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Annotated, Any
from urllib.parse import urlsplit
from uuid import UUID

import attrs
import httpx
import msgspec
import numpy as np
import pandas as pd
import pydantic
import pytest

from wakeline.kernel.types.messages import Content, Image, Text, text_of
from wakeline.workers.tools.results.placement import is_small
from wakeline.workers.tools.results.render import Rendered

PICTURE = Image(b"x" * 600, "image/png")


@dataclass
class Row:
    day: date
    amount: Decimal


class Model(pydantic.BaseModel):
    note: str
    key: pydantic.SecretStr = pydantic.SecretStr("secret")


class Holder(pydantic.BaseModel):
    value: Any


class Box(msgspec.Struct):
    value: Any


class Status(enum.StrEnum):
    PAID = "paid"


class Connection:
    def __repr__(self):
        return "password=secret"


def stored(value):
    blocks = Rendered(1000).read(value).content
    assert msgspec.json.decode(msgspec.json.encode(blocks), type=tuple[Content, ...]) == blocks
    return blocks


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("é\x00", "é\x00"),
        ("a\ud800", "a\ufffd"),
        (Text("a\ud800"), "a\ufffd"),
        ({"\ud800": [date(2024, 1, 2)]}, '{"\ufffd":["2024-01-02"]}'),
        (None, "The tool ran and returned nothing."),
        (Status.PAID, "paid"),
        ([], "[]"),
        (["a"], '["a"]'),
        (False, "false"),
        (Row(date(2024, 1, 2), Decimal("1.10")), '{"day":"2024-01-02","amount":"1.10"}'),
        ([Model(note="n")], '[{"note":"n","key":"**********"}]'),
        (deque([PurePosixPath("/a"), {"k": 1}.keys()]), '["/a",["k"]]'),
        ({None: 1, True: 2}, '{"null":1,"true":2}'),
    ],
)
def test_values(value, text):
    assert stored(value) == (Text(text),)


def test_blocks_pass_through():
    assert stored(PICTURE) == (PICTURE,)
    assert stored([Text("a"), PICTURE, "b"]) == (Text("a"), PICTURE, Text("b"))


def test_what_cannot_be_encoded_is_named_by_type_only():
    cycle = []
    cycle.append(cycle)
    for value in (cycle, Connection(), 10**5000, Image("no base64!", "image/png")):
        name = type(value).__name__
        assert (
            text_of(stored(value))
            == f"The tool did run, but its result (of type {name}) cannot be shown as JSON."
        )


def test_a_very_deep_result_is_named():
    deep = []
    for _ in range(100_000):
        deep = [deep]
    assert text_of(stored(deep)).endswith("cannot be shown as JSON.")


def test_one_odd_field_does_not_cost_the_rest():
    shown = json.loads(text_of(stored({"id": 7, "link": Connection()})))
    assert shown == {"id": 7, "link": "[This value (of type Connection) cannot be shown as JSON.]"}


def test_a_string_like_a_placeholder_is_only_a_string():
    words = "[This value (of type Connection) cannot be shown as JSON.]"
    for value in (words, [words], PurePosixPath(words)):
        rendered = Rendered(1000).read(value)
        assert words in text_of(rendered.content) and not rendered.problems


def test_no_secret_is_shown_wherever_it_is_held():
    secrets = [
        Connection(),
        pydantic.SecretStr("secret"),
        pydantic.SecretBytes(b"secret"),
        KeyError("secret"),
    ]
    for each in (*secrets, pydantic.Secret[str]("secret"), httpx.URL("https://ann:secret@a.example/")):
        holders = [Holder(value=each), pd.Series([each]), SimpleNamespace(a=each), Box(each), {each: 1}]
        for value in (each, iter([each]), Holder(value={each: 1}), *holders):
            assert "secret" not in text_of(stored(value))


SALES = pd.DataFrame({"shop": ["a", "a", "b"], "year": [1, 2, 1], "sold": [3, 4, 5]})
POINT = namedtuple("Point", "x y")(1, 2)


def shown(value):
    rendered = Rendered(1000).read(value)
    assert not rendered.problems
    return json.loads(text_of(rendered.content))


def subclass(base, *arguments):
    return type("Own", (base,), {})(*arguments)


SCALARS = [
    (np.int64(3), 3),
    (np.float32(0.1), 0.1),
    (np.float64(0.5), 0.5),
    (np.longdouble(0.5), 0.5),
    (np.bool_(True), True),
    (np.str_("a"), "a"),
    (np.datetime64("2024-01-02T03:04:05.000000006"), "2024-01-02T03:04:05.000000006"),
    (np.datetime64("NaT"), None),
    (np.timedelta64(90, "s"), "90 seconds"),
    (pd.Timestamp("2024-01-02", tz="UTC"), "2024-01-02T00:00:00Z"),
    (pd.Timedelta(seconds=30), "PT30S"),
    (pd.NaT, None),
    (pd.NA, None),
    (pd.Period("2024-01"), "2024-01"),
    (pd.Interval(0, 5), "(0, 5]"),
    (np.float64("nan"), None),
    (np.float64("-inf"), "-Infinity"),
    (subclass(datetime, 2024, 1, 2), "2024-01-02T00:00:00"),
    (subclass(date, 2024, 1, 2), "2024-01-02"),
    (subclass(Decimal, "1.10"), "1.10"),
    (subclass(str, "a"), "a"),
    (Status.PAID, "paid"),
    (Fraction(1, 3), "1/3"),
    (1 + 2j, "1+2j"),
    (ipaddress.ip_interface("10.0.0.1/8"), "10.0.0.1/8"),
    (httpx.URL("https://a.example/b"), "https://a.example/b"),
    (pydantic.HttpUrl("https://a.example/b"), "https://a.example/b"),
    (PurePosixPath("/a"), "/a"),
]


@pytest.mark.parametrize(("value", "plain"), SCALARS, ids=lambda each: type(each).__name__)
def test_a_scalar_arrives_as_a_value_as_a_key_and_inside_a_model(value, plain):
    assert shown([value]) == [plain]
    assert shown({value: 1}) == {plain if isinstance(plain, str) else json.dumps(plain): 1}
    assert shown(Box(value)) == {"value": plain}
    assert shown(Holder(value=[{"a": value}])) == {"value": [{"a": plain}]}


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        ({"total": SALES["sold"].sum()}, {"total": 12}),
        (np.array(3), 3),
        (np.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
        (np.arange(2500), list(range(2500))),
        (np.array([]), []),
        (np.array([0.1, np.nan, np.inf], "float32"), [0.1, None, "Infinity"]),
        (np.array(["2024-01-02"], "datetime64[ns]"), ["2024-01-02T00:00:00.000000000"]),
        (np.array([(1, "a")], [("n", "i4"), ("s", "U1")]), [{"n": 1, "s": "a"}]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (np.ma.array([(1, 2)], [("a", "i4"), ("b", "i4")], mask=[(0, 1)]), [{"a": 1, "b": None}]),
        (SALES[:1], [{"shop": "a", "year": 1, "sold": 3}]),
        (SALES[:0], []),
        (SALES["sold"], [3, 4, 5]),
        (SALES.columns, ["shop", "year", "sold"]),
        (SALES["shop"].unique(), ["a", "b"]),
        (SALES["shop"].value_counts(), {"a": 2, "b": 1}),
        (pd.Series([0, 0, 1]).value_counts(), {"0": 2, "1": 1}),
        (SALES.dtypes[1:], {"year": "int64", "sold": "int64"}),
        (SALES.groupby("shop")[["sold"]].sum(), [{"shop": "a", "sold": 7}, {"shop": "b", "sold": 5}]),
        (SALES[:1].groupby(["shop", "year"])["sold"].sum(), [{"shop": "a", "year": 1, "sold": 3}]),
        (SALES[:2].groupby("shop").agg({"sold": ["sum"]}).reset_index(), [{"shop": "a", "sold,sum": 7}]),
        (SALES[:2].pivot(index="shop", columns="year", values="sold"), [{"shop": "a", "1": 3, "2": 4}]),
        (SALES[:1].set_index("shop", drop=False)[["shop"]], [{"shop (index)": "a", "shop": "a"}]),
        (pd.DataFrame({"n": [1]}, index=[2024]), [{"index": 2024, "n": 1}]),
        (pd.DataFrame([[1, 2.5]], columns=["n", "n"]), [{"n": 1, "n.1": 2.5}]),
        (pd.DataFrame({"at": [pd.NaT], "n": np.float32([0.1])}), [{"at": None, "n": 0.1}]),
        (pd.Series([1, 2], ["a", "a"]), [{"index": "a", "value": 1}, {"index": "a", "value": 2}]),
        (Holder(value=SALES[["sold"]][:1]), {"value": [{"sold": 3}]}),
        (Holder(value={np.int64(1): iter([np.arange(1)])}), {"value": {"1": [[0]]}}),
        ((n * n for n in range(3)), [0, 1, 4]),
        ({"pairs": zip("ab", map(abs, [-1, -2]), strict=True)}, {"pairs": [["a", 1], ["b", 2]]}),
        (range(3), [0, 1, 2]),
        ({"a": [math.nan, math.inf]}, {"a": [None, "Infinity"]}),
        ({"a": [{"b": POINT}]}, {"a": [{"b": {"x": 1, "y": 2}}]}),
        (array.array("i", [1]), [1]),
        (SimpleNamespace(a=POINT), {"a": {"x": 1, "y": 2}}),
        (urlsplit("https://a.example/b?c=1"), "https://a.example/b?c=1"),
        ({("a", 1): 2, 1: "x", "1": "y"}, {"a,1": 2, "1": "x", "1.1": "y"}),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_collection_arrives_with_its_labels(value, plain):
    assert shown(value) == plain


def test_database_rows_keep_their_columns():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        query = "select 1 as id, 2 as id"
        assert shown(db.execute(query)) == [[1, 2]]
        db.row_factory = sqlite3.Row
        assert shown(db.execute(query)) == shown(db.execute(query).fetchall()) == [{"id": 1, "id.1": 2}]


def test_a_model_keeps_its_own_rules_beside_odd_values():
    class Card(pydantic.BaseModel, extra="allow", frozen=True):
        number: Annotated[str, pydantic.PlainSerializer(lambda text: text[-2:], when_used="json")]
        pin: int = pydantic.Field(exclude=True)
        used: Any = pydantic.Field(serialization_alias="usedAt")

    card = Card(number="4111", pin=1, used=pd.NaT, lost=pd.NaT)
    assert shown(card) == {"number": "11", "usedAt": None, "lost": None}
    assert card.used is pd.NaT


@pytest.mark.parametrize(
    "endless",
    [
        itertools.count,
        lambda: range(10**30),
        lambda: itertools.repeat("x" * 1_000_000),
        lambda: (itertools.repeat("x" * 1000) for _ in itertools.count()),
        lambda: Holder(value=itertools.repeat("x" * 1000)),
    ],
)
def test_an_endless_iterator_is_read_up_to_a_bound_and_says_so(endless):
    rendered = Rendered(1000).read(endless())
    text = text_of(rendered.content)
    assert len(text) < 20 << 20 and "further items are missing" in text[-100:]
    assert "too long to read" in "".join(rendered.problems)


@dataclass
class Data:
    value: Any


@attrs.define
class Attrs:
    value: Any
    _private: str = "secret"


@pydantic.dataclasses.dataclass(slots=True)
class Checked:
    value: Any
    pin: str = pydantic.Field("secret", exclude=True)


HOLDERS = [lambda value: {"value": value}, Data, Attrs, Box, Checked, lambda value: Holder(value=value)]


@pytest.mark.parametrize("outer", HOLDERS)
@pytest.mark.parametrize("inner", HOLDERS[:4])
def test_nested_images_follow_the_json_and_nested_text_is_its_text(outer, inner):
    other = Image(url="https://a.example/b.png")
    text, *images = stored(outer(inner([PICTURE, Text("a"), other, PICTURE])))
    first, second = "[Image 1 after this text]", "[Image 2 after this text]"
    assert json.loads(text.text) == {"value": {"value": [first, "a", second, first]}}
    assert images == [PICTURE, other]


def test_a_nested_image_follows_its_own_block():
    other, text = Image(b"y", "image/png"), Text('{"a":"[Image 1 after this text]"}')
    assert stored([{"a": other}, PICTURE, {"a": PICTURE}]) == (text, other, PICTURE, text, PICTURE)


def test_endless_images_are_read_up_to_a_bound():
    text, *images = stored(Image(b"%1000000d" % n, "image/png") for n in itertools.count())
    assert len(images) == 17 and "further items are missing" in text.text


def test_a_struct_keeps_its_options():
    class Order(msgspec.Struct, tag=True, rename="camel", omit_defaults=True, frozen=True):
        paid_at: Any
        status: Status = Status.PAID
        lines: list[int] = []
        note: Any = msgspec.UNSET

    order = Order(pd.NaT)
    assert shown(order) == {"type": "Order", "paidAt": None} and order.paid_at is pd.NaT


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_pydantic_dataclass_keeps_its_exclusions(holder):
    assert shown(holder(Checked([pd.NaT]))) == {"value": {"value": [None]}}


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="pydantic.v1 may not support it")
def test_a_pydantic_v1_model_keeps_its_own_rules():
    from pydantic import v1

    class Card(v1.BaseModel):
        used: date = v1.Field(date(2024, 1, 2), alias="usedAt")
        pin: int = v1.Field(1, exclude=True)
        key: v1.SecretStr = v1.SecretStr("secret")

    class Cards(v1.BaseModel):
        __root__: list[Card]

    class Yearly(Card, json_encoders={date: lambda day: day.year}):
        pass

    assert shown(Cards(__root__=[Card()])) == [{"usedAt": "2024-01-02", "key": "**********"}]
    assert shown(Yearly()) == {"usedAt": 2024, "key": "**********"}


@pytest.mark.parametrize(("out", "text"), [("é", "é"), ("é".encode() + b"\xff", "é\ufffd")])
def test_a_finished_process_shows_its_output_and_not_its_arguments(out, text):
    done = subprocess.CompletedProcess(["login", "secret"], 1, out)
    assert shown(done) == {"returncode": 1, "stdout": text, "stderr": None}


@pytest.mark.parametrize("holder", [each for each in HOLDERS if each is not Attrs])
def test_only_what_is_known_to_be_small_is_small(holder):
    cycle = []
    cycle.append(cycle)
    for small in ("a", [1.5, None], UUID(int=1), Row(date.min, Decimal(1)), POINT, np.int64(1), PICTURE):
        assert is_small(holder(small)), small
    many = range(5000)
    for other in (list(many), tuple(many), dict.fromkeys(many), many, "x" * 10**5, SALES, iter([]), cycle):
        assert not is_small(holder(other))
