"""Each Python block of the manual is run. The agents that it defines must then answer a prompt."""

import ast
import asyncio
import contextlib
import inspect
import re
from datetime import timedelta

import pytest
from opentelemetry import trace

import wakeline
from tests.docs.pages import PAGES, blocks
from tests.support.mock_provider import Answer, Call, MockProvider
from tests.support.waiting import logged, outcome, until
from wakeline import Agent, Projection, Workflow, local, tool
from wakeline.workers.models import example_models

# Their agents need servers at made-up addresses, so they are built and not served.
REMOTE = {"docs/guides/backends.md", "docs/guides/mcp.md"}
# Other tools' own programs are not run. Two are not installed, and the mock would refuse the third.
OTHER_TOOLS = ("from temporalio", "from langgraph.checkpoint.sqlite", "from pydantic_ai import Agent")
CALLS = {
    "Refund order 7.": [Call("refund", {"number": 7, "cents": 2400})],
    "Refund orders 8 and 9.": [Call("refund", {"number": number, "cents": 900}) for number in (8, 9)],
    "Check my receipt.": [Call("pick_file")],
}


@tool(approval=True)
def refund(number: int, cents: int) -> str:
    """Pay money back."""
    return "Refunded."


def play(seen):
    calls = not seen.follows_results and CALLS.get(seen.prompts[-1])
    return Answer(calls=calls) if calls else "none"


@pytest.fixture(scope="module")
def provider():
    with MockProvider(play) as provider:
        yield provider


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, tmp_path, provider, namespace):
    monkeypatch.chdir(tmp_path)
    variables = {"WAKELINE_NAMESPACE": namespace, "ORDERS_TOKEN": "a", "NOTES_KEY": "b", "TRAVEL_KEY": "c"}
    variables["CRM_SECRET"] = "whsec_AAAA"
    for name, value in (provider.env | variables).items():
        monkeypatch.setenv(name, value)
    # A process has one tracer provider for good, which would trace all later tests.
    monkeypatch.setattr(trace, "set_tracer_provider", lambda provider: provider.shutdown())


def prelude(source, client):
    """What a fragment takes for granted. A block that imports from Wakeline must stand alone."""
    if "from wakeline" in source:
        return {}
    public = {name: getattr(wakeline, name) for name in wakeline.__all__ if name in source}
    return public | {
        "client": client,
        "model": example_models.OPENAI,
        "refund": refund,
        "timedelta": timedelta,
    }


async def execute(page, block, client, url):
    """The names that the block leaves."""
    source = re.sub(r'"redis://[^"]*"', repr(url), block.content)
    in_place = "\n" * (block.map[0] + 1) + source  # A traceback then names the page's own line.
    code = compile(in_place, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    names = {"__name__": "manual", **prelude(source, client)}
    if "asyncio.run(" in source:
        await asyncio.to_thread(eval, code, names)
    elif inspect.iscoroutine(running := eval(code, names)):
        await running
    return names


def own_tests(names):
    return [value for name, value in names.items() if name.startswith("test_")]


async def try_out(names, url, namespace):
    agents = [each for each in names.values() if isinstance(each, Agent)]
    if own_tests(names):  # A workflow may need an input that only its own test knows.
        agents = [each for each in agents if not isinstance(each, Workflow)]
    views = [each for each in names.values() if isinstance(each, Projection)]
    resolvers = names.get("resolvers", {})
    if not (agents or views or resolvers):
        return
    agents = agents or [Agent("support", model=example_models.OPENAI)]
    settings = {"namespace": namespace, "projections": views, "resolvers": resolvers, "drain": 0}
    async with local(agents, url, **settings) as client:
        for agent in agents:
            resolver = next(iter(resolvers), None)
            result = await outcome(client, agent.name, "Hello!", resolver=resolver, context={"user": "ann"})
            may_wait = isinstance(agent, Workflow)
            assert result.status in ("succeeded", "waiting" if may_wait else None), result.failure
            for view in views:
                assert await client.view(view, result.session) is not None


async def all_runs_succeed(client):
    async def ended(session):
        events = await logged(client, session, "run_started", "run_succeeded", "run_failed", "run_cancelled")
        return events and events[-1].type != "run_started"

    async def settled():
        return all([not each.queued and await ended(each.session) for each in await client.sessions()])

    await until(settled)
    for each in await client.sessions():
        assert await logged(client, each.session, "run_failed", "run_cancelled") == []


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
async def test_the_code_runs(page, url, namespace, request):
    async with contextlib.AsyncExitStack() as stack:
        client = None
        if any("await client." in block.content for block in blocks(page, "python")):
            agents = [
                Agent(name, model=example_models.OPENAI, tools=[refund]) for name in ("support", "desk")
            ]
            client = await stack.enter_async_context(local(agents, url, drain=0))
            await outcome(client, "support", "Hello!", session="s1")

        for place, block in enumerate(blocks(page, "python")):
            if any(each in block.content for each in OTHER_TOOLS):
                continue
            names = await execute(page, block, client, url)
            if page not in REMOTE:
                await try_out(names, url, f"{namespace}-{place}")
            for test in own_tests(names):
                await asyncio.to_thread(test, request.getfixturevalue("wakeline"))

        if client:
            await all_runs_succeed(client)
