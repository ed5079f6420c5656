from __future__ import annotations

import functools
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import pytest

from tests.support.models import calling
from tests.support.waiting import outcome
from wakeline import Agent
from wakeline.kernel.types.errors import SetupError
from wakeline.testing import call
from wakeline.workers.common.context import ToolContext
from wakeline.workers.tools.decorator import tool

if TYPE_CHECKING:
    from decimal import Decimal

CTX = ToolContext(session="s", run="r", call="c")


def run(declared, **arguments):
    return declared._bind(CTX, declared._parse(arguments))()


def pay(ctx: ToolContext, cents: int, currency: str = "EUR") -> Decimal:
    """Pay money back.

    Only once.

    Args:
        cents: How much,
            in cents.

    Returns:
        A receipt.
    """
    return ctx, cents, currency


def test_a_bare_tool():
    declared = tool(pay)
    spec = declared._spec
    assert (spec.name, spec.description) == (
        "pay",
        "Pay money back.\n\nOnly once.\n\nReturns:\n    A receipt.",
    )
    assert (spec.effect, spec.timeout_ms, spec.sequential, spec.reconciles) == (
        "write",
        120_000,
        False,
        False,
    )
    assert spec.parameters == {
        "type": "object",
        "properties": {
            "cents": {"type": "integer", "description": "How much, in cents."},
            "currency": {"type": "string", "default": "EUR"},
        },
        "required": ["cents"],
        "additionalProperties": False,
    }
    assert run(declared, cents=5) == declared(CTX, 5) == (CTX, 5, "EUR")
    assert not declared._is_async


def test_options():
    spec = tool(name="pay-back", description="Pays.", effect="read", timeout=0.25, sequential=True)(pay)._spec
    assert (spec.name, spec.description, spec.effect) == ("pay-back", "Pays.", "read")
    assert (spec.timeout_ms, spec.sequential) == (250, True)


def test_the_context_is_found_by_hint_or_as_a_bare_first_ctx():
    def last(function: int, where: ToolContext | None = None):
        return where

    def bare(ctx, function: int):
        return ctx

    def ordinary(ctx: str):
        return ctx

    assert run(tool(last), function=1) is run(tool(bare), function=1) is CTX
    assert run(tool(ordinary), ctx="words") == "words"


def test_postponed_hints_may_name_local_types():
    @dataclass
    class Point:
        x: int

    @tool
    def move(to: list[Point]):
        return to

    assert run(move, to=[{"x": 1}]) == [Point(1)]


async def test_methods_partials_and_callable_objects():
    class Shop:
        async def find(self, number: int, key: str):
            """Find an order."""
            return number, key

        async def __call__(self, number: int):
            return number

    method, called = tool(Shop().find), tool(Shop())
    fixed = tool(functools.partial(Shop().find, key="secret"))
    assert method._is_async and called._is_async and fixed._is_async
    assert await run(method, number=1, key="k") == (1, "k")
    assert await run(called, number=1) == 1
    assert await run(fixed, number=1) == (1, "secret")
    assert (fixed._spec.name, fixed._spec.description) == ("find", "Find an order.")
    assert list(fixed._spec.parameters["properties"]) == ["number"]


def test_a_decorated_function_keeps_its_schema():
    @functools.wraps(pay)
    async def traced(*args, **kwargs):
        return pay(*args, **kwargs)

    assert tool(traced)._spec == tool(pay)._spec
    assert tool(traced)._is_async


@pytest.mark.parametrize(
    ("reconcile", "expected"),
    [
        (lambda: "found", "found"),
        (lambda ctx: ctx, CTX),
        (lambda currency, retries=3: (currency, retries), ("EUR", 3)),
        (lambda ctx, **arguments: arguments, {"cents": 5, "currency": "EUR"}),
    ],
)
def test_reconcile_gets_what_it_asks_for(reconcile, expected):
    declared = tool(pay, reconcile=reconcile)
    assert declared._spec.reconciles and not declared._reconcile.is_async
    assert declared._reconcile.bind(CTX, {"cents": 5})() == expected


async def test_reconcile_may_be_async_or_a_tool():
    async def look_up(context: ToolContext, cents: int):
        return context.call, cents

    for reconcile in (look_up, tool(look_up)):
        declared = tool(pay, reconcile=reconcile)
        assert declared._reconcile.is_async
        assert await declared._reconcile.bind(CTX, {"cents": 5})() == ("c", 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "shop.pay"}, "cannot name a tool"),
        ({"name": "x" * 65}, "cannot name a tool"),
        ({"name": "pay\n"}, "cannot name a tool"),
        ({"effect": "pure"}, "idempotent"),
        *[({"timeout": bad}, "seconds") for bad in (0, -1, None, "30", True, float("nan"), float("inf"))],
        ({"effect": "read", "reconcile": lambda: None}, "only for"),
        ({"reconcile": "yes"}, "must be a function"),
        ({"reconcile": lambda amount: None}, "needs `amount`.*cents, currency"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(SetupError, match=message):
        tool(pay, **options)


def generator(count: int):
    yield from range(count)


async def async_generator(count: int):
    for each in range(count):
        yield each


@pytest.mark.parametrize("function", [generator, async_generator])
async def test_a_generators_items_are_its_result(serve, client, function):
    await serve(Agent("a", model=calling(call(function.__name__, count=3)), tools=[function]))

    assert (await outcome(client, "a", "go")).text == "[0,1,2]"


def unresolved(amount: Decimal): ...


def two_contexts(ctx, again: ToolContext): ...


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda *items: None, r"\*items"),
        (lambda **options: None, "Name each argument"),
        (unresolved, "`amount`.*Decimal.*TYPE_CHECKING"),
        (two_contexts, "twice"),
        ("read", "by keyword"),
    ],
)
def test_bad_functions(function, message):
    with pytest.raises(SetupError, match=message):
        tool(function, name="bad")


def test_optional_libraries_are_not_imported_unasked():
    program = """
import sys
from wakeline.workers.agents import output
from wakeline.workers.agents import skills
from wakeline.workers.tools.results.render import Rendered
skills.read_skill_tool([])._parse({"name": "x"})
output.OutputType(list[int]).parse("[1]")
Rendered(100).read([object(), {"a": [1.5, None]}])
print([name for name in ("pydantic", "yaml", "numpy", "pandas") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_arguments_by_position_only():
    def cut(ctx: ToolContext, text: str, start: int = 1, end: int = 3, /, *, is_upper: bool = False):
        return ctx, text[start:end], is_upper

    assert run(tool(cut), text="words", end=4, is_upper=True) == (CTX, "ord", True)


def test_a_wrapper_resolves_postponed_hints_where_the_tool_did():
    def declare():
        @dataclass
        class Point:
            x: int

        @dataclass
        class Line:
            ends: list[Point]

        @tool
        def draw(line: Line):
            return line.ends[0].x

        return draw

    assert run(tool(functools.partial(declare())), line={"ends": [{"x": 1}]}) == 1


@dataclass
class Entry:
    on: date


class Diary:
    def add(self, on: date):
        return on


def test_the_callers_names_do_not_hide_those_of_what_was_defined_elsewhere():
    def declare(date):
        @tool
        def add(entry: Entry):
            return entry.on

        return add, tool(Diary().add)

    local, method = declare(str)
    assert run(local, entry={"on": "2026-01-01"}) == run(method, on="2026-01-01") == date(2026, 1, 1)
