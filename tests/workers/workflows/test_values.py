"""Values have their declared types, on a first run and on a replay."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, NamedTuple, TypedDict
from uuid import UUID

import msgspec
import pytest
from pydantic import BaseModel, Field, SecretStr

from tests.support.waiting import logged, outcome
from tests.workers.workflows.helpers import ended, shouter
from wakeline import Agent, Hook, Image, Limits, SetupError, StepFailed, Text, ToolUse, tool, workflow
from wakeline.testing import ScriptedModel


class Invoice(BaseModel):
    due: date = Field(alias="dueDate")
    total: Decimal


@dataclass
class Order:
    id: UUID
    lines: tuple[int, ...] = ()


class Point(NamedTuple):
    x: int
    y: int


class Row(TypedDict):
    at: datetime


class Blob(msgspec.Struct):
    data: bytes


class Size(enum.StrEnum):
    ONE = "1"


INVOICE = Invoice(dueDate=date(2027, 1, 2), total=Decimal("1.10"))
VALUES = [
    *((str, text) for text in ("plain", "", " ", "5", "null", '"quoted"', "[" * 5000, "\N{SNOWMAN}\n")),
    *((Any, value) for value in ("5", 5, None, "", {"a": [1.5, None, True]}, 2**70)),
    (str | None, None),
    (str | None, ""),
    (float, 1.0),
    (bytes, b"\xff\x00"),
    (timedelta, timedelta(days=1, microseconds=5)),
    (Invoice, INVOICE),
    (list[Invoice] | None, [INVOICE]),
    (Order, Order(UUID(int=1), (1, 2))),
    (Point, Point(1, 2)),
    (Row, {"at": datetime(2027, 1, 1, tzinfo=UTC)}),
    (Blob, Blob(b"\xff")),
    (Size, Size.ONE),
    (dict[int, frozenset[str]], {1: frozenset("ab")}),
]


def echoes(number, hint):
    def echo(value: hint) -> hint:
        return value

    async def child(flow, value: hint) -> hint:
        return value

    return tool(echo), workflow(child, name=f"child{number}")


async def test_values_pass_through_tools_and_children_unchanged(serve, client):
    pairs, seen = [echoes(number, hint) for number, (hint, _) in enumerate(VALUES)], []

    @workflow
    async def parent(flow):
        seen.append(values := [])
        for (echo, child), (_, value) in zip(pairs, VALUES, strict=True):
            values += await flow.call(echo, value), await flow.run(child, value)
        await flow.wait_for("go")

    await serve(parent, *(child for _, child in pairs), limits=Limits(max_cache_bytes=1))
    run = await client.send(parent, "go", session="s")
    assert (await run.result()).failure is None
    await client.signal("s", "go")
    assert (await ended(run)).status == "succeeded"
    expected = [(type(value), value) for _, value in VALUES for _ in range(2)]
    assert [[(type(each), each) for each in values] for values in seen[-2:]] == [expected] * 2


async def test_an_agent_gives_its_typed_output_or_its_text(serve, client):
    answer = 'Here: {"dueDate": "2027-01-02", "total": "1.10"}'
    agents = [
        Agent("typed", model=ScriptedModel([answer]), output=Invoice),
        Agent("unsure", model=ScriptedModel(["null"]), output=Invoice | None),
        Agent("plain", model=ScriptedModel(["42"])),
    ]

    @workflow
    async def parent(flow):
        assert await flow.map(lambda each: flow.run(each, INVOICE), agents) == [INVOICE, None, "42"]
        return await flow.run("typed", "Read it.")

    await serve(parent, *agents)
    assert (await outcome(client, parent, "go")).output == {"dueDate": "2027-01-02", "total": "1.10"}


async def test_an_agents_empty_answer_is_an_empty_text(serve, client):
    @tool
    def note() -> None: ...

    silent = Agent("silent", model=ScriptedModel([ToolUse("note"), ""]), tools=[note])

    @workflow
    async def parent(flow):
        return [await flow.run(silent, "Say nothing.")]

    await serve(parent, silent)
    assert (await outcome(client, parent, "go")).output == [""]


async def test_images_iterators_and_aliases(serve, client):
    picture = Image(data=b"png", media_type="image/png")

    @tool
    def draw() -> Image:
        return picture

    @tool
    def count(to: Annotated[int, Field(alias="upTo")]) -> Iterator[int]:
        yield from range(to)

    @workflow
    async def function(flow):
        return await flow.call(draw) == picture, await flow.call(count, to=2)

    await serve(function)
    assert (await outcome(client, function, "go", session="s")).output == [True, [0, 1]]


@pytest.mark.parametrize(("effect", "expected"), [("read", "error"), ("write", "unknown")])
async def test_a_value_that_cannot_be_stored_whole_fails_its_step(serve, client, effect, expected):
    @tool(effect=effect)
    def make(is_large: bool):
        return "x" * 2000 if is_large else {"file": object()}

    @workflow
    async def function(flow):
        failed = await flow.map(lambda each: flow.call(make, each), [True, False], return_exceptions=True)
        return [(each.outcome, "its value is lost" in each.message) for each in failed]

    await serve(function, limits=Limits(max_tool_result_bytes=1000))
    assert (await outcome(client, function, "go")).output == [[expected, True]] * 2


async def test_a_childs_value_is_never_cut(serve, client):
    wordy = Agent("wordy", model=ScriptedModel(["x" * 2000]))

    @workflow
    async def function(flow):
        with pytest.raises(StepFailed, match="max_tool_result_bytes"):
            await flow.run(wordy, "Talk.")

    await serve(function, wordy, limits=Limits(max_tool_result_bytes=1000))
    assert (await outcome(client, function, "go")).status == "succeeded"


async def test_a_wrong_hint_stops_the_run_without_compensating(serve, client):
    @tool
    def charge() -> int:
        return "done"

    @workflow
    async def function(flow):
        try:
            await flow.call(charge)
        except Exception:
            return "compensated"

    await serve(function)
    failure = (await outcome(client, function, "go")).failure
    assert (failure.kind, "call:charge#1 does not fit" in failure.message) == ("workflow", True)


async def test_the_function_gets_a_result_as_the_hooks_left_it(serve, client):
    class Redact(Hook):
        def after_tool(self, ctx, call, result):
            return result.replace(content=(Text(result.text.replace("card ", "")),))

    @tool
    def read() -> str:
        return "card 1234"

    @workflow(hooks=[Redact()])
    async def function(flow):
        return [await flow.call(read)]

    await serve(function)
    assert (await outcome(client, function, "go")).output == ["1234"]


async def test_the_input_is_read_as_json_and_the_value_is_the_output(serve, client):
    @workflow
    async def total(flow, invoice: Invoice) -> dict[str, Decimal]:
        return {"total": invoice.total}

    await serve(total)
    result = await outcome(client, total, '{"dueDate": "2027-01-02", "total": "1.10"}')
    assert (result.output, result.text) == ({"total": "1.10"}, '{"total":"1.10"}')
    for prompt in ("Add it up.", '{"total": 1}', [Image(url="https://example.com/a.png")]):
        failure = (await outcome(client, total, prompt)).failure
        assert (failure.kind, "not the input of 'total'" in failure.message) == ("invalid_prompt", True)


def nested(depth):
    return [nested(depth - 1)] if depth else []


def login() -> SecretStr: ...


def cycle():
    (value := []).append(value)
    return value


@pytest.mark.parametrize(
    ("step", "told"),
    [
        (lambda flow: flow.approval("Go?", object()), "cannot be stored"),
        (lambda flow: flow.approval("Go?", nested(200)), "max_json_depth"),
        (lambda flow: flow.approval("Go?", cycle()), "cannot be stored"),
        (lambda flow: flow.run("other", "x" * 9000), "max_prompt_bytes"),
        (lambda flow: flow.run(nested), "is an Agent or a name"),
        (lambda flow: flow.call(nested, 1, 2), "too many arguments"),
        (lambda flow: flow.map(flow.sleep, [1], limit=0), "whole number from 1"),
        (lambda flow: flow.approval("Go?", {"key": SecretStr("hunter2")}), "holds a secret"),
        (lambda flow: flow.call(login), "holds a secret"),
        (lambda flow: flow.run(shouter), "input is empty"),
        (lambda flow: flow.sleep("soon"), "A workflow cannot wait for 'soon'"),
        (lambda flow: flow.wait_for(""), "name"),
    ],
)
async def test_a_bad_step_is_explained_and_not_logged(serve, client, step, told):
    @workflow
    async def function(flow):
        await step(flow)

    await serve(function, limits=Limits(max_prompt_bytes=8000))
    assert told in (await outcome(client, function, "go", session="s")).failure.message
    assert await logged(client, "s", "step_scheduled") == []


async def _two_inputs(flow, one, two): ...


async def _unreadable(flow, value: SetupError): ...


async def _fine(flow): ...


class _ModelHook(Hook):
    def before_model(self, ctx, request): ...


@pytest.mark.parametrize(
    ("declare", "told"),
    [
        (lambda: workflow(nested), "async def"),
        (lambda: workflow("name"), "options go by keyword"),
        (lambda: workflow(_two_inputs), "one input"),
        (lambda: workflow(_unreadable), "its input cannot be read from JSON"),
        (lambda: workflow(_fine, model="x"), "no option `model`"),
        (lambda: workflow(_fine, hooks=[_ModelHook()]), "belongs on its agents"),
        (lambda: Agent("a", model=ScriptedModel([]), handoffs=[workflow(_fine)]), "Make it a delegate"),
    ],
)
def test_a_bad_workflow_is_refused_when_it_is_declared(declare, told):
    with pytest.raises(SetupError, match=told):
        declare()
