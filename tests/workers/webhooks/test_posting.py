import asyncio
import logging

import pytest
from aiohttp import web

from tests.support.receiver import SECRET, Receiver
from tests.support.waiting import metric, outcome, until
from tests.workers.webhooks.helpers import ECHO, add_result, posts, stream, until_settled
from wakeline import Limits, Webhook, Worker
from wakeline.admin import dead_entries
from wakeline.client.connection import Connection
from wakeline.store.shared import results
from wakeline.workers.background import webhook_request, webhooks


async def test_a_result_is_posted_signed_with_the_streams_fields(serve, store, receiver, publish, hurry):
    hurry(poll=60)  # Only the arrival itself can wake the webhook.
    worker = await serve(ECHO, webhooks=[receiver.webhook()])
    await until(lambda: [posts(worker, each) for each in ("delivered", "failed", "dead")] == [0, 0, 0])
    prompt = await publish('blåbær "☃"\n', key="k1")
    [post] = await receiver.until_got(1)
    [entry] = await stream(store, store.keys.results("crm"))
    assert post.body | {"id": entry["id"]} == entry
    assert (post.body["prompt"], post.body["text"]) == (prompt, 'blåbær "☃"\n')
    assert post.headers["content-type"] == "application/json" and "." not in post.id
    await until_settled(store)
    await until(lambda: posts(worker, "delivered") == 1)


async def test_workers_share_the_results_that_were_there_before_them(serve, store, receiver):
    for number in range(150):
        await add_result(store, number)
    await asyncio.gather(*(serve(ECHO, webhooks=[receiver.webhook()]) for _ in range(2)))
    await receiver.until_got(150)
    await until_settled(store)
    assert len(receiver.posts) == len({post.id for post in receiver.posts}) == 150


async def test_the_id_follows_from_the_result(serve, store, receiver):
    waiting = {"run": "r", "status": "waiting"}
    for number, fields in [
        (1, {"run": "r", "text": "same"}),
        (1, {"run": "r", "text": "same"}),
        (2, {"run": "r", "session": "s1", "text": "another prompt of the run"}),
        (1, {**waiting, "calls": '[{"call":"a"}]'}),
        (1, {**waiting, "calls": '[{"call":"b"}]'}),
    ]:
        await add_result(store, number, **fields)
    await serve(ECHO, webhooks=[receiver.webhook()])
    got = await receiver.until_got(5)
    assert len({post.id for post in got}) == 4
    assert len({post.id for post in got if post.body["text"] == "same"}) == 1


async def test_only_2xx_ends_the_attempts_and_no_redirect_is_followed(serve, store, receiver, hurry):
    moved = [web.Response(status=307, headers={"location": to}) for to in ("/other", "http://[")]
    answers = iter([500, 404, *moved, 200])
    receiver.answer = lambda *_: next(answers)
    await add_result(store, 1)
    worker = await serve(ECHO, webhooks=[receiver.webhook()])
    await until(lambda: posts(worker, "delivered"))
    assert [(post.id, post.target) for post in receiver.posts] == [(receiver.posts[0].id, "/hook")] * 5
    assert posts(worker, "failed") == 4
    await until_settled(store)


def test_waits_double_from_seconds_to_an_hour_with_jitter():
    first = {webhooks.wait_seconds(1, 0) for _ in range(20)}
    assert len(first) > 1 and all(3 <= each <= 4 for each in first)
    assert 6 <= webhooks.wait_seconds(2, 0) <= 8
    assert 2700 <= webhooks.wait_seconds(100_000, 0) <= 3600
    assert webhooks.wait_seconds(1, 86_400) == 3600


async def test_retry_after_puts_off_one_entry_and_no_other(serve, store, receiver, hurry):
    hurry(longest_wait=3600)
    busy = web.Response(status=429, headers={"retry-after": "600"})
    receiver.answer = lambda body, _: busy if body["session"] == "s1" else 204
    entry = await add_result(store, 1)
    worker = await serve(ECHO, webhooks=[receiver.webhook()])
    await until(lambda: posts(worker, "failed"))
    await add_result(store, 2)
    await until(lambda: posts(worker, "delivered"))
    due = b"%b{%b}:webhook-due" % (store.keys.prefix, store.keys.results("crm"))
    assert 500_000 < float(await store.link.call("ZSCORE", due, entry)) - store.clock.now_ms() <= 601_000
    await until(lambda: metric(worker, "webhook_oldest_age_seconds", webhook="crm"))


async def test_an_endless_answer_is_not_read(serve, store, receiver):
    async def endless(_, request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"x" * 1000)
        await receiver.released.wait()
        return response

    receiver.answer = endless
    await add_result(store, 1)
    worker = await serve(ECHO, webhooks=[receiver.webhook()])
    await until(lambda: posts(worker, "delivered"))
    assert posts(worker, "failed") == 0


async def test_a_hanging_receiver_holds_up_nothing_and_gets_few_posts(serve, client, store, receiver, hurry):
    receiver.answer = receiver.hang
    for number in range(50):
        await add_result(store, number)
    async with Receiver() as other:
        await serve(ECHO, webhooks=[receiver.webhook(), other.webhook("other")])
        await receiver.until_got(32)
        assert (await outcome(client, "echo", "hi")).text == "hi"
        await add_result(store, 1, "other")
        await other.until_got(1)
    assert len(receiver.posts) == 32
    receiver.released.set()
    await receiver.until_got(50)


async def test_retries_leave_room_for_new_results(serve, store, receiver, hurry):
    def fail_and_then_hang(body, _):
        is_first = sum(post.body == body for post in receiver.posts) == 1
        return 204 if body["text"] else 500 if is_first else receiver.hang()

    receiver.answer = fail_and_then_hang
    for number in range(40):
        await add_result(store, number)
    worker = await serve(ECHO, webhooks=[receiver.webhook()])
    await receiver.until_got(40 + 16)
    await add_result(store, 99, text="new")
    await until(lambda: posts(worker, "delivered"))
    assert len(receiver.posts) == 40 + 16 + 1


async def test_a_slot_rests_after_a_failure(serve, client, store, receiver, hurry):
    hurry(rest=60)
    receiver.answer = 500
    for number in range(100):
        await add_result(store, number)
    worker = await serve(ECHO, webhooks=[receiver.webhook()])
    await until(lambda: posts(worker, "failed") == 32)
    await outcome(client, "echo", "hi")
    assert len(receiver.posts) == 32


async def test_an_attempt_times_out(serve, store, receiver, hurry, monkeypatch, caplog):
    monkeypatch.setattr(webhook_request, "TIMEOUT_SECONDS", 0.1)
    receiver.answer = receiver.hang
    await add_result(store, 1)
    await serve(ECHO, webhooks=[receiver.webhook()])
    await receiver.until_got(2)
    assert "no answer within 0.1 s" in caplog.text


async def test_a_stopping_worker_hands_its_posts_over(serve, url, namespace, store, receiver, hurry):
    receiver.answer = receiver.hang
    await add_result(store, 1)
    async with Worker([ECHO], url, namespace=namespace, lease=300, webhooks=[receiver.webhook()]):
        await receiver.until_got(1)
    receiver.answer = 204
    await serve(ECHO, webhooks=[receiver.webhook()])
    first, second = await receiver.until_got(2)
    assert first.id == second.id


async def test_trimming_spares_what_is_undelivered_until_the_group_goes(
    url, namespace, store, receiver, hurry
):
    receiver.answer, key = 500, store.keys.results("crm")
    await results.post(store, "crm", {"prompt": "1-0"}, Limits())
    async with Worker([ECHO], url, namespace=namespace, webhooks=[receiver.webhook()]):
        await receiver.until_got(1)
    await results.trim_longest(store, Limits(results_seconds=0.001))
    assert len(await stream(store, key)) == 1
    await store.link.call("XGROUP", "DESTROY", key, "wakeline-webhook")
    await results.trim_longest(store, Limits(results_seconds=0.001))
    assert await stream(store, key) == []


async def test_an_entry_that_was_trimmed_meanwhile_is_dropped(serve, store, receiver, hurry):
    receiver.answer = 500
    await add_result(store, 1)
    await serve(ECHO, webhooks=[receiver.webhook()])
    await receiver.until_got(1)
    await store.link.call("XTRIM", store.keys.results("crm"), "MAXLEN", 0)
    await until_settled(store)
    assert await stream(store, store.keys.dead) == []


@pytest.mark.parametrize("fault", ["echo", "garbage"])
async def test_secrets_reach_neither_redis_nor_a_log(serve, store, raw, receiver, hurry, caplog, fault):
    def answer(_, request):
        if fault == "garbage":
            request.transport.write(request.path_qs.encode() + b"\r\n\r\n")
        return web.Response(status=500, reason=request.path_qs, text=request.path_qs)

    caplog.set_level(logging.DEBUG)
    hurry(give_up=0.01)
    receiver.answer = answer
    hook = Webhook("crm", url=f"http://u-hush:p-hush@{receiver.host}/hush?q=hush", secret=SECRET)
    await add_result(store, 1)
    worker = await serve(ECHO, webhooks=[hook])
    await until(lambda: posts(worker, "dead"))
    assert receiver.posts[0].target == "/hush?q=hush"
    assert receiver.posts[0].headers["authorization"] == "Basic dS1odXNoOnAtaHVzaA=="
    keys = await raw.keys(f"{store.keys.namespace}:*")
    streams = [await raw.xrange(key) for key in keys if await raw.type(key) == "stream"]
    seen = f"{caplog.text} {hook!r} {keys} {streams}"
    assert "gave up" in seen and "hush" not in seen and SECRET[6:20] not in seen


async def test_it_works_in_memory(serve, namespace, receiver, hurry):
    hurry(give_up=0.03)
    receiver.answer = 503
    async with Connection("memory://", namespace) as connection:
        store = await connection.store()
        worker = await serve(ECHO, url="memory://", webhooks=[receiver.webhook()])
        await store.link.call(
            "XADD", store.keys.prompts, "*", "agent", "echo", "text", "hi", "reply_to", "crm"
        )
        await until(lambda: posts(worker, "dead"))
        await store.link.call("XDEL", store.keys.results("crm"), await add_result(store, 2))
        await until_settled(store)
        receiver.answer = 204
        assert (await dead_entries.resend_all(connection, "crm")).resent == 1
        await until(lambda: posts(worker, "delivered"))
        assert receiver.posts[-1].body["text"] == "hi" and await stream(store, store.keys.dead) == []
        await until_settled(store)
