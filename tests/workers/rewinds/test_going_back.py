"""What a rewind and a retry do to a session, and when they are refused."""

import asyncio
from datetime import timedelta

import pytest

from tests.support.archive import archived, files_in, picture
from tests.support.models import HeldEcho, echo
from tests.support.waiting import WAIT_SECONDS, entries, logged, outcome, until, until_logged
from tests.workers.rewinds.shop import Shop, retried
from wakeline import Agent, Budget, Compaction, NotFound, Refused, SetupError, State, Transition
from wakeline.admin.verify import verify
from wakeline.client import rewinds
from wakeline.kernel.log.commands import Cancel
from wakeline.projections.requests import request_at
from wakeline.store.sessions import checkpoints, inbox
from wakeline.testing import FunctionModel, call


@pytest.fixture
async def talk(client, serve):
    """Three turns with a model that only repeats. `ends` has the seq of each outcome."""
    shop = Shop()
    shop.plan = []
    shop.worker = await serve(shop.agent())
    shop.runs = [(await outcome(client, "shop", text, session="s")).run for text in "abc"]
    shop.ends = [each.seq for each in await logged(client, "s", "run_succeeded")]
    return shop


def texts(messages):
    return "".join(each.text for each in messages)


async def test_the_conversation_goes_on_from_the_event_and_the_log_only_grows(client, talk, url, namespace):
    before = await client.events("s")
    await client.rewind("s", at=talk.ends[0])
    assert texts(await client.transcript("s")) == "aa"
    await outcome(client, "shop", "d", session="s")
    assert (texts(talk.requests[-1].messages), texts(await client.transcript("s"))) == ("aad", "aadd")
    events = await client.events("s")
    assert events[: len(before)] == before
    asked = (await logged(client, "s", "reasoning_started"))[-1]
    assert texts(request_at(events, asked.seq, talk.agent()._definition).messages) == "aad"
    assert texts(await client.transcript(await client.fork("s"))) == "aadd"
    assert (await (await client.run("s", talk.runs[2])).result()).text == "c"
    assert [each async for each in verify(url, namespace)] == []


async def test_it_needs_no_worker_and_can_go_to_the_start_or_undo_a_rewind(client, talk):
    await talk.worker.__aexit__(None, None, None)
    await client.rewind("s", at=0)
    assert await client.transcript("s") == []
    await client.rewind("s", at=talk.ends[1])
    assert texts(await client.transcript("s")) == "aabb"


async def test_an_effect_that_stands_again_is_no_record(client, serve):
    await serve(Shop().agent())
    await outcome(client, "shop", "pay", session="s")
    await retried(client)
    await client.rewind("s", at=(await logged(client, "s", "run_succeeded"))[0].seq)
    assert (await outcome(client, "shop", "pay", session="s")).text == "receipt 2"


async def test_a_rewind_to_any_event_gives_a_request_that_a_provider_accepts(client, serve):
    await serve((shop := Shop()).agent())
    shop.plan = [[call("pay", order=1), call("pay", order=2)]]
    await outcome(client, "shop", "pay", session="s")
    for at in range(len(await client.events("s")) + 1):
        await client.rewind("s", at=at)
        transcript = await client.transcript("s")
        shop.plan = ["Fine."]
        await outcome(client, "shop", "next", session="s")
        sent = [each for each in shop.requests[-1].messages if "taken back" not in each.text]
        assert sent[:-1] == transcript
        uses = [block.call for each in sent if each.role == "assistant" for block in each.blocks[1:2]]
        assert uses == [each.blocks[1].call for each in sent if each.role == "tool"]
    await logged(client, "s")


async def test_a_resume_after_a_rewind_to_a_prompt_answers_that(client, serve):
    await serve((shop := Shop()).agent())
    await outcome(client, "shop", "pay", session="s")
    await client.rewind("s", at=1)
    assert ((await (await client.resume("s")).result(WAIT_SECONDS)).text, shop.paid) == ("receipt 1", [1])
    assert shop.requests[-2].messages[-1].text == "pay"


async def test_a_retry_names_any_run_and_leaves_the_later_ones(client, talk):
    assert (await retried(client, run=talk.runs[1])).text == "b"
    assert texts(await client.transcript("s")) == "aabb"
    assert (await retried(client, run=talk.runs[2])).text == "c"
    assert texts(await client.transcript("s")) == "aabbcc"
    assert [each.retried for each in await logged(client, "s", "session_rewound")] == talk.runs[1:]


async def test_a_retry_has_the_prompts_options_but_no_key_or_deadline(client, serve, raw, namespace):
    await serve(Agent("echo", model=echo()))
    options = {"context": {"user": 7}, "tenant": "t", "priority": 2, "budget": Budget(total_tokens=9000)}
    first = await outcome(client, "echo", "hi", session="s", key="k", deadline=3600, **options)
    run = await client.retry("s", reply_to="crm")
    assert [each["run"] for each in await entries(raw, f"{namespace}:results:crm", 1)] == [run.id]
    prompt, started = (await logged(client, "s", "user_message", "run_started"))[2:]
    assert (prompt.context, prompt.key, started.deadline) == ({"user": 7}, None, None)
    assert (started.tenant, started.priority, started.plan.budget) == ("t", 2, options["budget"])
    assert (await client.send("echo", "hi", session="s", key="k", **options)).id == first.run


async def test_a_retry_keeps_the_prompts_that_joined_the_run(client, serve):
    run = await client.send("echo", "hold on", session="s")
    joined = await client.send("echo", "and this", session="s", on_busy="steer")
    await serve(Agent("echo", model=echo()))
    await run.result(WAIT_SECONDS)
    assert (await retried(client, run=joined)).text == "hold on\n\nand this"


async def test_the_agent_and_its_state_are_as_they_were(client, serve):
    clerk = Agent("clerk", model=echo())
    states = [State("open", transitions=[Transition("shut", guard=lambda ctx: ctx.context.get("late"))])]
    states.append(State("shut", instructions="Shut."))

    def reply(request):
        return call("transfer_to_clerk") if request.instructions else "Open."

    await serve(Agent("desk", model=FunctionModel(reply), states=states, handoffs=[clerk]), clerk)
    await outcome(client, "desk", "a", session="s")
    await outcome(client, "desk", "b", session="s", context={"late": True})
    assert await logged(client, "s", "handed_off")
    await client.rewind("s", at=1)
    assert (await (await client.resume("s")).result(WAIT_SECONDS)).text == "Open."


async def test_a_rewind_to_before_a_summary_brings_the_messages_back(client, serve, store):
    requests = []

    def reply(request):
        requests.append(request)
        return "Short."

    compaction = Compaction(at_tokens=300, keep_tokens=20, model=FunctionModel(lambda _: "In brief."))
    await serve(Agent("a", model=FunctionModel(reply), compaction=compaction))
    for number in range(8):
        await outcome(client, "a", f"{number} " + "word " * 50, session="s")
    assert "In brief." in texts(requests[-1].messages)
    await until(lambda: checkpoints.latest(store, store.keys.of("s")))
    await retried(client, run=(await logged(client, "s", "run_started"))[1].run)
    assert requests[-1].messages == requests[1].messages


async def test_a_rewind_stores_no_message_again(client, serve):
    await serve(Agent("a", model=FunctionModel(lambda _: "Yes.")))
    for _ in range(5):
        await outcome(client, "a", "long " * 1000, session="s")
    await retried(client)
    assert (await logged(client, "s", "session_rewound"))[0].messages == (("history", 0, 8),)


async def test_an_archived_session_is_retried_with_its_large_result(client, serve, store, folder_url):
    shots = []

    def shoot():
        shots.append(picture())
        return shots[0]

    shop = Shop()
    shop.plan = [call("shoot"), "Done."]
    await serve(shop.agent(tools=[shoot]), archive=folder_url)
    await outcome(client, "shop", "go", session="s")
    await archived(store, "s")
    assert (await retried(client)).text == "Done."
    assert shop.requests[-1].messages[-1].blocks[0].content == tuple(shots)
    assert len(files_in(folder_url)) == 1
    assert len(repr(await store.link.call("XRANGE", store.keys.of("s").log, "-", "+"))) < 20_000
    await client.rewind("s", at=0)
    await archived(store, "s")


async def test_a_session_with_an_open_or_queued_run_is_refused(client, serve):
    await serve(Agent("echo", model=(model := HeldEcho())))
    await client.send("echo", "hold", session="open")
    await model.reached.wait()
    await client.send("nobody", "hi", session="queued")
    for session in ("open", "queued"):
        for attempt in (client.retry(session), client.rewind(session, at=0)):
            with pytest.raises(Refused, match="open or queued run") as refusal:
                await attempt
            assert refusal.value.kind == "busy"


async def test_a_delayed_prompt_stays(client, talk):
    later = await client.send("shop", "later", session="s", at=timedelta(hours=1))
    await retried(client)
    assert [each.run for each in await client.delayed("s")] == [later.id]


async def test_of_retries_at_the_same_moment_each_is_stored_whole_or_not_at_all(client, serve):
    await serve((shop := Shop()).agent())
    await outcome(client, "shop", "pay", session="s")
    tries = await asyncio.gather(*(client.retry("s") for _ in range(6)), return_exceptions=True)
    runs = [each for each in tries if not isinstance(each, Refused)]
    assert {(await each.result(WAIT_SECONDS)).text for each in runs} == {"receipt 1"}
    assert (len(await logged(client, "s", "session_rewound")), shop.paid) == (len(runs), [1])


@pytest.mark.parametrize("is_retry", [True, False])
async def test_a_script_that_is_sent_again_stores_nothing_more(client, talk, monkeypatch, is_retry):
    link, real = (await client._store()).link, (await client._store()).link.run

    async def twice(*arguments, **options):
        await real(*arguments, **options)
        return await real(*arguments, **options)

    monkeypatch.setattr(link, "run", twice)
    await (retried(client) if is_retry else client.rewind("s", at=0))
    assert len(await logged(client, "s", "session_rewound", "run_started")) == 4 + is_retry


async def test_a_signal_that_no_worker_has_read_holds_it_up(client, talk, monkeypatch):
    await talk.worker.__aexit__(None, None, None)
    await client.signal("s", "news")
    monkeypatch.setattr(rewinds, "_SETTLE_SECONDS", 0)
    with pytest.raises(Refused, match="Check that a worker runs"):
        await client.retry("s")


async def test_bad_input_is_named_and_stores_nothing(client, talk, monkeypatch):
    await client.create("empty")
    await client.create("supplied", history=[{"role": "user", "content": "hi"}])
    before = await client.events("s")
    for attempt, kind, words in [
        (client.rewind("s", at=-1), SetupError, "`at` is -1"),
        (client.rewind("s", at="3"), SetupError, "`at` is '3'"),
        (client.rewind("s", at=999), NotFound, "has no event 999"),
        (client.rewind("nowhere", at=1), NotFound, "no session"),
        (client.retry("s", "run_0"), NotFound, "has no run 'run_0'"),
        (client.retry("s", 7), Refused, "`run`"),
        (client.retry("empty"), Refused, "Send a prompt"),
        (client.retry("supplied"), Refused, "name the agent"),
    ]:
        with pytest.raises(kind, match=words):
            await attempt
    monkeypatch.setattr(rewinds, "_MAX_REWIND_BYTES", 10)
    with pytest.raises(Refused, match="Go back less far"):
        await client.retry("s")
    assert await client.events("s") == before


async def test_a_run_that_a_backup_cut_short_is_not_retried(client, serve, store):
    await serve(Agent("echo", model=(model := HeldEcho())))
    run = await client.send("echo", "hold", session="s")
    await model.reached.wait()
    await inbox.signal(store, "s", Cancel(run.id, "restored"))
    await until_logged(client, "s", "run_cancelled")
    with pytest.raises(Refused, match="restored from a backup"):
        await client.retry("s")
