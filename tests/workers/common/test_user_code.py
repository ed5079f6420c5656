"""Tools, hooks and models that raise oddly or never return."""

import threading
from dataclasses import dataclass

import pydantic
import pytest

from tests.support.models import calling, echo
from tests.support.waiting import logged, metric, outcome, until, until_logged
from wakeline import Agent, Hook, tool
from wakeline.testing import FunctionModel, call
from wakeline.workers.jobs import call_job
from wakeline.workers.tools.threads import SPARES_PER_THREAD


class Odd(BaseException):
    pass


def raise_oddly(*_):
    raise Odd


@pytest.fixture
def gate():
    event = threading.Event()
    yield event
    event.set()


async def test_what_is_no_exception_is_a_failure_like_any_other(serve, client):
    @tool(effect="read")
    def plain():
        raise Odd

    @tool
    async def pay():
        raise Odd

    class Picky(Hook):
        def before_model(self, ctx, request):
            raise Odd

    await serve(
        Agent("tools", model=calling(call("plain"), call("pay")), tools=[plain, pay]),
        Agent("hook", model=echo(), hooks=[Picky()]),
        Agent("model", model=FunctionModel(raise_oddly)),
    )

    assert (await outcome(client, "tools", "go")).text.count("it raised Odd") == 2
    assert (await outcome(client, "hook", "go")).failure.kind == "hook"
    assert (await outcome(client, "model", "go")).failure.kind == "provider_permanent"


async def test_a_job_that_dies_without_a_result_is_treated_as_a_crash(serve, client, monkeypatch):
    real, paid = call_job.fitted, []

    def cut_badly_once(*arguments, **named):
        monkeypatch.setattr(call_job, "fitted", real)
        raise MemoryError

    @tool
    async def pay():
        paid.append(1)

    monkeypatch.setattr(call_job, "fitted", cut_badly_once)
    await serve(Agent("a", model=calling(call("pay")), tools=[pay]), lease=0.2)

    assert "unknown" in (await outcome(client, "a", "go")).text
    assert paid == [1]


async def test_hung_tools_free_their_threads_up_to_a_cap_and_the_worker_still_serves(
    serve, client, gate, caplog
):
    @tool(effect="read", timeout=0.05)
    def hang():
        gate.wait()

    @tool(effect="read")
    def work():
        return "fine"

    agents = [Agent(each.__name__, model=calling(call(each.__name__)), tools=[each]) for each in (hang, work)]
    worker = await serve(*agents, Agent("chat", model=echo()), threads=1)
    for _ in range(SPARES_PER_THREAD):
        assert "timed out" in (await outcome(client, "hang", "go")).text
    assert (await outcome(client, "work", "go")).text == "fine"

    await outcome(client, "hang", "go")

    assert metric(worker, "stuck_threads") == SPARES_PER_THREAD + 1
    assert "get no thread until some return" in caplog.text
    assert (await outcome(client, "chat", "go")).status == "succeeded"
    run = await client.send("work", "go")
    gate.set()
    assert (await run.result(30)).text == "fine"
    await until(lambda: metric(worker, "stuck_threads") == 0)


async def test_a_write_call_that_was_cancelled_before_it_had_a_thread_is_reported_as_not_run(
    serve, client, gate
):
    begun = []

    @tool
    def pay(number: int):
        begun.append(number)
        gate.wait()

    await serve(
        Agent("a", model=calling(call("pay", number=1), call("pay", number=2)), tools=[pay]), threads=1
    )
    await client.send("a", "go", session="s")
    await until(lambda: begun)

    await client.cancel("s")

    [late] = await until_logged(client, "s", "tool_reported_late")
    assert (late.outcome, late.call) == ("error", (await logged(client, "s", "tool_started"))[1].call)
    assert begun == [1]


async def test_a_pydantic_argument_is_not_coerced_past_a_hook(serve, client):
    class Request(pydantic.BaseModel):
        force: bool

    @tool
    async def wipe(request: Request):
        return "wiped"

    await serve(Agent("a", model=calling(call("wipe", request={"force": "yes"})), tools=[wipe]))

    assert "valid boolean" in (await outcome(client, "a", "go")).text


async def test_only_the_type_of_a_validators_crash_is_told(serve, client):
    @dataclass
    class Fussy:
        def __post_init__(self):
            raise KeyError("secret")

    def take(value: Fussy): ...

    await serve(Agent("a", model=calling(call("take", value={})), tools=[take]))

    text = (await outcome(client, "a", "go")).text
    assert "raised KeyError" in text and "secret" not in text
