import asyncio
import contextlib
import dataclasses
import json
import threading

import agents
import pytest
from agents import FunctionTool, RunContextWrapper, ToolGuardrailFunctionOutput, function_tool
from pydantic import BaseModel, field_validator

from tests.workers.tools.libraries.helpers import (
    BASE64,
    DATA_URL,
    DEPS,
    PICTURE,
    SECRET,
    in_tool_thread,
    said,
)
from wakeline import SetupError, Text, ToolContext, ToolError, tool

agents.set_trace_processors([])


def echo(text: str) -> str:
    return text


async def test_plain_and_async_functions_get_the_workers_deps(use):
    @function_tool
    def plain(context: RunContextWrapper, text: str):
        return [context.context is DEPS, in_tool_thread(), asyncio.run(asyncio.sleep(0, text))]

    @function_tool
    async def awaited(context: RunContextWrapper, text: str):
        return [context.context is DEPS, not in_tool_thread(), await asyncio.sleep(0, text)]

    class Instance:
        def __call__(self, text: str):
            return [True, in_tool_thread(), text]

    for each in (plain, awaited, function_tool(Instance())):
        assert list(tool(each)._spec.parameters["properties"]) == ["text"]
        assert said(await use(each, {"text": "a"})) == ("ok", '[true,true,"a"]')


async def test_what_has_a_default_may_be_left_out_of_a_strict_schema(use):
    class Guest(BaseModel):
        name: str
        age: int | None = None

    @function_tool
    def book(guest: Guest, others: list[Guest], nights: int = 1, note: str | None = None):
        """Book a room.

        Args:
            guest: Who pays.
        """
        return [guest.age, len(others), nights, note]

    spec = tool(book)._spec
    short, wrong = await use(
        book, {"guest": {"name": "Ann"}, "others": [{"name": "Bo"}]}, {"guest": {}, "others": []}
    )

    assert (spec.description, spec.parameters["properties"]["guest"]["description"]) == (
        "Book a room.",
        "Who pays.",
    )
    assert (said(short), wrong.outcome) == (("ok", "[null,1,1,null]"), "error")
    assert "nights" in book.params_json_schema["required"]


async def test_a_hand_made_tool(use):
    async def invoke(context, text):
        return [context.context, json.loads(text)]

    schema = {"type": "object", "properties": {"ctx": {"type": "integer"}}}

    result = await use(FunctionTool("it", "It.", schema, invoke), {"ctx": "1"})

    assert said(result) == ("ok", '[{"database":"main"},{"ctx":1}]')


async def never(context, arguments, call):
    return False


@pytest.mark.parametrize("needs_approval", [True, never])
async def test_it_waits_for_approval(use, needs_approval):
    guarded = tool(function_tool(echo, needs_approval=needs_approval), effect="read")

    assert said(await use(guarded, {"text": "a"}, approve=True)) == ("ok", "a")


async def test_a_wakeline_tool_inside_keeps_its_options(use):
    assert said(await use(function_tool(tool(echo, approval=True)), {"text": "a"}, approve=True)) == (
        "ok",
        "a",
    )


async def test_its_timeout_holds_unless_replaced(use):
    @function_tool(timeout=0.05)
    async def hang():
        await asyncio.Event().wait()

    assert said(await use(tool(hang, effect="read"))) == (
        "error",
        "The tool failed: it timed out after 0.05 s.",
    )
    assert tool(hang, timeout=7)._spec.timeout_ms == 7000


class Order(BaseModel):
    how: str

    @field_validator("how")
    @classmethod
    def check(cls, how):
        if how == "invalid":
            raise ValueError("not that")
        return how


def fail(order: Order):
    if order.how == "parse":
        Order(how=[SECRET])
    raise ToolError("No stock.") if order.how == "ours" else OSError(SECRET)


@pytest.mark.parametrize("settings", [{}, {"failure_error_function": lambda context, error: str(error)}])
async def test_only_a_definite_failure_is_an_error(use, settings, caplog):
    calls = ({"order": {"how": how}} for how in ("ours", "invalid", "parse", "raise"))

    ours, invalid, *others = await use(function_tool(fail, **settings), *calls)

    assert said(ours) == ("error", "No stock.")
    assert said(invalid) == (
        "error",
        "The arguments do not fit the tool's schema. $.order.how: Value error, not that",
    )
    assert [each.outcome for each in others] == ["unknown", "unknown"]
    assert ("error function of tool `fail` returns" in caplog.text) == bool(settings)


@pytest.mark.parametrize("settings", [{}, {"failure_error_function": lambda context, error: str(error)}])
@pytest.mark.parametrize("own", ["nothing", "span", "context"])
async def test_a_wrapped_invoker_runs_and_does_not_hide_an_exception(use, settings, own):
    inner = function_tool(lambda order: "Done" if order == "fine" else fail(Order(how=order)), **settings)

    async def invoke(context, text):
        if own == "context":
            context = type(context)(None, tool_name="it", tool_call_id="1", tool_arguments=text)
        with agents.custom_span("step") if own == "span" else contextlib.nullcontext():
            return f"{await inner.on_invoke_tool(context, text)}!"

    replaced = dataclasses.replace(inner, name="it", on_invoke_tool=invoke)
    for wrapper in (replaced, FunctionTool("it", "It.", inner.params_json_schema, invoke)):
        fine, ours, failed = await use(wrapper, *({"order": how} for how in ("fine", "ours", "raise")))

        assert (said(fine), said(ours), failed.outcome) == (
            ("ok", "Done!"),
            ("error", "No stock."),
            "unknown",
        )


@pytest.mark.parametrize("is_async", [False, True])
async def test_guardrails_and_is_enabled_guard_each_call(use, is_async):
    ran, loop, loop_thread = [], asyncio.get_running_loop(), threading.current_thread()

    def judge(text, stage):
        if f"reject {stage}" in text:
            return ToolGuardrailFunctionOutput.reject_content("No.")
        return (
            ToolGuardrailFunctionOutput.raise_exception()
            if f"trip {stage}" in text
            else ToolGuardrailFunctionOutput.allow()
        )

    async def judge_later(text, stage):
        assert asyncio.get_running_loop() is loop
        return judge(text, stage)

    def it(text: str):
        assert threading.current_thread() is not loop_thread
        ran.append(text)
        return text if text == "fine" else f"{text} {SECRET}"

    check = judge_later if is_async else judge
    guarded = function_tool(
        it,
        is_enabled=lambda context, agent: context.context is DEPS,
        tool_input_guardrails=[
            agents.ToolInputGuardrail(lambda data: check(data.context.tool_arguments, "in"))
        ],
        tool_output_guardrails=[agents.ToolOutputGuardrail(lambda data: check(data.output, "out"))],
    )
    results = await use(
        guarded, *({"text": text} for text in ("fine", "reject in", "trip in", "reject out", "trip out"))
    )
    disabled = await use(
        dataclasses.replace(guarded, is_enabled=lambda context, agent: False), {"text": "off"}
    )

    assert [said(each) for each in (*results, disabled)] == [
        ("ok", "fine"),
        ("error", "No."),
        ("error", "Not run: a guardrail refused the call."),
        ("ok", "No."),
        ("ok", "The tool ran, but a guardrail withheld its result."),
        ("error", "Not run: this tool is not enabled now."),
    ]
    assert ran == ["fine", "reject out", "trip out"]


async def test_results(use):
    class Public(BaseModel):
        name: str

    @function_tool
    def blocks():
        return [
            agents.ToolOutputText(text="Chart:"),
            agents.ToolOutputImage(image_url=DATA_URL),
            {"type": "image", "image_url": DATA_URL},
            agents.ToolOutputFileContent(file_data=BASE64),
            agents.ToolOutputImage(image_url="data:damaged"),
        ]

    @function_tool(output_type=Public)
    def typed():
        return {"name": "Ann", "password": SECRET}

    @function_tool
    def record():
        return {"type": "file", "file_data": "a", "owner": "ann"}

    content = (await use(blocks)).content

    assert content[:3] == (Text("Chart:"), PICTURE, PICTURE)
    assert ["left out" in each.text for each in content[3:]] == [True, True]
    assert said(await use(record)) == ("ok", '{"type":"file","file_data":"a","owner":"ann"}')
    assert said(await use(typed)) == ("ok", '{"name":"Ann"}')


async def test_nothing_is_traced(use):
    @function_tool
    def it():
        with agents.custom_span("step") as span:
            return [span.export(), agents.get_current_trace().export()]

    assert said(await use(it)) == ("ok", "[null,null]")


def ours(ctx: ToolContext, text: str): ...


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (agents.WebSearchTool(), "WebSearchTool.*Write a function"),
        (agents.Agent(name="it").as_tool("ask", "Ask."), "`ask`.*delegates"),
        (agents.Agent(name="it"), "`it`.*delegates"),
        (function_tool(echo, is_enabled=False), "`echo`.*Leave it out"),
        (function_tool(echo, allowed_callers=["programmatic"]), "`echo`.*allowed_callers"),
        (function_tool(ours, strict_mode=False), "`ours`.*ToolContext"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_kept_is_refused(value, message):
    with pytest.raises(SetupError, match=message):
        tool(value)
