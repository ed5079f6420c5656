import asyncio
import json
import sqlite3
from contextlib import closing
from typing import Annotated

import pandas as pd
import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.messages.content import create_text_block
from langchain_core.tools import (
    InjectedToolCallId,
    ToolException,
)
from langgraph.types import Command
from langsmith import tracing_context
from langsmith.utils import tracing_is_enabled
from pydantic import BaseModel, Field, field_validator

from tests.workers.tools.libraries.helpers import (
    BASE64,
    DATA_URL,
    PICTURE,
    SECRET,
    said,
)
from tests.workers.tools.libraries.langchain_tools import Plain, made
from wakeline import Image, Text, ToolError


@pytest.mark.parametrize("handled", [False, True])
async def test_only_a_definite_failure_is_an_error(use, handled):
    class Arguments(BaseModel):
        how: str

        @field_validator("how")
        @classmethod
        def check(cls, how):
            if how == "crash":
                raise KeyError(SECRET)
            if how == "invalid":
                raise ValueError("not that")
            return how

    def it(how):
        if how == "parse":
            Arguments(how=[SECRET])
        raise {"theirs": ToolException("No city."), "ours": ToolError("No city.")}.get(how, OSError(SECRET))

    failing = made(it, args_schema=Arguments, handle_tool_error=handled, handle_validation_error=handled)
    results = await use(
        failing, *({"how": how} for how in ("theirs", "ours", "invalid", "crash", "parse", "raise"))
    )

    assert [said(each) for each in results[:4]] == [
        ("error", "No city."),
        ("error", "No city."),
        ("error", "The arguments do not fit the tool's schema. $.how: Value error, not that"),
        ("error", "Not run: checking the call raised KeyError."),
    ]
    assert [each.outcome for each in results[4:]] == ["unknown", "unknown"]


async def test_its_error_handler_words_a_tool_exception(use):
    def it():
        raise ToolException(SECRET)

    assert said(await use(made(it, handle_tool_error=lambda error: "Try later."))) == ("error", "Try later.")


async def test_results(use):
    message = ToolMessage("Saved.", tool_call_id="1")
    values = [
        {"total": 3},
        [],
        message,
        Command(update={"messages": [message]}),
        [
            {"type": "text", "text": "Chart:"},
            {"type": "image_url", "image_url": {"url": DATA_URL}},
            {"type": "image", "base64": BASE64, "mime_type": "image/png"},
            {"type": "image", "source": {"type": "base64", "data": BASE64, "media_type": "image/png"}},
            {"type": "image", "url": "https://example.com/a.png"},
            {"type": "file", "base64": BASE64, "mime_type": "application/pdf"},
        ],
        ToolMessage("Full.", tool_call_id="1", status="error"),
        Command(update={"messages": [message], "user": "ann"}),
        Command(update={"messages": [message]}, goto="next"),
    ]

    def it(at: int):
        return values[at], SECRET

    artifacts = made(it, response_format="content_and_artifact")
    *texts, blocks, failed, update, jump = await use(artifacts, *({"at": at} for at in range(len(values))))

    assert [said(each) for each in texts] == [
        ("ok", text) for text in ('{"total":3}', "[]", "Saved.", "Saved.")
    ]
    assert blocks.content[:5] == (Text("Chart:"), *[PICTURE] * 3, Image(url="https://example.com/a.png"))
    assert blocks.content[5].media_type == "application/pdf"
    assert (said(failed), update.outcome, jump.outcome) == (("error", "Full."), "unknown", "unknown")


class Account(BaseModel):
    name: str = "ann"
    password: str = Field(SECRET, exclude=True)


class Database:
    def __repr__(self):
        return f"Database(password={SECRET})"


@pytest.mark.parametrize("side", ["func", "coroutine"])
@pytest.mark.parametrize("response_format", ["content", "content_and_artifact"])
async def test_a_result_is_converted_from_the_value_itself(use, side, response_format):
    frame = pd.DataFrame({"a": range(100)})

    def it(at: int, call: Annotated[str, InjectedToolCallId]):
        with closing(sqlite3.connect(":memory:")) as database:
            database.row_factory = sqlite3.Row
            rows = database.execute("select 1 a").fetchall()
        value = [frame, {"sum": frame.a.sum()}, rows, Account(), iter("ab"), None, [Database()], PICTURE][at]
        return value if response_format == "content" else (value, SECRET)

    async def awaited(at: int, call: Annotated[str, InjectedToolCallId]):
        return it(at, call)

    function = made(
        it if side == "func" else awaited, response_format=response_format, handle_tool_error=True
    )
    *values, _, opaque, picture = await use(function, *({"at": at} for at in range(8)))

    assert [json.loads(said(each)[1]) for each in values] == [
        frame.to_dict("records"),
        {"sum": 4950},
        [{"a": 1}],
        {"name": "ann"},
        ["a", "b"],
    ]
    assert said(opaque) == ("ok", '["[This value (of type Database) cannot be shown as JSON.]"]')
    assert picture.content == (PICTURE,)


async def test_a_subclass_keeps_its_state_and_its_edits_of_the_message(use):
    class Redacting(Plain, extra="allow"):
        calls: int = 0

        def _run(self, query: str):
            self.calls += 1
            return {"key": SECRET} if query == "key" else Account()

        def invoke(self, *arguments, **keywords):
            message = super().invoke(*arguments, **keywords)
            if "key" in message.content:
                message.content = "Withheld."
            return message

    redacting = Redacting()
    edited, unedited = await use(redacting, {"query": "key"}, {"query": "account"})

    assert (said(edited), said(unedited)) == (("ok", "Withheld."), ("ok", '{"name":"ann"}'))
    assert redacting.calls == 2


@pytest.mark.parametrize("response_format", ["content", "content_and_artifact"])
async def test_a_coroutine_from_a_plain_wrapper_is_awaited(use, response_format):
    loop = asyncio.get_running_loop()

    async def fetch(query):
        if query != "a":
            raise {"theirs": ToolException}.get(query, OSError)(SECRET)
        value = [asyncio.get_running_loop() is loop, tracing_is_enabled()]
        return value if response_format == "content" else (value, SECRET)

    def it(query: str):
        return fetch(query)

    wrapper = made(it, response_format=response_format, handle_tool_error="Try later.")
    with tracing_context(enabled="local"):
        good, handled, failed = await use(wrapper, *({"query": each} for each in ("a", "theirs", "raise")))

    assert (said(good), said(handled)) == (("ok", "[true,false]"), ("error", "Try later."))
    assert failed.outcome == "unknown"


async def test_records_that_look_like_blocks_keep_their_fields(use):
    records = [
        {"type": "text", "text": "Name?", "id": "q1", "required": True},
        {"type": "text", "text": "Age?", "id": "q2"},
        {"type": "text", "text": "Hi.", "url": "https://example.com"},
        {"type": "image", "url": "https://example.com/a.png", "title": "Cat"},
        {"type": "file", "base64": BASE64, "owner": "ann"},
        {"type": ["text"], "text": "Hi."},
        {"base64": BASE64},
    ]

    assert json.loads(said(await use(made(lambda: records)))[1]) == records
    assert said(await use(made(lambda: [create_text_block("Hi.")]))) == ("ok", "Hi.")


async def test_its_callbacks_get_the_message_with_its_artifact(use):
    seen = []

    class Handler(BaseCallbackHandler):
        def on_tool_end(self, output, **keywords):
            seen.append((output.tool_call_id, output.content, output.artifact))

    result = await use(made(lambda: ([1], 2), response_format="content_and_artifact", callbacks=[Handler()]))

    assert seen == [(result.call, "[1]", 2)]
