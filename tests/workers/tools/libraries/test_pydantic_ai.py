import asyncio
from datetime import date

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    ApprovalRequired,
    BinaryContent,
    CallDeferred,
    FunctionToolset,
    ImageUrl,
    ModelRetry,
    RunContext,
    Tool,
    ToolReturn,
    WebSearchTool,
)
from pydantic_ai.exceptions import ToolFailed

from tests.workers.tools.libraries.helpers import DEPS, PICTURE, SECRET, in_tool_thread, said
from wakeline import Image, SetupError, Text, ToolContext, ToolError, tool

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


def echo(text: str) -> str:
    return text


class Stay(BaseModel):
    day: date


async def test_plain_and_async_functions_get_the_workers_deps(use):
    def plain(ctx: RunContext[dict], day: date, /, *rest: int, nights: int = 1):
        """Book a room."""
        return [ctx.deps is DEPS, in_tool_thread(), day.day, *rest, nights]

    async def awaited(ctx: RunContext[dict], stay: Stay):
        return [ctx.deps is DEPS, in_tool_thread(), await asyncio.sleep(0, stay.day.day)]

    spec = tool(Tool(plain))._spec

    assert (spec.description, list(spec.parameters["properties"])) == (
        "Book a room.",
        ["day", "rest", "nights"],
    )
    assert said(await use(Tool(plain), {"day": "2030-05-09", "rest": [4]})) == ("ok", "[true,true,9,4,1]")
    assert said(await use(Tool(awaited), {"day": "2030-05-09"})) == ("ok", "[true,false,9]")


async def test_a_tool_from_a_schema_may_return_an_awaitable(use):
    loop = asyncio.get_running_loop()

    async def fetch(text):
        if text == "bad":
            raise ModelRetry("Another.")
        return asyncio.get_running_loop() is loop

    made = Tool.from_schema(lambda **given: fetch(**given), "it", "It.", TEXT)
    good, bad, missing = await use(made, {"text": "a"}, {"text": "bad"}, {})

    assert (said(good), said(bad), missing.outcome) == (("ok", "true"), ("error", "Another."), "error")


def guarded(ctx: RunContext[dict]):
    if not ctx.tool_call_approved:
        raise ApprovalRequired
    return "Done."


async def test_its_options_are_kept(use):
    made = tool(Tool(guarded, requires_approval=True, sequential=True, timeout=7), effect="idempotent")

    assert (made._spec.sequential, made._spec.timeout_ms, made._spec.effect) == (True, 7000, "idempotent")
    assert said(await use(made, approve=True)) == ("ok", "Done.")


async def test_tool_call_approved_follows_the_approval_option(use):
    def approved(ctx: RunContext[dict]):
        return ctx.tool_call_approved

    asking = Tool(approved, requires_approval=True)
    again = tool(tool(Tool(approved), name="it", timeout=7), approval=True)

    assert said(await use(tool(Tool(guarded), approval=True), approve=True)) == ("ok", "Done.")
    assert said(await use(tool(Tool(guarded), approval=False))) == (
        "error",
        "Not run: it needs approval, and the tool does not ask for it.",
    )
    assert said(await use(tool(asking, approval=False))) == ("ok", "false")
    assert said(await use(tool(tool(asking), approval=False))) == ("ok", "false")
    assert said(await use(again, approve=True)) == ("ok", "true")
    assert (again._spec.name, again._spec.timeout_ms) == ("it", 7000)


async def test_a_toolsets_tools_keep_its_approval(use):
    (made,) = FunctionToolset([echo], requires_approval=True).tools.values()

    assert said(await use(made, {"text": "a"}, approve=True)) == ("ok", "a")


async def test_a_wakeline_tool_inside_keeps_its_options(use):
    assert said(await use(Tool(tool(echo, approval=True)), {"text": "a"}, approve=True)) == ("ok", "a")
    assert said(await use(Tool(tool(echo, effect="read")), {"text": "a"})) == ("ok", "a")


@pytest.mark.parametrize("is_async", [False, True])
async def test_only_a_definite_failure_is_an_error(use, is_async):
    errors = {
        "retry": ModelRetry("No."),
        "failed": ToolFailed("No."),
        "ours": ToolError("No."),
        "approval": ApprovalRequired(),
        "deferred": CallDeferred(),
        "raise": OSError(SECRET),
    }

    def check(ctx, how, day):
        if how.startswith("check "):
            raise errors[how.removeprefix("check ")]

    async def check_later(ctx, how, day):
        check(ctx, how, day)

    def it(how: str, day: date | None = None):
        raise errors.get(how) or Stay(day=SECRET)

    hows = ("retry", "failed", "ours", "check retry", "check raise", "approval", "deferred", "raise", "parse")
    made = Tool(it, args_validator=check_later if is_async else check)
    invalid, *results = await use(
        made, {"how": "raise", "day": "2030-02-31"}, *({"how": how} for how in hows)
    )

    assert invalid.outcome == "error"
    assert [said(each) for each in results[:4]] == [("error", "No.")] * 4
    assert said(results[4]) == ("error", "Not run: checking the call raised OSError.")
    assert [each.outcome for each in results[5:]] == ["error", "unknown", "unknown", "unknown"]


async def test_an_exception_in_a_check_is_logged_with_the_calls_id(use, caplog):
    result = await use(Tool(echo, args_validator=lambda ctx, text: 1 / 0), {"text": "a"})

    assert f"Checking a call of `echo` raised an exception ({result.call})." in caplog.messages


async def test_results(use):
    picture, url = BinaryContent(PICTURE.data, media_type="image/png"), "https://example.com/a.png"
    values = [
        picture,
        ["Chart:", ImageUrl(url)],
        ToolReturn({"total": 3}, metadata=SECRET),
        ToolReturn([1, 2], content=["Chart:", picture]),
        ToolReturn(picture, content="A chart."),
    ]

    def it(at: int):
        return values[at]

    results = await use(Tool(it), *({"at": at} for at in range(len(values))))

    assert [each.content for each in results] == [
        (PICTURE,),
        (Text("Chart:"), Image(url=url)),
        (Text('{"total":3}'),),
        (Text("[1,2]"), Text("Chart:"), PICTURE),
        (PICTURE, Text("A chart.")),
    ]


def test_nested_content_is_converted():
    picture = BinaryContent(PICTURE.data, media_type="image/png")
    notes = BinaryContent(b"Hi.", media_type="text/plain")
    cycle = []
    cycle += [cycle, cycle]

    def returned(value):
        return tool(Tool(lambda: value, name="it"))(ToolContext(session="s", run="r"))

    assert returned({"pages": [{"shot": picture}], "notes": notes}) == {
        "pages": [{"shot": PICTURE}],
        "notes": "Hi.",
    }
    assert returned(ToolReturn({"shot": picture}, content="See.")) == [{"shot": PICTURE}, Text("See.")]
    assert returned(cycle) is cycle


def deferring():
    raise CallDeferred


def ours(ctx: ToolContext, text: str): ...


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Tool(echo, prepare=lambda ctx, definition: None), "`echo`.*prepare.*before_tool"),
        (Tool(echo, ui_visibility="private"), "`echo`.*ui_visibility.*after_tool"),
        (Tool(guarded), "`guarded`.*requires_approval=True"),
        (Tool(deferring), "`deferring`.*CallDeferred"),
        (Tool(ours), "`ours`.*ToolContext"),
        (Tool.from_schema(ours, "it", "It.", TEXT), "`it`.*ToolContext"),
        (FunctionToolset([echo]), "FunctionToolset.*tools.values"),
        (FunctionToolset([echo]).approval_required(), "ApprovalRequiredToolset.*wrappers"),
        (WebSearchTool(), "WebSearchTool.*function"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_kept_is_refused(value, message):
    with pytest.raises(SetupError, match=message):
        tool(value)
