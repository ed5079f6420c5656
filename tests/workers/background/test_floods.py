"""No flood in the prompts stream holds other sessions up, and a slow link costs few round trips."""

import pytest

from tests.support.models import HeldEcho, echo
from tests.support.waiting import entries, logged, until
from wakeline import Agent, Limits
from wakeline.store.sessions import forwarding, inbox
from wakeline.store.sessions.outbox import take
from wakeline.store.shared import streams
from wakeline.store.shared.streams import Header
from wakeline.workers.background import intake, overtaking
from wakeline.workers.background.waiting_entries import WaitingEntries


@pytest.fixture
def publish(raw, namespace):
    async def xadd(all_fields):
        async with raw.pipeline(transaction=False) as pipeline:
            for fields in all_fields:
                pipeline.xadd(f"{namespace}:prompts", fields)
            return await pipeline.execute()

    return xadd


@pytest.mark.parametrize(
    "flood",
    [
        {"agent": "nobody", "text": "x"},
        {"agent": "nobody{}", "text": "x"},
        {"agent": "a", "text": "hold", "session": "busy"},
        {"op": "cancel", "session": "busy"},
    ],
    ids=["unserved agent", "unserved agents", "one session", "cancels"],
)
async def test_a_prompt_overtakes_a_flood(serve, publish, raw, namespace, monkeypatch, flood):
    left, accept = [], inbox.accept

    async def noted(store, session, *rest):
        if session == "quiet":
            left.append(await raw.xlen(f"{namespace}:prompts"))
        return await accept(store, session, *rest)

    monkeypatch.setattr(inbox, "accept", noted)
    sent = [{name: value.format(number) for name, value in flood.items()} for number in range(3000)]
    await publish([*sent, {"agent": "a", "text": "hello", "session": "quiet", "reply_to": "me"}])

    await serve(Agent("a", model=HeldEcho()))

    assert (await entries(raw, f"{namespace}:results:me", 1))[0]["text"] == "hello"
    assert left[0] > 3000 - 2 * intake._PAGE


async def test_a_sessions_prompts_go_in_batches_with_their_refusals(
    serve, publish, raw, client, namespace, monkeypatch
):
    batches, batch = [], forwarding._batch
    monkeypatch.setattr(forwarding, "_batch", lambda *all: batches.append(len(all[2])) or batch(*all))
    await client.send("away", "first", session="s")
    busy = ({"on_busy": "reject"}, {}, {"bad": "field"}, {})
    await publish({"agent": "ab"[n % 2], "text": str(n), "session": "s", **busy[n % 4]} for n in range(200))

    await serve(Agent("other", model=echo()), limits=Limits(max_queued_prompts=51))

    kinds = [each["failure_kind"] for each in await entries(raw, f"{namespace}:results", 150)]
    assert kinds == ["busy", "invalid_prompt"] * 25 + ["busy", "limit", "invalid_prompt", "limit"] * 25
    assert len(batches) < 20
    assert len(await entries(raw, f"{namespace}:dead", 100)) == 100
    await serve(*(Agent(name, model=echo()) for name in ("away", "b")))
    assert [each["text"] for each in (await entries(raw, f"{namespace}:results", 200))[150:]] == [
        str(n) for n in range(1, 100, 2)
    ]


async def test_a_damaged_session_fails_alone_in_its_batch(serve, publish, raw, store, namespace):
    partition = store.keys.of("damaged").partition
    near = [name for name in map(str, range(200)) if store.keys.of(name).partition is partition][:2]
    await raw.set(store.keys.of("damaged").head, "a string")
    await publish({"agent": "a", "text": "x", "session": name} for name in (near[0], "damaged", near[1]))

    await serve(Agent("a", model=echo()))

    found = {
        each["session"]: each.get("failure_kind") for each in await entries(raw, f"{namespace}:results", 3)
    }
    assert found == {near[0]: None, "damaged": "storage", near[1]: None}


async def test_a_cancel_that_is_applied_again_spares_the_next_run(serve, client, store):
    model = HeldEcho()
    first, second = [await client.send("a", "hold", session="s") for _ in range(2)]

    for _ in range(2):
        await inbox.cancel(store, "s", "5-0")
    await serve(Agent("a", model=model))
    model.release.set()

    assert [(await each.result(30)).status for each in (first, second)] == ["cancelled", "succeeded"]
    assert len(await logged(client, "s", "run_cancelled")) == 1


async def test_repeated_cancels_store_nothing_more(client, store):
    await client.send("a", "x", session="s")
    for _ in range(50):
        await client.cancel("s")

    assert await store.link.call("XLEN", store.keys.of("s").signals) == 1


@pytest.mark.parametrize(("is_stuck", "length"), [(False, 32), (True, 1024)])
async def test_refusals_wait_for_the_outbox(serve, publish, raw, store, namespace, is_stuck, length):
    outbox = store.keys.of("s").partition.outbox
    first = {"session": "s", "to": "", "of a newer release": ""}
    await raw.xadd(outbox, first, id="1-0" if is_stuck else f"{store.clock.now_ms() + 60_000}-0")
    await publish([{"agent": "a", "session": "s"}] * 1100)
    await serve(Agent("a", model=echo()), outbox=False)

    async def is_left(count):
        return await raw.xlen(f"{namespace}:prompts") == count

    await until(lambda: is_left(1101 - length))
    assert await raw.xlen(outbox) == length
    await raw.xtrim(outbox, 0)
    await serve(Agent("a", model=echo()))
    await until(lambda: is_left(0))


async def test_the_dead_stream_is_bounded_in_bytes(store, raw, real_url):
    for number in range(700):
        await streams.post_dead(store, ("prompt", str(number), "fields", "x" * 65_000), Limits())

    assert await raw.memory_usage(store.keys.dead, samples=0) < 34 << 20
    assert (await raw.xrevrange(store.keys.dead, count=1))[0][1]["prompt"] == "699"


async def test_a_page_of_large_outcomes_is_short(serve, publish, raw, store):
    outbox = store.keys.of("s").partition
    await serve(Agent("a", model=echo()), outbox=False)
    await publish([{"agent": "a", "text": "x" * 400_000, "session": "s"}] * 10)

    async def have_ended():
        return await raw.xlen(outbox.outbox) == 10

    await until(have_ended)
    assert (await take(store, outbox, "me", 1, b"0-0")).size == 4


def test_entries_that_wait_for_their_own_sessions_hide_no_other():
    waiting, sessions = WaitingEntries(), [f"hog{number}" for number in range(1000)]
    sent = [(each, b"") for each in sessions] + [(each, b"cancel") for each in (*sessions[:100], "quiet")]
    for number, (session, op) in enumerate(sent):
        waiting.add(Header(b"1-%d" % number, 1, b"", b"a", b"", b"", b"", op), session, {b"a"})

    assert list(waiting.choose(64, [])) == [(b"1-1100", 1)]
    waiting.remove(b"1-7")
    assert list(waiting.choose(64, [])) == [(b"1-1007", 1)]


async def test_an_entry_that_was_parsed_early_and_then_overtook_is_not_forwarded_again(
    serve, publish, raw, namespace, monkeypatch
):
    in_order, overtook, early = [], [], []
    forward, accept, read_after = forwarding.forward, inbox.accept, streams.read_prompts_after

    async def noted_early(*arguments):
        early.extend(found := await read_after(*arguments))
        return found

    monkeypatch.setattr(intake, "_PAGE", 100)
    monkeypatch.setattr(overtaking, "_MAX_AT_ONCE", 1)
    monkeypatch.setattr(streams, "read_prompts_after", noted_early)
    monkeypatch.setattr(inbox, "accept", lambda *all: overtook.append(all[1]) or accept(*all))
    monkeypatch.setattr(
        forwarding, "forward", lambda *all: in_order.extend(each.session for each in all[2]) or forward(*all)
    )
    sent = [{"agent": "away", "text": "x", "session": f"s{number}"} for number in range(400)]
    # One overtakes after the first page, and the other after the second, when the third has been parsed.
    sent[250]["tenant"] = sent[260]["tenant"] = "quiet"
    ids = await publish(sent)

    await serve(Agent("a", model=echo()))

    await until(lambda: len({*in_order, *overtook}) == len(sent))
    assert ids[260] in [each.id for each in early]
    assert overtook == ["s250", "s260"]
    assert sorted(in_order + overtook) == sorted(each["session"] for each in sent)


@pytest.fixture
def replicate(real_url, raw, namespace):
    """Takes a replica's copy of the keys, and returns the function that goes back to it."""

    async def copy():
        replica = {key: await raw.dump(key) for key in await raw.keys(f"{namespace}:*")}

        async def promote():
            async with raw.pipeline() as at_once:
                at_once.delete(*await raw.keys(f"{namespace}:*"))
                for key in filter(replica.get, replica):
                    at_once.restore(key, 0, replica[key], replace=True)
                await at_once.execute()

        return promote

    return copy


async def sessions_once_forwarded(raw, namespace):
    async def is_empty():
        return not await raw.xlen(f"{namespace}:prompts")

    await until(is_empty)
    return len(await raw.keys(f"{namespace}:*:head:*"))


async def test_a_page_whose_forwarding_a_failover_undid_is_forwarded_again(
    serve, publish, raw, namespace, monkeypatch, replicate, caplog
):
    after_page, promotions = overtaking.Overtaking.after_page, []

    async def failing_over(*given, **named):
        promotions.append(await replicate())
        if len(promotions) == 3:
            await promotions[1]()
        return await after_page(*given, **named)

    monkeypatch.setattr(intake, "_PAGE", 100)
    monkeypatch.setattr(overtaking.Overtaking, "after_page", failing_over)
    await publish([{"agent": "away", "text": "x", "session": f"s{number}"} for number in range(600)])

    await serve(Agent("a", model=echo()))

    assert await sessions_once_forwarded(raw, namespace) == 600
    assert "Intake is held up: Redis has lost recent writes" in caplog.text
    assert "Traceback" not in caplog.text


async def test_an_entry_whose_overtaking_a_failover_undid_is_forwarded_in_order(
    serve, publish, raw, namespace, monkeypatch, replicate
):
    after_page, pages, overtook = overtaking.Overtaking.after_page, [], []

    async def failing_over(*given, **named):
        pages.append(None)
        if len(pages) != 2:  # The third page has been parsed by the end of the second.
            return False
        promote = await replicate()
        overtook.append(await after_page(*given, **named))
        await promote()
        return overtook[0]

    monkeypatch.setattr(intake, "_PAGE", 100)
    monkeypatch.setattr(overtaking.Overtaking, "after_page", failing_over)
    sent = [{"agent": "away", "text": "x", "session": f"s{number}"} for number in range(600)]
    sent[210]["tenant"] = "quiet"
    await publish(sent)

    await serve(Agent("a", model=echo()))

    assert await sessions_once_forwarded(raw, namespace) == 600
    assert overtook == [True]
