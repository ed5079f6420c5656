"""What a sender can count on: order, keys, busy sessions, cancel, resume, limits."""

import asyncio
from datetime import datetime, timedelta

import pytest

from tests.support.models import HeldEcho, calling, echo
from tests.support.proxy import Proxy
from tests.support.waiting import logged, outcome, until
from wakeline import Agent, Client, Image, Limits, NotFound, Refused, ResultTimeout, Unavailable, tool
from wakeline.testing import FunctionModel, call


@pytest.fixture
async def held(serve, client):
    """The model, and a run that it holds in session `s`."""
    model = HeldEcho()
    await serve(Agent("a", model=model))
    run = await client.send("a", "hold", session="s")
    await model.reached.wait()
    return model, run


async def refusal(sending):
    with pytest.raises(Refused) as raised:
        await sending
    return raised.value


async def test_queued_prompts_run_in_order(held, client):
    model, _ = held
    runs = [await client.send("a", str(number), session="s") for number in range(40)]
    model.release.set()

    assert [(await run.result(30)).text for run in runs] == [str(number) for number in range(40)]
    assert [event.run for event in await logged(client, "s", "run_started")][1:] == [run.id for run in runs]


async def test_a_steering_prompt_shares_the_runs_outcome(serve, client):
    reached, release = asyncio.Event(), asyncio.Event()

    async def reply(request):
        if len(request.messages) > 1:
            return request.messages[-1].text
        reached.set()
        await release.wait()
        # The commit of this reply tells the worker of the prompt, however late the notice comes.
        return call("look")

    await serve(Agent("a", model=FunctionModel(reply), tools=[tool(name="look")(lambda: "seen")]))
    first = await client.send("a", "go", session="s")
    await reached.wait()
    second = await client.send("a", "also this", session="s", on_busy="steer")
    release.set()

    assert await first.result(30) == await second.result(30)
    assert (await first.result()).text == "also this"
    assert len(await logged(client, "s", "run_started")) == 1


async def test_an_interrupting_prompt_cancels_the_run_and_starts(held, client):
    result = await outcome(client, "a", "no, this", session="s", on_busy="interrupt")

    assert (result.text, (await held[1].result(30)).status) == ("no, this", "cancelled")


async def test_a_rejecting_prompt_is_refused_only_while_the_session_is_busy(held, client):
    model, run = held
    assert (await refusal(client.send("a", "x", session="s", on_busy="reject"))).kind == "busy"
    model.release.set()
    await run.result(30)

    assert (await outcome(client, "a", "x", session="s", on_busy="reject")).text == "x"


async def test_cancel_ends_one_run_and_the_queue_goes_on(held, client):
    queued = await client.send("a", "next", session="s")

    assert (await client.cancel("s")).id == held[1].id
    assert (await held[1].result(30)).status == "cancelled"
    assert (await queued.result(30)).text == "next"
    assert await client.cancel("s") is None


async def test_a_deadline_ends_a_run_in_flight(serve, client):
    await serve(Agent("a", model=HeldEcho()))

    assert (await outcome(client, "a", "hold", deadline=0.05)).failure.kind == "deadline"


async def test_a_wait_that_times_out_leaves_the_run_going(held, client):
    model, run = held
    with pytest.raises(ResultTimeout):
        await run.result(0)
    model.release.set()

    assert (await (await client.run("s", run.id)).result(30)).status == "succeeded"


@pytest.mark.parametrize("session", ["s", None])
async def test_a_key_makes_a_resend_harmless(serve, client, session):
    await serve(Agent("a", model=echo()))
    runs = await asyncio.gather(*(client.send("a", "x", session=session, key="k") for _ in range(5)))
    await runs[0].result(30)
    runs.append(await client.send("a", "x", session=session, key="k"))

    assert len({(run.session, run.id) for run in runs}) == 1
    assert len(await logged(client, runs[0].session, "run_started")) == 1
    assert (await refusal(client.send("a", "other", session=session, key="k"))).kind == "key_conflict"


async def test_a_key_belongs_to_its_session_and_is_forgotten_in_time(url, namespace, client):
    one, two = [await client.send("a", "x", session=session, key="k") for session in "12"]
    assert one.id != two.id

    async with Client(url, namespace=namespace, limits=Limits(key_seconds=0.001)) as forgetful:

        async def is_new():
            return (await forgetful.send("a", "x", session="1", key="k")).id != one.id

        assert await until(is_new)


@pytest.mark.parametrize("key", [None, "k"])
async def test_a_send_whose_reply_is_lost_makes_one_run(serve, client, real_url, namespace, key):
    await serve(Agent("a", model=echo()))
    await outcome(client, "a", "This loads the scripts.")
    async with Proxy(real_url) as proxy, Client(proxy.url, namespace=namespace) as sender:
        proxy.lose_reply_to(b"pay the bill")
        await outcome(sender, "a", "pay the bill", session="s", key=key)
        await outcome(sender, "a", "after", session="s")

    assert proxy.lost_replies == 1
    assert [event.text for event in await logged(client, "s", "run_succeeded")] == ["pay the bill", "after"]


@pytest.mark.parametrize("history", [[], [{"role": "user", "content": "x"}]])
async def test_a_create_whose_reply_is_lost_succeeds(client, real_url, namespace, history):
    await client.create("this loads the script")
    async with Proxy(real_url) as proxy, Client(proxy.url, namespace=namespace) as sender:
        proxy.lose_reply_to(b"head:fresh")
        await sender.create("fresh", history=history)

    assert proxy.lost_replies == 1
    assert len(await client.transcript("fresh")) == len(history)
    assert (await refusal(client.create("fresh", history=history))).kind == "key_conflict"


async def test_a_client_says_when_redis_is_away_and_works_again_after(real_url, namespace):
    async with Proxy(real_url) as proxy, Client(proxy.url, namespace=namespace, patience=0.05) as client:
        proxy.go_down()
        with pytest.raises(Unavailable, match="not available"):
            await client.send("a", "x", session="lost")
        proxy.is_down = False
        await client.send("a", "x", session="s")

        assert [each.session for each in await client.sessions()] == ["s"]


@pytest.mark.parametrize("session", ["日本語 🙂", "a:b{c}*", "-n", "line\nbreak", "\0", "é" * 128])
async def test_session_ids_and_text_may_be_any_unicode(serve, client, session):
    await serve(Agent("a", model=echo()))

    assert (await outcome(client, "a", f"<{session}>", session=session, key=session)).text == f"<{session}>"
    assert [each.session for each in await client.sessions(prefix=session[0])] == [session]


def nested(depth):
    return {"in": nested(depth - 1)} if depth > 1 else {}


@pytest.mark.parametrize(
    ("arguments", "kind", "said"),
    [
        ({"text": " "}, "invalid_prompt", "empty"),
        ({"text": 7}, "invalid_prompt", "a string, or a list"),
        ({"text": "x" * (8 << 20) + "x"}, "limit", "max_prompt_bytes"),
        ({"text": ["x", Image(bytes(8 << 20), "image/png")]}, "limit", "max_prompt_bytes"),
        ({"session": ""}, "invalid_prompt", "`session`"),
        ({"session": "é" * 129}, "limit", "max_session_id_bytes"),
        ({"session": "\ud800"}, "invalid_prompt", "surrogate"),
        ({"context": [1]}, "invalid_prompt", "JSON object"),
        ({"context": {"x": object()}}, "invalid_prompt", "JSON values"),
        ({"context": nested(101)}, "limit", "max_json_depth"),
        ({"on_busy": "wait"}, "invalid_prompt", "queue, steer, interrupt, reject"),
        ({"deadline": datetime(2030, 1, 1)}, "invalid_prompt", "zone"),
        ({"deadline": timedelta(days=10_000)}, "invalid_prompt", "seconds from now"),
        ({"deadline": float("nan")}, "invalid_prompt", "seconds from now"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_prompt_is_refused_and_stores_nothing(client, arguments, kind, said):
    refused = await refusal(client.send("a", **{"text": "x", **arguments}))

    assert refused.kind == kind
    assert said in str(refused)
    assert await client.sessions() == []


async def test_a_full_queue_refuses_prompts_but_not_a_cancel(url, namespace):
    async with Client(url, namespace=namespace, limits=Limits(max_queued_prompts=2)) as client:
        first, _ = [await client.send("a", "x", session="s") for _ in range(2)]

        assert "max_queued_prompts" in str(await refusal(client.send("a", "x", session="s")))
        assert (await client.cancel("s")).id == first.id


async def test_a_session_can_change_agents_and_pools(serve, client):
    await serve(Agent("a", model=FunctionModel(lambda request: "from a")))
    await serve(Agent("b", model=FunctionModel(lambda request: f"b saw {len(request.messages)}")))
    runs = [await client.send(agent, "x", session="s") for agent in "abab"]

    assert [(await run.result(30)).text for run in runs] == ["from a", "b saw 3", "from a", "b saw 7"]


async def test_resume_after_max_steps_has_a_fresh_count(serve, client):
    @tool(effect="read")
    def look():
        return "seen"

    await serve(Agent("a", model=calling(call("look")), tools=[look], max_steps=1))
    assert (await outcome(client, "a", "x", session="s")).failure.kind == "max_steps"

    for _ in range(2):
        assert (await (await client.resume("s")).result(30)).text == "seen"
    assert len(await logged(client, "s", "assistant_message")) == 2


async def test_resume_needs_a_message_and_an_agent(client):
    await client.create("empty")
    await client.create("supplied", history=[{"role": "user", "content": "x"}])

    with pytest.raises(NotFound, match="no session 'nothing'"):
        await client.resume("nothing")
    assert "no message" in str(await refusal(client.resume("empty", agent="a")))
    assert "which agent" in str(await refusal(client.resume("supplied")))


@pytest.mark.parametrize(
    ("history", "said"),
    [("text", "list of messages"), ([{"content": "x"}], "lacks the field 'role'"), ([7], "Message 1")],
)
async def test_a_bad_history_is_refused(client, history, said):
    assert said in str(await refusal(client.create("s", history=history)))
    assert await client.sessions() == []
