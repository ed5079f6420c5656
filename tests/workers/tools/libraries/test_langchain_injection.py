from functools import partial
from typing import Annotated

import pytest
from langchain.tools import ToolRuntime
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    InjectedToolArg,
    InjectedToolCallId,
)
from pydantic import BaseModel, Field

from tests.workers.tools.libraries.helpers import (
    DEPS,
    said,
)
from tests.workers.tools.libraries.langchain_tools import QUERY, made
from wakeline import ToolContext, tool
from wakeline.workers.common import context


@pytest.mark.filterwarnings("error:Pydantic serializer")
async def test_injected_arguments_are_hidden_and_supplied(use):
    def it(
        query: str,
        user: Annotated[str, InjectedToolArg],
        call: Annotated[str, InjectedToolCallId],
        runtime: ToolRuntime,
        config: RunnableConfig,
        ctx: ToolContext,
        plan: Annotated[str, InjectedToolArg()] | None = None,
    ):
        assert runtime.context is DEPS is ctx.deps
        assert call == runtime.tool_call_id == ctx.call
        assert config["configurable"] == {"user": "ann", "thread_id": ctx.session}
        return f"{user} {plan}"

    calls = {"query": "a"}, {"query": "a", "user": "root"}, {"query": "a", "plan": "gold"}
    honest, *forged = await use(made(it), *calls, context={"user": "ann"})

    assert list(tool(made(it))._spec.parameters["properties"]) == ["query"]
    assert said(honest) == ("ok", "ann None")
    assert [each.outcome for each in forged] == ["error", "error"]
    assert said(await use(made(it), {"query": "a"})) == (
        "error",
        "Not run: the application sent no `user` in the prompt's context.",
    )


async def test_an_open_schema_or_an_alias_does_not_let_the_model_inject(use):
    def it(query: str, user: Annotated[str, InjectedToolArg] = "nobody"):
        return user

    def postponed(query: "Unknown", user: "Annotated[str, InjectedToolArg]" = "nobody"):  # noqa: F821
        return user

    class Aliased(BaseModel):
        query: str
        user: Annotated[str, InjectedToolArg] = Field("nobody", alias="userId")

    for each in (it, postponed):
        result = await use(made(each, args_schema=QUERY), {"query": "a", "user": "root"})
        assert said(result) == ("ok", "nobody")
    assert (await use(made(it, args_schema=Aliased), {"query": "a", "userId": "root"})).outcome == "error"
    bound = made(partial(it, user="bob"), args_schema=QUERY)
    assert said(await use(bound, {"query": "a", "user": "root"}, context={"user": "ann"})) == ("ok", "bob")


async def test_an_injected_argument_copies_only_its_own_part_of_a_large_context(use, monkeypatch):
    def it(query: str, user: Annotated[str | None, InjectedToolArg] = "nobody"):
        return repr(user)

    copied, copy = [], context._copy
    monkeypatch.setattr(context, "_copy", lambda value: copied.append(value) or copy(value))

    result = await use(made(it), {"query": "a"}, context={"user": None, "rows": list(range(2000))})

    assert (said(result), copied) == (("ok", "None"), [None])
