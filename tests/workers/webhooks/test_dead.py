# ruff: noqa: F811
import json

import pytest

from tests.support.waiting import outcome, until
from tests.wakeline.cli.running import cli  # noqa: F401
from tests.wakeline.gateway.conftest import gateway, http  # noqa: F401
from tests.wakeline.gateway.http_helpers import limited
from tests.workers.webhooks.helpers import ECHO, add_result, posts, stream, until_settled
from wakeline import Limits
from wakeline.store.shared import streams


@pytest.fixture
async def failing(serve, receiver, hurry):
    """A worker whose webhooks give an entry up at its second failure."""
    hurry(give_up=0.001)
    receiver.answer = 500
    return await serve(ECHO, webhooks=[receiver.webhook(), receiver.webhook("other")])


async def test_a_dead_entry_is_resent_whole_and_to_the_webhook_alone(failing, store, receiver, publish, cli):
    await publish("x" * 200_000)
    await until(lambda: posts(failing, "dead"))
    await until_settled(store)
    await store.link.call("XTRIM", store.keys.results("crm"), "MAXLEN", 0)
    [dead] = (await cli("dead", "--json")).rows
    reason = f"Webhook `crm` gave up after {len(receiver.posts)} attempts: HTTP 500."
    assert (dead["kind"], dead["reason"]) == ("webhook", reason)
    assert "wakeline resend" in (await cli("dead")).err

    receiver.answer = 204
    assert "Queued 1 entry" in (await cli("resend", dead["id"])).out
    await until(lambda: posts(failing, "delivered"))
    first, *_, last = receiver.posts
    assert (last.id, last.body) == (first.id, first.body) and len(last.body["text"]) == 200_000
    assert await stream(store, store.keys.dead) == await stream(store, store.keys.results("crm")) == []
    await until_settled(store)


async def test_a_resend_that_fails_again_leaves_one_dead_entry(failing, store, cli):
    await add_result(store, 1)
    await add_result(store, 2, "other")
    await until(lambda: posts(failing, "dead") and posts(failing, "dead", "other"))
    before = await stream(store, store.keys.dead)
    assert (await cli("resend", "--webhook", "crm", "--json")).rows == [{"resent": 1}]
    await until(lambda: posts(failing, "dead") == 2)
    assert posts(failing, "failed") >= 2 and posts(failing, "dead", "other") == 1
    assert await stream(store, store.keys.dead) == before


async def test_an_old_entry_gets_its_whole_day(serve, store, receiver, hurry):
    receiver.answer = 500
    await store.link.call("XADD", store.keys.results("crm"), "1-0", "prompt", "1-0")
    worker = await serve(ECHO, webhooks=[receiver.webhook()])
    await until(lambda: (posts(worker, "failed") or 0) >= 3)
    assert posts(worker, "dead") == 0


async def test_a_broken_dead_stream_loses_no_result(failing, store, receiver, caplog):
    await store.link.call("SET", store.keys.dead, "not a stream")
    await add_result(store, 1)
    await until(lambda: "has no room" in caplog.text)
    receiver.answer = 204
    await until(lambda: posts(failing, "delivered"))
    assert posts(failing, "dead") == 0


async def test_a_full_dead_stream_loses_no_result(serve, store, receiver, hurry, caplog):
    hurry(give_up=0)
    receiver.answer = 500
    for number in range(3):
        await add_result(store, number)
    worker = await serve(ECHO, webhooks=[receiver.webhook()], limits=Limits(max_dead_entries=2))
    await until(lambda: "has no room" in caplog.text and posts(worker, "dead") == 2)
    receiver.answer = 204
    await until(lambda: posts(worker, "delivered"))
    assert len(await stream(store, store.keys.dead)) == 2


async def test_resend_says_what_is_wrong(store, cli):
    refused = (await store.link.call("XADD", store.keys.dead, "*", "kind", "invalid_prompt")).decode()
    for arguments, words in [
        ((), "Give either"),
        (("1-0", "--webhook", "crm"), "Give either"),
        (("crm",), "not a dead entry's id"),
        (("1-0",), "no dead entry 1-0"),
        ((refused,), "not a webhook's"),
    ]:
        ran = await cli("resend", *arguments)
        assert ran.code and words in " ".join(ran.err.split())
    assert "No dead entry" in (await cli("resend", "--webhook", "")).err


async def test_the_gateway_resends_for_the_full_token(failing, store, receiver, http):
    for number in range(3):
        await add_result(store, number)
    await until(lambda: posts(failing, "dead") == 3)
    receiver.answer = 204
    entry = (await http.get("/v1/dead")).json()[0]["id"]
    headers = await limited(http, "read", "decide", "delete")
    for path in (f"/v1/dead/{entry}/resend", "/v1/webhooks/crm/resend"):
        assert (await http.post(path, headers=headers)).status_code == 403
    assert (await http.post("/v1/dead/1-0/resend")).status_code == 404
    assert (await http.post("/v1/dead/nonsense/resend")).status_code == 400
    assert (await http.post(f"/v1/dead/{entry}/resend")).json() == {"resent": 1}
    await until(lambda: posts(failing, "delivered") == 1)
    assert (await http.post("/v1/webhooks/crm/resend")).json() == {"resent": 2}
    await until(lambda: posts(failing, "delivered") == 3)


async def test_a_delete_blanks_a_result_that_is_being_retried(serve, client, store, receiver, publish, hurry):
    receiver.answer = lambda body, _: 204 if "deleted" in body else 500
    worker = await serve(ECHO, webhooks=[receiver.webhook()])
    await publish("private", session="s1")
    [first, *_] = await receiver.until_got(1)
    await client.delete("s1")
    await until(lambda: posts(worker, "delivered"))
    await until_settled(store)
    assert {(post.id, post.body["text"]) for post in receiver.posts if "deleted" in post.body} == {
        (first.id, "")
    }


async def test_a_delete_removes_dead_entries_of_any_sender(failing, client, store, publish):
    await publish("private", session="s1")
    run = (await outcome(client, "echo", "private", session="s1")).run
    await add_result(store, 1, prompt=run, run=run, text="private")
    await add_result(store, 2, text="kept")
    await until(lambda: posts(failing, "dead") == 3)
    await client.delete("s1")
    assert [json.loads(each["fields"])["text"] for each in await stream(store, store.keys.dead)] == ["kept"]


async def test_a_delete_just_before_an_entry_dies_leaves_no_text(
    failing, client, store, publish, monkeypatch
):
    async def delete_first(*arguments, post_dead=streams.post_dead, **options):
        monkeypatch.setattr(streams, "post_dead", post_dead)
        await client.delete("s1")
        return await post_dead(*arguments, **options)

    monkeypatch.setattr(streams, "post_dead", delete_first)
    await publish("private", session="s1")
    await until(lambda: posts(failing, "dead") == 2)  # The second is the blank copy.
    assert "private" not in str(await stream(store, store.keys.dead))
