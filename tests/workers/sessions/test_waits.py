"""The wait table: timers that any worker can fire, what may start after a wait, and adding a kind of wait."""

import asyncio
import threading

import msgspec
import pytest

from tests.support.models import calling, echo
from tests.support.waiting import logged, outcome, until, until_logged
from wakeline import Agent, BackendProfile, Hook, Limits, Refused, Text, Worker, ask_user, tool
from wakeline.kernel import decide
from wakeline.kernel.log import commands, events
from wakeline.kernel.run import tool_calls
from wakeline.kernel.step import WaitKind
from wakeline.kernel.types.times import time_of
from wakeline.store.sessions import inbox
from wakeline.store.store import Store
from wakeline.testing import call
from wakeline.workers.sessions.runner import SessionRunner


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool(approval=True)
    def refund():
        paid.append("refund")
        return "refunded"

    return refund


def refunder(refund, name="a", **settings):
    return Agent(name, model=calling(call("refund")), tools=[refund], **settings)


async def park(client, **settings):
    run = await client.send("a", "x", session="s", **settings)
    [wait] = (await run.result(30)).waiting_for
    return run, wait.call


@pytest.mark.parametrize("is_approved", [False, True])
async def test_a_deadline_fires_though_no_worker_has_the_runs_tool(
    serve, client, url, namespace, refund, paid, is_approved
):
    async with Worker(refunder(refund), url, namespace=namespace):
        _, waiting = await park(client, deadline=3)
    await serve(Agent("a", model=echo()))
    if is_approved:
        await client.approve("s", waiting)

    assert (await outcome(client, "a", "next", session="s")).text == "next"
    assert [each.kind for each in await logged(client, "s", "run_failed")] == ["deadline"]
    assert paid == []


async def test_an_approval_expires_though_no_worker_has_the_runs_tool(serve, client, url, namespace, refund):
    async with Worker(refunder(refund), url, namespace=namespace, limits=Limits(approval_seconds=2)):
        await park(client)
    await serve(Agent("a", model=echo()))
    await client.send("a", "next", session="s")

    [decided] = await until_logged(client, "s", "approval_decided")
    assert decided.decision == "expired"


async def test_a_queued_prompts_deadline_fires_though_no_worker_has_its_version(
    serve, client, url, namespace, refund
):
    async with Worker(refunder(refund), url, namespace=namespace):
        await park(client)
    [started] = await logged(client, "s", "run_started")
    await serve(Agent("a", model=echo()))

    late = await outcome(client, "a", "x", version=started.version, deadline=1)

    assert late.failure.kind == "deadline"


@pytest.mark.parametrize("hears_of_it", [True, False])
async def test_a_call_that_waits_for_a_thread_does_not_start_after_a_delete(
    client, url, namespace, paid, monkeypatch, hears_of_it
):
    began, may_end = threading.Event(), threading.Event()

    @tool
    def pay(order: int):
        paid.append(order)
        began.set()
        may_end.wait(30)

    if not hears_of_it:
        monkeypatch.setattr(SessionRunner, "notify", lambda self: None)
        monkeypatch.setattr(SessionRunner, "lose", lambda self: None)
    agent = Agent("a", model=calling(call("pay", order=1), call("pay", order=2)), tools=[pay])
    # Leaving the block waits for all that is in flight.
    async with Worker(agent, url, namespace=namespace, threads=1, lease=60):
        await client.send("a", "x", session="s")
        await asyncio.to_thread(began.wait, 30)
        await client.delete("s")
        may_end.set()

    assert paid == [1]


class Checks(Hook):
    def __init__(self):
        self.is_refunded, self.seen = False, 0

    def before_tool(self, ctx, use):
        self.seen += 1
        return self.block("Refunded already.") if self.is_refunded else self.ask_approval("It is large.")


@pytest.mark.parametrize(("is_refunded", "payments"), [(True, []), (False, ["refund"])])
async def test_the_hooks_see_an_approved_call_again(serve, client, refund, paid, is_refunded, payments):
    await serve(refunder(refund, hooks=[checks := Checks()]))
    run, waiting = await park(client)
    checks.is_refunded = is_refunded

    await client.approve("s", waiting)

    assert (await run.result(30)).status == "succeeded"
    assert (paid, checks.seen) == (payments, 2)
    assert len(await logged(client, "s", "tool_blocked")) == is_refunded
    assert len(await logged(client, "s", "approval_requested")) == 1


async def test_a_request_that_the_approver_never_saw_needs_a_new_approval(serve, client, refund, paid):
    class Fraud(Hook):
        is_suspicious = False

        def before_tool(self, ctx, use):
            return self.ask_approval("The account was flagged.") if self.is_suspicious else None

    await serve(refunder(refund, hooks=[fraud := Fraud()]))
    run, waiting = await park(client)
    fraud.is_suspicious = True

    await client.approve("s", waiting)
    await run.result(30)

    [blocked] = await logged(client, "s", "tool_blocked")
    assert (paid, "new approval (The account was flagged.)" in blocked.reason) == ([], True)


@pytest.mark.parametrize(
    ("profile", "settings"),
    [
        (BackendProfile(decisions="none"), {}),
        (BackendProfile(overrides="none"), {"overrides": {"temperature": 0}}),
        (BackendProfile(transcript="single_prompt"), {}),
        (BackendProfile(persistence="ephemeral"), {}),
    ],
)
async def test_a_request_that_cannot_run_applies_no_decision(serve, client, refund, paid, profile, settings):
    await serve(refunder(refund), Agent("b", model=echo(), backend=profile))
    _, waiting = await park(client)

    with pytest.raises(Refused) as refused:
        await client.send("b", "x", session="s", decisions={waiting: "approve"}, **settings)

    assert refused.value.kind == "capability_mismatch"
    assert ([each.call for each in await client.approvals("s")], paid) == ([waiting], [])


async def test_a_decision_holds_though_its_request_fails_for_another_reason(serve, client, refund, paid):
    await serve(refunder(refund))
    _, waiting = await park(client)

    failed = await outcome(client, "a", "x", session="s", decisions={waiting: "approve"}, version="none")

    assert (failed.failure.kind, paid) == ("unsupported_target", ["refund"])


@pytest.mark.parametrize("way", ["question", "hook", "client tool", "delegate", "variants"])
async def test_every_way_to_park_respects_the_profile(serve, client, refund, paid, way):
    @tool
    def pay():
        paid.append("pay")

    child = refunder(refund, "child")
    use, settings = {
        "question": (call("ask_user", question="?"), {"tools": [ask_user]}),
        "hook": (call("pay"), {"tools": [pay], "hooks": [Checks()]}),
        "client tool": (call("pick"), {}),
        "delegate": (call("child", task="x"), {"delegates": [child]}),
        "variants": ("Done.", {}),
    }[way]
    await serve(Agent("a", model=calling(use), backend=BackendProfile(waits="none"), **settings), child)

    if way == "variants":
        run = await client.try_variants("a", "x", variants=[{}], session="s")
    else:
        run = await client.send("a", "x", session="s", client_tools=[{"name": "pick"}])
    failure = (await run.result(30)).failure

    assert (failure.kind, [each.dimension for each in failure.mismatches]) == (
        "capability_mismatch",
        ["waits"],
    )
    assert (await client.approvals(), await logged(client, "s", "run_waiting"), paid) == ([], [], [])
    assert way != "variants" or not await logged(client, "s", "reasoning_started")


async def test_the_profile_holds_while_another_call_is_in_flight(serve, client, paid):
    @tool(effect="read")
    async def slow():
        await asyncio.Event().wait()

    @tool
    def pay():
        paid.append("pay")

    class Asks(Hook):
        def before_tool(self, ctx, use):
            return self.ask_approval("Sure?") if use.tool == "pay" else None

    model, profile = calling(call("slow"), call("pay")), BackendProfile(waits="none")
    await serve(Agent("a", model=model, tools=[slow, pay], hooks=[Asks()], backend=profile))

    assert ((await outcome(client, "a", "x")).failure.kind, paid) == ("capability_mismatch", [])


class NapStarted(events.WaitOpened, kw_only=True, tag="nap_started"):
    pass


class NapEnded(events.WaitClosed, kw_only=True, tag="nap_ended"):
    pass


class Rouse(commands.Settlement, frozen=True, tag="rouse"):
    kinds = ("nap",)


@pytest.fixture
def naps(monkeypatch):
    """All that a new kind of wait takes: its events, its signal and one `WaitKind`. No host code changes."""

    def start(step, use, spec):
        until = time_of(step.now_ms + use.arguments["ms"])
        step.log(NapStarted(run=step.run.id, call=use.call, tool=use.tool, kind="nap", until=until))

    def end(step, wait, why):
        named = {"run": step.run.id, "call": wait.id, "tool": wait.tool}
        step.log(NapEnded(**named))
        step.log(events.ToolExecuted(**named, outcome="ok", content=(Text(why),)))

    kind = WaitKind(
        {Rouse: lambda step, signal: end(step, step.run.waits.open[signal.call], "roused")},
        expire=lambda step, wait: end(step, wait, "rested"),
        cancel=lambda step, wait: end(step, wait, "cancelled"),
    )
    monkeypatch.setitem(decide.WAIT_KINDS, "nap", kind)
    # The rest is derived from the declarations when a module is imported.
    monkeypatch.setitem(decide._HANDLERS, Rouse, kind.settle[Rouse])
    monkeypatch.setitem(decide._RANKS, Rouse, 0)
    monkeypatch.setattr(inbox, "_decode_signal", msgspec.json.Decoder(commands.Signal | Rouse).decode)
    for each in (NapStarted, NapEnded):
        monkeypatch.setitem(events.STORED, each.__struct_config__.tag, each)
    monkeypatch.setitem(tool_calls._STARTS, "function", start)

    @tool
    def nap(ms: int): ...

    return lambda ms: Agent("a", model=calling(call("nap", ms=ms)), tools=[nap])


async def test_a_new_kind_of_wait_expires(serve, client, naps):
    await serve(naps(50))
    await client.send("a", "x", session="s")

    [ended] = await until_logged(client, "s", "run_succeeded")
    assert ended.text == "rested"


async def test_a_new_kind_of_wait_is_settled_once_and_only_by_its_own_signal(
    serve, client, url, namespace, naps
):
    await serve(naps(3_600_000))
    run, waiting = await park(client)
    assert await client.approvals() == []
    with pytest.raises(Refused, match="`nap`"):
        await client.deny("s", waiting)

    store = await Store.open(url, namespace, patience=5)
    won = await asyncio.gather(*(inbox.settle(store, "s", Rouse(waiting)) for _ in range(5)))
    await store.close()

    assert (sum(won), (await run.result(30)).text) == (1, "roused")


async def test_a_new_kind_of_wait_is_cancelled_with_its_run(serve, client, naps):
    await serve(naps(3_600_000))
    await park(client)

    await client.cancel("s")

    await until(lambda: logged(client, "s", "run_cancelled"))
    assert [each.content[0].text for each in await logged(client, "s", "tool_executed")] == ["cancelled"]
