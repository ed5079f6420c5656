"""The workloads as DBOS workflows that are called directly, with a step for each model call and tool call."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from typing import Any

from dbos import DBOS, DBOSConfig
from psycopg_pool import ConnectionPool

from ops.benchmarks import BenchmarkError
from ops.benchmarks.contenders import Runner
from ops.benchmarks.workload import AT_ONCE, PROCESSES, Workload

_OWN_CONNECTIONS = 4
"""For the background threads of DBOS."""
_HISTORY_CONNECTIONS = 8
_CREATE = """CREATE TABLE IF NOT EXISTS turns (
    session text, workflow text, turn bigserial, texts text[], PRIMARY KEY (session, workflow)
)"""
_READ = "SELECT texts FROM turns WHERE session = %s ORDER BY turn"
_APPEND = "INSERT INTO turns (session, workflow, texts) VALUES (%s, %s, %b) ON CONFLICT DO NOTHING"


@asynccontextmanager
async def async_runner(url: str, workload: Workload) -> AsyncIterator[Runner]:
    @DBOS.step(name="model")
    async def model(history: list[str]) -> tuple[bool, str]:
        # A plain tuple, since a class's name would be stored with each result.
        is_call, text = workload.model(history)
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
        is_call, text = workload.model(history)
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
async def conversation_runner(url: str, workload: Workload) -> AsyncIterator[Runner]:
    """A workflow for each turn. The history is a table of the application's, as in DBOS's chatbot example.

    That example reads and writes in DBOS transactions. Two changes favour DBOS. The read is made inside
    the model's step, since a step of its own would record the whole history at every turn. The write is a
    plain step that can be repeated safely, which costs less than a transaction.
    """
    at_once = AT_ONCE // PROCESSES
    pool = ConnectionPool(url, min_size=_HISTORY_CONNECTIONS, kwargs={"autocommit": True}, open=False)

    def read(query: str, *values: str) -> list[list[str]]:
        with pool.connection() as connection:
            return [texts for (texts,) in connection.execute(query, values, binary=True)]

    @DBOS.step(name="model")
    def model(earlier: Callable[[], list[str]], texts: list[str]) -> tuple[bool, str]:
        is_call, text = workload.model(earlier() + texts)
        return is_call, text

    @DBOS.step(name="work")
    def work(text: str) -> str:
        return workload.tool(text)

    @DBOS.step(name="append")
    def append(session: str, texts: list[str]) -> None:
        with pool.connection() as connection:
            connection.execute(_APPEND, (session, DBOS.workflow_id, texts))

    @DBOS.workflow(name="agent")
    def agent(prompt: str, session: str) -> str:
        earlier, texts = cache(lambda: [text for row in read(_READ, session) for text in row]), [prompt]
        while True:
            is_call, text = model(earlier, texts)
            if not is_call:
                append(session, [*texts, text])
                return text
            texts += [text, work(text)]

    async def stored_steps() -> list[Sequence[str]]:
        recorded = await _stored_steps()
        if sorted(recorded) != sorted(texts[1:] for texts in read("SELECT texts FROM turns")):
            raise BenchmarkError("The table of turns does not have the steps that DBOS recorded.")
        return recorded

    with pool, _launched(url, at_once, str(os.getpid())), ThreadPoolExecutor(at_once) as threads:
        with pool.connection() as connection:
            connection.execute(_CREATE)
        loop = asyncio.get_running_loop()
        yield Runner(lambda *given: loop.run_in_executor(threads, agent, *given), stored_steps)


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
        outputs = [(each["function_name"], each["output"]) for each in steps]
        runs.append([said[1] if name == "model" else said for name, said in outputs if name != "append"])
    return runs


@contextmanager
def _launched(url: str, at_once: int = AT_ONCE, executor: str = "local") -> Iterator[None]:
    config: DBOSConfig = {
        "name": "bench",
        "system_database_url": url,
        "executor_id": executor,
        "log_level": "WARNING",
        # Both favour DBOS. By default 64 runs would share 20 connections, and ping one before each use.
        "sys_db_pool_size": at_once + _OWN_CONNECTIONS,
        "db_engine_kwargs": {"pool_pre_ping": False},
    }
    DBOS(config=config)
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()
