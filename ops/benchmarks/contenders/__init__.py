"""The runtimes that are compared. A new one is a module here and a line in CONTENDERS."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pkgutil import resolve_name
from typing import Any, NamedTuple

from ops.benchmarks.workload import Workload


async def _nothing_deferred() -> None:
    pass


class Runner(NamedTuple):
    run: Callable[..., Awaitable[str]]
    """Takes a prompt to its answer, in a new session. In a conversation, the session's id comes second."""
    stored_steps: Callable[[], Awaitable[list[Sequence[str]]]]
    """Reads back from the server what the model and the tool said, for every run so far."""
    settle: Callable[[], Awaitable[None]] = _nothing_deferred
    """Waits for work that runs left behind."""


class Contender(NamedTuple):
    """One form of a product. `opener` is a name, so that a trial's process imports no other product."""

    product: str
    package: str
    server: str
    opener: str
    protocol: str = ""
    """The mock provider's protocol, if the model is reached through HTTP."""

    def open(self, url: str, workload: Workload, **options: Any) -> AbstractAsyncContextManager[Runner]:
        return resolve_name(f"{__name__}.{self.opener}")(url, workload, **options)


CONTENDERS = {
    "wakeline": Contender("Wakeline", "wakeline", "redis", "on_wakeline:runner"),
    "dbos-async": Contender("DBOS", "dbos", "postgres", "on_dbos:async_runner"),
    "dbos-sync": Contender("DBOS", "dbos", "postgres", "on_dbos:sync_runner"),
    "langgraph": Contender("LangGraph", "langgraph", "postgres", "on_langgraph:runner"),
    "bare-loop": Contender("the bare loop", "hiredis", "redis", "bare_loop:runner"),
}
CONVERSATION_CONTENDERS = {
    "wakeline": CONTENDERS["wakeline"],
    "wakeline-chat": CONTENDERS["wakeline"]._replace(protocol="openai"),
    "wakeline-messages": CONTENDERS["wakeline"]._replace(protocol="anthropic"),
    "wakeline-responses": CONTENDERS["wakeline"]._replace(protocol="responses"),
    "dbos-sync": CONTENDERS["dbos-sync"]._replace(opener="on_dbos:conversation_runner"),
    "langgraph": CONTENDERS["langgraph"],
}
CHAIN_CONTENDERS = {
    "wakeline": CONTENDERS["wakeline"]._replace(opener="on_wakeline:chain_runner"),
    "dbos-async": CONTENDERS["dbos-async"]._replace(opener="on_dbos:async_chain_runner"),
    "dbos-sync": CONTENDERS["dbos-sync"]._replace(opener="on_dbos:sync_chain_runner"),
}
