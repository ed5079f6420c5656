"""The workloads as DBOS workflows that are called directly, with a step for each model call and tool call."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from dbos import DBOS, DBOSConfig

from ops.benchmarks.contenders import Runner
from ops.benchmarks.workload import AT_ONCE, Workload

_OWN_CONNECTIONS = 4
"""For the background threads of DBOS."""


@asynccontextmanager
async def async_runner(url: str, workload: Workload) -> AsyncIterator[Runner]:
    @DBOS.step(name="model")
    async def model(history: list[str]) -> tuple[bool, str]:
        # A plain tuple, since a class's name would be stored with each result.
        is_call, text = workload.model(history[-1])
        return is_call, text

    @DBOS.step(name="work")
    async def work(text: str) -> str:
        return workload.tool(text)

    @DBOS.workflow(name="agent")
    async def agent(prompt: str) -> str:
        history = [prompt]
        while True:
            is_call, text = await model(history)
            if not is_call:
                return text
            history += [text, await work(text)]

    with _launched(url):
        yield Runner(agent, _stored_steps)


@asynccontextmanager
async def sync_runner(url: str, workload: Workload) -> AsyncIterator[Runner]:
    @DBOS.step(name="model")
    def model(history: list[str]) -> tuple[bool, str]:
        is_call, text = workload.model(history[-1])
        return is_call, text

    @DBOS.step(name="work")
    def work(text: str) -> str:
        return workload.tool(text)

    @DBOS.workflow(name="agent")
    def agent(prompt: str) -> str:
        history = [prompt]
        while True:
            is_call, text = model(history)
            if not is_call:
                return text
            history += [text, work(text)]

    with _launched(url), ThreadPoolExecutor(AT_ONCE) as threads:
        loop = asyncio.get_running_loop()
        yield Runner(lambda prompt: loop.run_in_executor(threads, agent, prompt), _stored_steps)


@asynccontextmanager
async def async_chain_runner(url: str, workload: Workload) -> AsyncIterator[Runner]:
    @DBOS.step(name="work")
    async def work(text: str) -> str:
        return workload.tool(text)

    @DBOS.workflow(name="chain")
    async def chain(text: str) -> str:
        for _ in range(workload.rounds):
            text = await work(text)
        return text

    with _launched(url):
        yield Runner(chain, _stored_steps)


@asynccontextmanager
async def sync_chain_runner(url: str, workload: Workload) -> AsyncIterator[Runner]:
    @DBOS.step(name="work")
    def work(text: str) -> str:
        return workload.tool(text)

    @DBOS.workflow(name="chain")
    def chain(text: str) -> str:
        for _ in range(workload.rounds):
            text = work(text)
        return text

    with _launched(url), ThreadPoolExecutor(AT_ONCE) as threads:
        loop = asyncio.get_running_loop()
        yield Runner(lambda prompt: loop.run_in_executor(threads, chain, prompt), _stored_steps)


async def _stored_steps() -> list[list[str]]:
    runs = []
    for workflow in await DBOS.list_workflows_async(status="SUCCESS", load_input=False, load_output=False):
        steps: list[Any] = await DBOS.list_workflow_steps_async(workflow.workflow_id)
        runs.append(
            [each["output"][1] if each["function_name"] == "model" else each["output"] for each in steps]
        )
    return runs


@contextmanager
def _launched(url: str) -> Iterator[None]:
    config: DBOSConfig = {
        "name": "bench",
        "system_database_url": url,
        "log_level": "WARNING",
        # Both favour DBOS. By default 64 runs would share 20 connections, and ping one before each use.
        "sys_db_pool_size": AT_ONCE + _OWN_CONNECTIONS,
        "db_engine_kwargs": {"pool_pre_ping": False},
    }
    DBOS(config=config)
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()
