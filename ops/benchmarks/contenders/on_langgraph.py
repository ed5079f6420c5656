"""Workload W as a LangGraph graph on its PostgreSQL saver, with a node for the model and one for the tool."""

import itertools
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated, TypedDict

from langgraph.channels import DeltaChannel
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph

from ops.benchmarks.contenders import Runner
from ops.benchmarks.workload import Workload

_SAVERS = 16
"""A saver sends one query at a time, even if it is given a pool."""


def _extended(history: list[str], writes: Sequence[list[str]]) -> list[str]:
    return list(itertools.chain(history, *writes))


class _State(TypedDict):
    # Both favour LangGraph. The default channel stores the whole list at each step, and its message
    # objects are larger and slower than strings. In conversations, more frequent snapshots cost more CPU.
    history: Annotated[list[str], DeltaChannel(_extended)]
    is_call: bool


@asynccontextmanager
async def runner(url: str, workload: Workload) -> AsyncIterator[Runner]:
    async with AsyncExitStack() as stack:
        savers = [
            await stack.enter_async_context(AsyncPostgresSaver.from_conn_string(url)) for _ in range(_SAVERS)
        ]
        await savers[0].setup()
        graphs = itertools.cycle([_graph(workload).compile(checkpointer=saver) for saver in savers])

        async def run(prompt: str, session: str | None = None) -> str:
            thread = session or str(uuid.uuid4())
            config = {"configurable": {"thread_id": thread}, "recursion_limit": 2 * workload.rounds + 2}
            # In the default mode, a step starts before the last one is stored.
            state = await next(graphs).ainvoke({"history": [prompt]}, config, durability="sync")
            return str(state["history"][-1])

        async def stored_steps() -> list[Sequence[str]]:
            async with savers[0].conn.cursor() as cursor:
                rows = await (await cursor.execute("SELECT DISTINCT thread_id FROM checkpoints")).fetchall()
            states = [await next(graphs).aget_state({"configurable": each}) for each in rows]
            return [run for each in states for run in workload.runs_in(each.values["history"])]

        yield Runner(run, stored_steps)


def _graph(workload: Workload) -> StateGraph[_State]:
    async def model(state: _State) -> _State:
        is_call, text = workload.model(state["history"])
        return {"history": [text], "is_call": is_call}

    async def work(state: _State) -> dict[str, list[str]]:
        return {"history": [workload.tool(state["history"][-1])]}

    # A plain function would be sent to a thread.
    async def after_model(state: _State) -> str:
        return "work" if state["is_call"] else END

    graph = StateGraph(_State).add_node(model).add_node(work)
    return (
        graph.add_edge(START, "model").add_conditional_edges("model", after_model).add_edge("work", "model")
    )
