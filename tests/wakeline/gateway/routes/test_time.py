"""Delayed prompts, signals, `reply_to` and progress over HTTP."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from httpx_sse import aconnect_sse

from tests.support.models import echo
from tests.support.waiting import logged, until
from tests.wakeline.gateway.http_helpers import ask, body_of, error_of, frames, limited, result_of, up_to
from tests.wakeline.gateway.timed_agents import charge, reporter, using
from wakeline import Agent, ToolContext, tool
from wakeline.gateway.memory import MemoryPool
from wakeline.store.sessions.paging import reserve_memory

S = "/v1/sessions/s"
PROMPT = {"agent": "a", "text": "later"}


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


async def delay(http, at, path=S, **fields):
    return body_of(await http.post(f"{path}/prompts", json=PROMPT | {"at": at} | fields), 202)["run"]


def signal(http, headers=None, **fields):
    return http.post(f"{S}/signals", json={"name": "paid"} | fields, headers=headers)


async def test_a_delayed_prompt_is_accepted_at_once_and_streams_when_its_time_comes(serve, http):
    await serve(Agent("a", model=echo()))
    far, near = await delay(http, in_seconds(3600)), await delay(http, 0.3)

    async with frames(http, f"{S}/runs/{near}/stream") as found:
        assert (await up_to(found, "run_succeeded"))[-1][1]["text"] == "later"

    assert body_of(await http.get(f"{S}/runs/{far}"))["status"] == "queued"
    resumed = body_of(await http.post(f"{S}/resume", json={"at": 7200}), 202)["run"]
    listed = body_of(await http.get(f"{S}/delayed"))
    assert [(each["run"], each["text"]) for each in listed] == [(far, "later"), (resumed, "")]


@pytest.mark.parametrize("at", ["tomorrow", "2030-01-01T09:00:00", 1e300, True])
async def test_a_wrong_time_is_named(http, at):
    for headers in ({}, await limited(http, "send", agent="a")):
        answer = await http.post(f"{S}/prompts", json=PROMPT | {"at": at}, headers=headers)
        status, _, message = error_of(answer)
        assert status in (400, 403) and "`at`" in message


async def test_a_cancelled_delayed_prompt_reads_and_streams_as_cancelled_once(http, client):
    kept, run = await delay(http, 3600), await delay(http, 3600)

    async with frames(http, f"{S}/runs/{run}/stream") as early:
        for _ in range(2):
            assert body_of(await http.post(f"{S}/runs/{run}/cancel"))["run"] == run
        seen = [each async for each in early]
    async with frames(http, f"{S}/runs/{run}/stream") as late:
        seen += [each async for each in late]

    assert [(id, data["type"]) for id, data in seen] == [("end", "run_cancelled")] * 2
    assert (await http.get(f"{S}/runs/{run}/stream", headers={"Last-Event-ID": "end"})).status_code == 204
    assert body_of(await http.get(f"{S}/runs/{run}"))["status"] == "cancelled"
    assert [each["run"] for each in body_of(await http.get("/v1/delayed"))] == [kept]
    assert await (await client._connection.session("s")).variants(run) == []
    assert error_of(await http.post(f"{S}/runs/unknown/cancel"))[0] == 404


async def test_a_cancel_by_id_takes_only_that_run_and_a_prompt_due_in_a_busy_session_fails(serve, http):
    await serve(using(charge))
    parked = (await ask(http, "a"))["run"]
    rejected = await result_of(http, await delay(http, 0.05, on_busy="reject"))
    assert (rejected["status"], rejected["failure"]["kind"]) == ("failed", "busy")
    queued = await delay(http, None)

    assert body_of(await http.post(f"{S}/runs/{queued}/cancel"))["run"] == queued
    await signal(http)

    assert [(await result_of(http, run))["status"] for run in (queued, parked)] == ["cancelled", "succeeded"]
    assert body_of(await http.post(f"{S}/runs/{parked}/cancel"))["run"] is None


async def test_a_limited_token_lists_only_the_delayed_prompts_in_its_reach(http):
    for session in ("ann", "ann2", "bob"):
        await delay(http, 3600, f"/v1/sessions/{session}")

    async def listed(headers=None, **query):
        return [
            each["session"] for each in body_of(await http.get("/v1/delayed", params=query, headers=headers))
        ]

    assert await listed(after="ann", limit=1) == ["ann2"]
    assert await listed(await limited(http, "read", prefix="ann")) == ["ann", "ann2"]
    assert await listed(await limited(http, "read", session="ann")) == ["ann"]


async def test_a_limited_token_delays_only_within_its_life_and_sets_no_reply_to(http):
    token = await limited(http, "send", agent="a", seconds=600)
    await delay(http, None)

    for route, body in (("prompts", PROMPT), ("resume", {})):
        for at in (500, in_seconds(500)):
            body_of(await http.post(f"{S}/{route}", json=body | {"at": at}, headers=token), 202)
        for name, value in (("at", 700), ("at", in_seconds(700)), ("reply_to", "crm")):
            status, _, message = error_of(
                await http.post(f"{S}/{route}", json=body | {name: value}, headers=token)
            )
            assert (status, f"`{name}`" in message) == (403, True)


async def test_reply_to_works_on_each_route_that_starts_a_run(serve, http, raw, namespace):
    await serve(Agent("a", model=echo()))

    for path, body in (
        *((f"{S}/prompts", PROMPT), (f"{S}/resume", {}), ("/v1/prompts", PROMPT)),
        (f"{S}/variants", PROMPT | {"variants": [{}, {"temperature": 1}]}),
    ):
        body_of(await http.post(path, json=body | {"reply_to": "crm"}), 202)

    async def has_all():
        return await raw.xlen(f"{namespace}:results:crm") == 4

    await until(has_all)


async def test_a_signal_ends_the_wait_and_counts_once_under_its_key(serve, http, client):
    await serve(using(charge))
    assert error_of(await signal(http))[:2] == (404, "not_found")
    parked, key = await ask(http, "a"), {"Idempotency-Key": "k"}
    assert [(each["kind"], each["name"]) for each in parked["waiting_for"]] == [("signal", "paid")]

    assert body_of(await signal(http, key, data={"cents": 1}), 202) == {"first": True}
    assert body_of(await signal(http, key="k", data={"cents": 1}), 202) == {"first": False}
    assert error_of(await signal(http, key, data=2))[:2] == (409, "key_conflict")
    assert (
        error_of(await signal(http, key, key="other"))[0] == error_of(await signal(http, name=""))[0] == 400
    )

    assert (await result_of(http, parked["run"]))["text"] == '{"cents":1}'
    assert len(await logged(client, "s", "signal_received")) == 1


async def test_only_the_right_to_signal_ends_a_wait_and_unused_data_is_hidden(serve, http):
    await serve(using(charge))
    parked = await ask(http, "a")
    call = f"{S}/calls/{parked['waiting_for'][0]['id']}"
    others = await limited(http, "read", "send", "decide", "delete", agent="a")

    assert error_of(await signal(http, others))[0] == 403
    assert error_of(await http.post(f"{call}/answer", json={"result": "paid"}, headers=others))[0] == 400
    await http.post(f"{call}/answer", json={"result": "paid"}, headers=await limited(http, "send", agent="a"))
    await signal(http, name="other", data="SECRET")
    body_of(await signal(http, await limited(http, "signal"), data="by the bank"), 202)

    assert (await result_of(http, parked["run"]))["text"] == "by the bank"
    assert "SECRET" in (await http.get(f"{S}/events")).text
    for page in ("events", "transcript", f"runs/{parked['run']}/stream"):
        shown = (await http.get(f"{S}/{page}", headers=others)).text
        assert "by the bank" in shown and "SECRET" not in shown


async def test_signals_count_against_the_quota_unless_nothing_is_stored(http, client):
    token, data = await limited(http, "signal", max_stored_bytes=25_000), "x" * 10_000
    assert error_of(await signal(http, token, data=data))[0] == 404
    await client.create("s")

    for is_first in (True, False, False):
        assert body_of(await signal(http, token, data=data, key="k"), 202) == {"first": is_first}
        assert error_of(await signal(http, token, data=data + "y", key="k"))[0] == 409
    body_of(await signal(http, token, data=data), 202)

    assert error_of(await signal(http, token, data=data, key="new"))[:2] == (429, "limit")
    assert body_of(await signal(http, token, data=data, key="k"), 202) == {"first": False}


@pytest.mark.parametrize("of_run", [False, True])
async def test_progress_is_a_named_frame_from_which_a_viewer_can_go_on(serve, http, client, of_run):
    may_end = asyncio.Event()
    await serve(reporter(may_end, {"rows": "1\n\nevent: x"}))
    run = await client.send("a", "go", session="s")
    path = f"{S}/runs/{run.id}/stream" if of_run else f"{S}/stream"

    async with aconnect_sse(http, "GET", path, headers=await limited(http, "read")) as source:
        frame = await anext(each async for each in source.aiter_sse() if each.event == "progress")
    may_end.set()

    [started] = await logged(client, "s", "tool_started")
    assert (frame.json()["call"], frame.json()["value"]) == (started.call, {"rows": "1\n\nevent: x"})
    async with frames(http, path, frame.id) as found:
        assert (await up_to(found, "run_succeeded"))[-1][1]["text"] == "exported"


async def test_a_stream_counts_progress_beside_the_page_that_it_holds(serve, client):
    @tool
    async def export(ctx: ToolContext):
        ctx.progress("x" * 5000)
        return "x" * 900_000

    await serve(using(export))
    run = await client.send("a", "go", session="s")
    await run.result(30)
    claim = MemoryPool(64 << 20).claim()
    claim.kept = 0
    reserve_memory.set(claim.reserve)

    held = {each.type: claim.held async for each in run.stream()}

    assert held["progress"] > 5000 and held["tool_executed"] > 900_000
