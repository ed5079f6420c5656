"""What the tests of LangChain's tools share."""

import asyncio

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    StructuredTool,
)

from tests.workers.tools.libraries.helpers import (
    in_tool_thread,
)

QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}


def made(function, **settings):
    kind = "coroutine" if asyncio.iscoroutinefunction(function) else "func"
    return StructuredTool.from_function(**{kind: function, "name": "it", "description": "It.", **settings})


def where(query):
    return f"{query} {'thread' if in_tool_thread() else 'elsewhere'}"


async def on_loop(query: str):
    await asyncio.sleep(0)
    return f"{query} loop"


def plain(query: str):
    return where(query)


class Plain(BaseTool):
    name: str = "it"
    description: str = "It."

    def _run(self, query: str, config: RunnableConfig, run_manager=None):
        return where(query)
