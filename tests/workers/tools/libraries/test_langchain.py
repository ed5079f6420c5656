import json
from datetime import date
from typing import Annotated, Any

import pytest
from langchain.tools import InjectedState, InjectedStore
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import (
    BaseToolkit,
    InjectedToolArg,
    Tool,
    create_retriever_tool,
)
from langchain_core.tools import tool as langchain_tool
from langgraph.types import Command
from langsmith import tracing_context
from langsmith.utils import tracing_is_enabled
from pydantic import AliasPath, BaseModel, Field, v1
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from tests.workers.tools.libraries.helpers import (
    said,
)
from tests.workers.tools.libraries.langchain_tools import QUERY, Plain, made, on_loop, plain, where
from wakeline import SetupError, ToolContext, tool


class PlainWithStub(Plain):
    async def _arun(self, query: str):
        raise NotImplementedError


class AsyncWithStub(Plain):
    def _run(self, query: str):
        raise NotImplementedError

    async def _arun(self, query: str):
        return await on_loop(query)


class PartlyPlain(Plain):
    def _run(self, query: str):
        if query != "a":
            raise NotImplementedError(query)
        return where(query)

    async def _arun(self, query: str):
        """Not supported."""
        message = "Use the plain side."
        raise RuntimeError(message)


class PartlyAsync(Plain):
    async def _arun(self, query: str, config: RunnableConfig):
        if query != "a":
            raise NotImplementedError(query)
        return f"{query} loop"


class Retriever(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [Document(where(query))]


class Query(TypedDict):
    query: str


def lookup(query: Query):
    return where(query["query"])


async def async_lookup(query: Query):
    return await on_loop(query["query"])


def as_tool(runnable):
    return lambda: runnable.as_tool(name="it", description="It.")


KINDS = {
    "plain": (lambda: made(plain), "query", "thread"),
    "async": (lambda: made(on_loop), "query", "loop"),
    "both": (lambda: made(plain, coroutine=on_loop), "query", "loop"),
    "dict schema": (lambda: made(lambda **given: where(**given), args_schema=QUERY), "query", "thread"),
    "single input": (lambda: Tool("it", plain, "It."), "__arg1", "thread"),
    "subclass": (Plain, "query", "thread"),
    "subclass with no async side": (PlainWithStub, "query", "thread"),
    "subclass with no plain side": (AsyncWithStub, "query", "loop"),
    "plain side that may raise": (PartlyPlain, "query", "thread"),
    "async side that may raise": (PartlyAsync, "query", "loop"),
    "retriever": (lambda: create_retriever_tool(Retriever(), "it", "It."), "query", "thread"),
    "runnable": (as_tool(RunnableLambda(lookup)), "query", "thread"),
    "runnable of a string": (as_tool(RunnableLambda(plain)), "__arg1", "thread"),
    "tool with retries": (as_tool(made(plain).with_retry()), "query", "thread"),
    "chain with an async step": (as_tool(RunnableLambda(async_lookup) | str), "query", "loop"),
}


@pytest.mark.filterwarnings("ignore:.*beta")
@pytest.mark.parametrize(("make", "argument", "place"), KINDS.values(), ids=KINDS)
async def test_each_kind_of_tool_runs_where_it_should(use, make, argument, place):
    assert list(tool(make())._spec.parameters["properties"]) == [argument]
    assert said(await use(make(), {argument: "a"})) == ("ok", f"a {place}")


async def test_a_built_in_function_and_a_schema_that_allows_more(use):
    class Some(BaseModel, extra="allow"):
        query: str

    assert said(await use(Tool("it", str.upper, "It."), {"__arg1": "a"})) == ("ok", "A")
    result = await use(made(lambda **given: given, args_schema=Some), {"query": "a", "more": 1})
    assert said(result) == ("ok", '{"query":"a","more":1}')


async def test_it_has_its_own_schema_and_takes_options(use):
    @langchain_tool(parse_docstring=True)
    def book(day: date, nights: Annotated[int, Field(le=9)] = 1):
        """Book a room.

        Args:
            day: The first night.
        """
        return f"{day:%d %B}, {nights + 0}"

    spec = tool(book, effect="idempotent", timeout=3)._spec
    assert (spec.name, spec.description, spec.effect, spec.timeout_ms) == (
        "book",
        "Book a room.",
        "idempotent",
        3000,
    )
    assert spec.parameters["properties"]["day"]["description"] == "The first night."
    assert (await use(book, {"day": "2030-05-01", "nights": 10})).outcome == "error"
    result = await use(tool(book, approval=True), {"day": "2030-05-01", "nights": "2"}, approve=True)
    assert said(result) == ("ok", "01 May, 2")


async def test_a_field_with_an_alias_is_called_as_it_is_shown(use):
    class Mail(BaseModel, alias_generator=to_camel, serialize_by_alias=True):
        from_: str = Field(alias="from")
        reply_to: str = "nobody"
        first: int = Field(0, validation_alias=AliasPath("pages", 0))

    new = made(lambda **given: given, args_schema=Mail)
    arguments = {"from_": "ann", "reply_to": "bo", "first": 2}

    assert list(tool(new)._spec.parameters["properties"]) == list(arguments)
    assert json.loads(said(await use(new, arguments))[1]) == arguments


async def test_a_wakeline_tool_inside_keeps_its_options(use):
    assert said(await use(made(tool(plain, approval=True)), {"query": "a"}, approve=True)) == (
        "ok",
        "a thread",
    )
    assert tool(made(tool(plain, effect="read")))._spec.effect == "read"
    guarded = tool(plain, approval=True, effect="read")
    chain = tool((RunnableLambda(lookup) | RunnableLambda(guarded)).as_tool(name="it", description="It."))
    assert (chain._spec.approval, chain._spec.effect) == (True, "write")
    assert tool(made(guarded, coroutine=on_loop))._spec.approval


async def test_its_callbacks_run_and_nothing_is_traced(use):
    seen = []

    class Handler(BaseCallbackHandler):
        def on_tool_start(self, *arguments, **keywords):
            seen.append(tracing_is_enabled())

    with tracing_context(enabled="local"):  # The worker inherits it. "local" uploads nothing.
        await use(made(plain, callbacks=[Handler()]), {"query": "a"})

    assert seen == [False]


class Kit(BaseToolkit):
    def get_tools(self):
        return []


class Connection: ...


class Nested(BaseModel):
    inner: ToolContext


class Request(BaseModel):
    user: Annotated[str, InjectedToolArg]


class OldMail(v1.BaseModel):
    from_: str = v1.Field(alias="from")


def within(requests: list[Request]): ...
def state(graph: Annotated[dict, InjectedState]): ...
def store(graph: Annotated[Any, InjectedStore()]): ...
def untyped(runtime): ...
def connected(db: Annotated[Connection, InjectedToolArg]): ...
def opaque(db: Connection): ...
def nested(value: Nested): ...
def commanding() -> Command: ...


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (made(state), "`it`.*`graph` from a graph.*ToolRuntime"),
        (made(store), "`it`.*`graph` from a graph"),
        (made(untyped), "`it`.*`runtime` from a graph"),
        (made(connected), "`it`.*`db` injected.*deps"),
        (made(opaque), "`it`.*args_schema"),
        (made(plain, args_schema=OldMail), "`it`.*alias.*Pydantic 2"),
        (made(nested), "`it`.*ToolContext"),
        (made(within), "`it`.*injected field inside `requests`"),
        (made(commanding), "`it`.*Command"),
        (made(plain, return_direct=True), "`it`.*return_direct.*model_copy"),
        (made(plain, name="Web Search"), "Web Search.*name="),
        (made(plain).with_retry(), "as_tool"),
        (Kit(), "`Kit`.*get_tools"),
        (Plain, "`Plain`.*instance"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_kept_is_refused(value, message):
    with pytest.raises(SetupError, match=message):
        tool(value)


async def test_a_name_that_providers_refuse_can_be_replaced(use):
    renamed = tool(made(plain, name="Web Search"), name="search")

    assert said(await use(renamed, {"query": "a"})) == ("ok", "a thread")
