"""Runs under a provider's limits, on workers of this process. The store's tests cover the arithmetic."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.mock_provider import Answer, HttpError, MockProvider
from tests.support.waiting import logged, metric, outcome, until, until_logged
from wakeline import (
    Agent,
    Budget,
    Compaction,
    OpenAIModel,
    RateLimits,
    Reply,
    SetupError,
    Speculation,
    Text,
    Usage,
)
from wakeline.store.shared import permits
from wakeline.testing import FunctionModel, ScriptedModel
from wakeline.workers.runtime import accounts

ONE_AT_ONCE = RateLimits(concurrent_calls=1)


class Narrow(FunctionModel):
    """An echo that holds a prompt starting with "hold", and notes what it is asked and how much at once."""

    def __init__(self, limits=ONE_AT_ONCE):
        super().__init__(self._reply, limits=limits)
        self.asked, self.at_once, self.most, self.release = [], 0, 0, asyncio.Event()

    async def _reply(self, request):
        self.asked.append(text := request.messages[-1].text)
        self.at_once += 1
        self.most = max(self.most, self.at_once)
        await (self.release.wait() if text.startswith("hold") else asyncio.sleep(0))
        self.at_once -= 1
        return text


async def blocked(client, model):
    await client.send("a", "hold")
    await until(lambda: model.asked)


async def in_line(client, text, **settings):
    run = await client.send("a", text, session=text, **settings)
    await until_logged(client, text, "reasoning_deferred")
    return run


async def test_calls_queue_with_no_slot_and_come_back_in_order(serve, client):
    model = Narrow()
    agent = Agent("a", model=model, max_attempts=1, budget=Budget(total_tokens=100))
    workers = [await serve(agent, concurrency=2) for _ in range(2)]
    await blocked(client, model)
    runs = [await in_line(client, f"p{number}") for number in range(6)]
    await until(lambda: sum(metric(each, "sessions_held") for each in workers) == 1)
    await until(lambda: all(metric(each, "deferred_calls", account="test:function") == 6 for each in workers))

    model.release.set()

    assert [(await run.result(30)).text for run in runs] == model.asked[1:] == [f"p{n}" for n in range(6)]
    assert model.most == 1
    events = (await logged(client, "p5"))[2:]
    assert [event.type for event in events] == [
        *(
            "reasoning_started",
            "reasoning_deferred",
            "reasoning_started",
            "assistant_message",
            "run_succeeded",
        )
    ]
    assert (events[1].reason, events[1].ahead, events[2].attempt) == ("concurrent_calls", 5, 1)
    counts = [metric(each, "deferrals_total", agent="a", reason="concurrent_calls") or 0 for each in workers]
    assert sum(counts) == 6


async def test_a_busy_tenant_does_not_hold_a_quiet_one_up(serve, client):
    model = Narrow()
    await serve(Agent("a", model=model))
    await blocked(client, model)
    runs = [await in_line(client, f"p{number}", tenant="busy", priority=number // 2) for number in range(3)]
    runs.append(await in_line(client, "quiet", tenant="quiet"))

    model.release.set()

    await asyncio.gather(*(run.result(30) for run in runs))
    assert model.asked[1:] == ["p2", "quiet", "p0", "p1"]


async def test_a_cancel_and_a_deadline_end_the_wait_and_free_the_place(serve, client):
    model = Narrow()
    worker = await serve(Agent("a", model=model))
    await blocked(client, model)
    cancelled, stays = await in_line(client, "cancelled"), await in_line(client, "stays")
    late = await client.send("a", "late", deadline=datetime.now(UTC) + timedelta(seconds=0.3))

    await client.cancel("cancelled")

    assert (await cancelled.result(30)).status == "cancelled"
    assert (await late.result(30)).failure.kind == "deadline"
    await until(lambda: metric(worker, "deferred_calls", account="test:function") == 1)
    model.release.set()
    await stays.result(30)
    assert model.asked == ["hold", "stays"]


async def test_routers_and_drafts_count_and_a_shadow_never_queues(serve, client):
    model = Narrow()
    routed = Agent("b", model=model, strategy="auto", speculation=Speculation())
    await serve(Agent("a", model=model), routed, Agent("c", model=ScriptedModel("Hi."), shadow=model))
    await blocked(client, model)
    run = await client.send("b", "Hello", session="routed")
    assert len({each.branch for each in await until_logged(client, "routed", "reasoning_deferred", 2)}) == 2
    assert (await outcome(client, "c", "Hello", session="shadowed")).text == "Hi."
    [dropped] = await until_logged(client, "shadowed", "branch_cancelled")
    assert (dropped.reason, dropped.usage) == ("dropped", None)

    model.release.set()

    assert (await run.result(30)).status == "succeeded"
    assert model.most == 1
    await logged(client, "routed")


async def test_a_summary_counts(serve, client):
    model = Narrow()
    compaction = Compaction(at_tokens=200, keep_tokens=20, model=model)
    await serve(
        Agent("a", model=model), Agent("b", model=FunctionModel(lambda _: "Hi."), compaction=compaction)
    )
    await blocked(client, model)
    history = [{"role": role, "content": "word " * 100} for role in ("user", "assistant") * 3]
    await client.create("s", history=history)

    await client.send("b", "Hello", session="s")

    [deferred] = await until_logged(client, "s", "reasoning_deferred")
    [scheduled] = await logged(client, "s", "branch_scheduled")
    assert (scheduled.purpose, scheduled.branch) == ("summary", deferred.branch)


async def test_tokens_are_settled_by_what_the_provider_reports(serve, client):
    def reply(request):
        return Reply((Text("ok"),), usage=Usage(int(request.messages[-1].text), 1))

    await serve(Agent("a", model=FunctionModel(reply, limits=RateLimits(tokens_per_minute=1000))))
    # Together these reserve more than the limit.
    for _ in range(8):
        assert (await outcome(client, "a", "1", session="s")).status == "succeeded"
    assert await logged(client, "s", "reasoning_deferred") == []
    await outcome(client, "a", "990")

    await in_line(client, "2")

    assert (await logged(client, "2", "reasoning_deferred"))[0].reason == "tokens_per_minute"


async def test_a_request_over_the_whole_token_limit_fails_at_once(serve, client):
    limits = RateLimits(tokens_per_minute=500)
    with MockProvider([Answer("Fits.")]) as provider:
        await serve(
            Agent("a", model=provider.model(limits=limits)),
            Agent("capped", model=provider.model(limits=limits), max_output_tokens=4000),
            Agent("claude", model=provider.model("anthropic", limits=limits), max_output_tokens=4000),
        )
        long, capped = await outcome(client, "a", "word " * 2000), await outcome(client, "capped", "Hi")
        assert (await outcome(client, "claude", "Hi")).text == "Fits."

    assert (long.failure.kind, capped.failure.kind) == ("limit", "limit")
    assert "allows 500 a minute (tokens_per_minute). Shorten the conversation" in long.failure.message
    assert "Lower `max_output_tokens`" in capped.failure.message


async def test_a_429_on_one_worker_holds_back_another_that_has_no_limits(
    serve, client, raw, namespace, monkeypatch
):
    made, real = [], accounts.Account
    monkeypatch.setattr(accounts, "Account", lambda name: made.append(real(name)) or made[-1])
    with MockProvider([HttpError(429, headers={"retry-after": "50"})]) as provider:
        await serve(Agent("first", model=provider.model()))
        await serve(Agent("a", model=provider.model()))
        await client.send("first", "Hello")
        account = f"openai:{provider.url.removeprefix('http://')}/mock"
        await until(lambda: sum(each.is_slowed for each in made) == 2)
        await serve(Agent("newcomer", model=provider.model()))

        await in_line(client, "s")
        await client.send("newcomer", "Hello", session="new")

        [deferred] = await until_logged(client, "new", "reasoning_deferred")
        assert (deferred.account, deferred.reason, deferred.ahead) == (account, "provider", 1)
        assert len(provider.requests) == 1
        for key in await raw.keys(f"{namespace}:*"):
            assert provider.key not in key


async def test_a_call_with_no_limits_asks_redis_for_no_turn(serve, client, monkeypatch):
    monkeypatch.delattr(permits, "take")
    monkeypatch.delattr(permits, "settle")
    with MockProvider(["Hi."]) as provider:
        await serve(Agent("a", model=provider.model()))
        assert (await outcome(client, "a", "Hello")).text == "Hi."


async def test_a_model_named_by_a_string_shares_the_limits_of_its_object(serve, client, monkeypatch):
    with MockProvider(["Hi."]) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        limited = OpenAIModel("mock", limits=RateLimits(requests_per_minute=1))
        await serve(Agent("a", model="openai:mock"), Agent("b", model=limited))
        await outcome(client, "b", "Hello")

        await in_line(client, "s")

        assert (await logged(client, "s", "reasoning_deferred"))[0].reason == "requests_per_minute"


async def test_one_account_cannot_have_two_sets_of_limits(serve):
    with pytest.raises(SetupError, match="'test:function' different limits"):
        await serve(Agent("a", model=Narrow()), Agent("b", model=Narrow(RateLimits(concurrent_calls=2))))


@pytest.mark.parametrize(
    "make",
    [
        lambda: RateLimits(requests_per_minute=0),
        lambda: RateLimits(tokens_per_minute=1.5),
        lambda: RateLimits(concurrent_calls=True),
        lambda: RateLimits(account="a\nb"),
        lambda: OpenAIModel("gpt-5", limits={"requests_per_minute": 5}),
    ],
)
def test_bad_limits_are_refused(make):
    with pytest.raises(SetupError, match="RateLimits"):
        make()
