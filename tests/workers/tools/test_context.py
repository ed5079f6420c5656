"""A model can never fill in the context."""

import sys
from dataclasses import dataclass
from typing import Annotated, Final, Generic, NewType, Optional, TypeVar

import pydantic
import pytest
from typing_extensions import TypeAliasType

from wakeline import Agent, SetupError, Tool, ToolContext, ToolError, tool
from wakeline.testing import ScriptedModel

CTX = ToolContext(session="s", run="r")
T = TypeVar("T")


class Typed(ToolContext):
    deps: dict


class Of(ToolContext, Generic[T]):
    deps: T


class WithMethod(ToolContext):
    def user(self): ...


@dataclass(kw_only=True)
class WithField(ToolContext):
    is_admin: bool


@dataclass
class Request:
    ctx: ToolContext


class Model(pydantic.BaseModel):
    ctx: ToolContext | None = None


def taking(hint):
    def take(n: int, where: hint):
        return where

    return take


@pytest.mark.parametrize(
    "hint",
    [
        Annotated[ToolContext, "The context."],
        Annotated[ToolContext | None, pydantic.Field(description="x")],
        Optional[Annotated[ToolContext, 1]],  # noqa: UP045
        Optional["ToolContext"],
        "Annotated[ToolContext, 1]",
        Final[ToolContext],
        ToolContext | dict,
        Typed,
        Of[int],
        NewType("Mine", ToolContext),
        TypeAliasType("Mine", Annotated[Typed, 1]),
        TypeVar("Bound", bound=ToolContext),
    ],
)
def test_the_context_is_hidden_in_any_spelling(hint):
    declared = tool(taking(hint))
    assert list(declared._spec.parameters["properties"]) == ["n"]
    assert declared._bind(CTX, declared._parse({"n": 1}))() is CTX
    with pytest.raises(ToolError, match="`where` is not an argument"):
        declared._parse({"n": 1, "where": {"session": "other", "run": "r"}})


def test_a_ctx_with_no_hint_is_the_context_in_any_place():
    declared = tool(lambda n, ctx=None: ctx, name="t")
    assert list(declared._spec.parameters["properties"]) == ["n"]
    assert declared._bind(CTX, {"n": 1})() is CTX


@pytest.mark.parametrize("hint", [list[ToolContext], dict[str, Typed], Request, Model, WithMethod, WithField])
def test_a_context_that_cannot_be_filled_in_is_refused(hint):
    with pytest.raises(SetupError, match="ToolContext"):
        tool(taking(hint))


def test_an_answer_holds_no_context():
    with pytest.raises(SetupError, match="ToolContext"):
        Agent("a", model=ScriptedModel([]), output=Request)


def test_a_given_schema_cannot_reach_the_context():
    def take(ctx: ToolContext, **rest): ...

    with pytest.raises(ToolError, match="`ctx` is not an argument"):
        Tool.from_schema(take, parameters={"type": "object"})._parse({"ctx": {}})
    with pytest.raises(SetupError, match="`ctx` in its schema"):
        Tool.from_schema(take, parameters={"properties": {"ctx": {}}})


def test_another_librarys_context_is_refused():
    from agents import RunContextWrapper
    from langchain.tools import InjectedState, InjectedToolArg, InjectedToolCallId, ToolRuntime
    from langchain_core.runnables import RunnableConfig
    from mcp.server.mcpserver import Context
    from pydantic_ai import RunContext

    injected = [Annotated[str, each] for each in (InjectedToolArg, InjectedToolCallId, InjectedState("user"))]
    for hint in [RunContextWrapper[int], RunContext[None], RunnableConfig, ToolRuntime, Context, *injected]:
        with pytest.raises(SetupError, match="filled in by that library only"):
            tool(taking(hint))


@pytest.mark.skipif(
    sys.version_info < (3, 14), reason="Earlier versions read hints when a function is defined."
)
def test_hints_that_only_type_checkers_import():
    names = {}
    exec("def take(where: ToolContext, n: int) -> Receipt: return where", names)
    assert tool(names["take"])._bind(CTX, {"n": 1})() is CTX
