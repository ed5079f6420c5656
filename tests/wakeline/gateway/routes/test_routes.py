"""Each of the client's calls, over HTTP."""

import asyncio
from urllib.parse import quote

import pytest

from tests.support.models import HeldEcho, calling, echo
from tests.support.servers import RedisServer
from tests.support.waiting import until
from tests.wakeline.gateway.http_helpers import TOKEN, ask, body_of, error_of, result_of
from wakeline import Agent, Client, ask_user, tool
from wakeline.testing import call

PROMPT = {"agent": "a", "text": "go"}


@tool(approval=True)
async def refund(cents: int):
    return f"refunded {cents}"


async def test_every_call_of_the_client_has_a_route(http):
    paths = body_of(await http.get("/openapi.json"))["paths"]
    routes = {each["operationId"] for methods in paths.values() for each in methods.values()}

    # A view's fold is the caller's own code.
    calls = {name for name in vars(Client) if not name.startswith("_")} - {"close", "view"}
    assert calls <= routes


@pytest.mark.parametrize("session", ["s", "a/b?c#d%2F e", "ü\u2028😀", "{x}:*"])
async def test_a_prompt_is_answered_in_a_session_of_any_id(serve, http, client, session):
    await serve(Agent("a", model=echo()))
    written = quote(session, safe="")

    result = await ask(http, "a", "héllo", written)

    assert (result["session"], result["status"], result["text"]) == (session, "succeeded", "héllo")
    assert [each["session"] for each in body_of(await http.get("/v1/sessions"))] == [session]
    messages = body_of(await http.get(f"/v1/sessions/{written}/transcript"))
    assert [(each["role"], each["blocks"][0]["text"]) for each in messages] == [
        ("user", "héllo"),
        ("assistant", "héllo"),
    ]
    page = body_of(await http.get(f"/v1/sessions/{written}/events?after=1&limit=2"))
    assert [each["type"] for each in page] == [each.type for each in (await client.events(session))[1:3]]


@pytest.mark.parametrize("path", ["/v1/prompts", "/v1/sessions/s/prompts"])
async def test_a_resend_with_a_key_gives_the_first_run_at_any_gateway(gateway, path):
    one, other, key = await gateway(), await gateway(), {"Idempotency-Key": "k"}

    first = body_of(await one.post(path, json=PROMPT, headers=key), 202)

    assert body_of(await other.post(path, json=PROMPT, headers=key), 202) == first
    changed = await other.post(path, json=PROMPT | {"text": "stop"}, headers=key)
    assert error_of(changed)[:2] == (409, "key_conflict")


async def test_a_run_is_queued_then_running_then_cancelled_and_resumed(serve, http):
    model = HeldEcho()
    run = body_of(await http.post("/v1/sessions/s/prompts", json={"agent": "a", "text": "hold"}), 202)["run"]
    assert body_of(await http.get(f"/v1/sessions/s/runs/{run}"))["status"] == "queued"
    await serve(Agent("a", model=model))
    await model.reached.wait()
    assert body_of(await http.get(f"/v1/sessions/s/runs/{run}?wait=0.01"))["status"] == "running"
    busy = await http.post("/v1/sessions/s/prompts", json=PROMPT | {"on_busy": "reject"})
    assert error_of(busy)[:2] == (409, "busy")

    assert body_of(await http.post("/v1/sessions/s/cancel"))["run"] == run

    assert (await result_of(http, run))["status"] == "cancelled"
    model.release.set()
    resumed = body_of(await http.post("/v1/sessions/s/resume"), 202)["run"]
    assert (await result_of(http, resumed))["text"] == "hold"
    assert body_of(await http.post("/v1/sessions/s/cancel")) == {"session": "s", "run": None}


async def test_calls_are_approved_denied_and_answered(serve, http):
    calls = call("refund", cents=1), call("refund", cents=2), call("ask_user", question="?")
    await serve(Agent("a", model=calling(*calls), tools=[refund, ask_user]))
    parked = await ask(http, "a")
    listed = body_of(await http.get("/v1/approvals"))
    assert listed == body_of(await http.get("/v1/sessions/s/approvals"))
    assert [each["call"] for each in listed] == [each["id"] for each in parked["waiting_for"]]
    one, two, question = (f"/v1/sessions/s/calls/{each['call']}" for each in listed)

    assert "do not fit" in error_of(await http.post(f"{one}/approve", json={"arguments": {"cents": "x"}}))[2]
    assert body_of(await http.post(f"{one}/approve", json={"arguments": {"cents": 9}})) == {"first": True}
    assert body_of(await http.post(f"{one}/deny")) == {"first": False}
    await http.post(f"{two}/deny", json={"reason": "No.", "by": "ann"})
    await http.post(f"{question}/answer", json={"result": {"n": 3}})

    paid, denied, answered = (await result_of(http, parked["run"]))["text"].splitlines()
    assert (paid, denied.endswith("denied by ann: No."), answered) == ("refunded 9", True, '{"n":3}')


async def test_variants_are_tried_discarded_and_committed(serve, http):
    await serve(Agent("a", model=echo()))
    variants = [{"temperature": 0}, {"temperature": 1}]
    run = body_of(await http.post("/v1/sessions/s/variants", json=PROMPT | {"variants": variants}), 202)[
        "run"
    ]
    assert (await result_of(http, run))["status"] == "waiting"

    assert body_of(await http.post("/v1/sessions/s/branches/b1/discard"))["done"]
    assert error_of(await http.post("/v1/sessions/s/branches/b1/commit"))[:2] == (409, "settled_branch")
    assert body_of(await http.post("/v1/sessions/s/branches/b2/commit"))["done"]

    assert (await result_of(http, run))["text"] == "go"
    listed = body_of(await http.get("/v1/sessions/s/branches"))
    assert [each["status"] for each in listed] == ["discarded", "committed"]


async def test_a_transcript_can_start_another_session_and_so_can_a_fork(serve, http):
    await serve(Agent("a", model=calling(call("nothing"))))
    await ask(http, "a")
    history = body_of(await http.get("/v1/sessions/s/transcript"))

    body_of(await http.put("/v1/sessions/copy", json={"history": history}), 201)
    forked = body_of(await http.post("/v1/sessions/s/fork", json={"at": 1}), 201)["session"]

    copied = body_of(await http.get("/v1/sessions/copy/transcript"))
    assert [each["role"] for each in copied] == ["user", "assistant", "tool", "assistant"]
    assert len(body_of(await http.get(f"/v1/sessions/{forked}/transcript"))) == 1
    assert error_of(await http.put("/v1/sessions/copy"))[:2] == (409, "key_conflict")


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/v1/prompts", b"{", 400, "truncated"),
        ("POST", "/v1/prompts", b"", 400, "body"),
        ("POST", "/v1/prompts", b"[]", 400, "object"),
        ("POST", "/v1/prompts", b'{"agent": "a", "text": "\xff"}', 400, "UTF-8"),
        ("POST", "/v1/prompts", b'{"agent": "a"}', 400, "`text`"),
        ("POST", "/v1/prompts", b'{"agent": "a", "text": 3}', 400, "`text`"),
        ("POST", "/v1/prompts", b'{"agent": "a", "text": "x", "sesion": "s"}', 400, "`sesion`"),
        ("POST", "/v1/prompts", b'{"agent": "a", "text": "x", "deadline": "soon"}', 400, "`deadline`"),
        ("POST", "/v1/prompts", b'{"context": {"a": ' + b"[" * 100_000, 413, "max_json_depth"),
        ("POST", "/v1/sessions/s/calls/c/approve", b"{}", 404, "No call 'c'"),
        ("POST", "/v1/sessions/s/branches/b9/commit", None, 404, "b9"),
        ("GET", "/v1/sessions/%ff/events", None, 400, "`session`"),
        ("GET", f"/v1/sessions/{'s' * 300}/events", None, 413, "max_session_id_bytes"),
        ("GET", "/v1/sessions/nobody/transcript", None, 404, "no session 'nobody'"),
        ("GET", "/v1/sessions/s/runs/r", None, 404, "no run 'r'"),
        ("GET", "/v1/sessions/s/stream?after=nonsense", None, 404, "cursor"),
        ("GET", "/v1/sessions/s/branches?after=x", None, 400, "`after`"),
        ("GET", "/v1/sessions?limit=0", None, 400, "`limit`"),
        ("GET", "/v1/sessions?prefx=s", None, 400, "'prefx'. It takes `after`, `limit`, `order`, `prefix`."),
        ("GET", "/v1/sessions/s/stream?last=1", None, 400, "'last'. It takes `after`, `token`."),
        ("DELETE", "/v1/sessions/s?dry_run=1", None, 400, "'dry_run'. It takes none."),
        ("GET", "/v2", None, 404, "/openapi.json"),
        ("PATCH", "/v1/prompts", None, 405, "/openapi.json"),
    ],
    ids=lambda value: repr(value)[:50],
)
async def test_bad_input_is_named(http, client, method, path, body, status, cause):
    await client.create("s")

    found, _, message = error_of(await http.request(method, path, content=body))

    assert (found, cause in message) == (status, True), message


@pytest.mark.parametrize("framing", ["Content-Length: 999999999", "Transfer-Encoding: chunked"])
async def test_a_body_past_the_limit_is_refused_before_its_end(gateway, monkeypatch, framing):
    monkeypatch.setenv("WAKELINE_MAX_PROMPT_BYTES", "1000")
    reader, writer = await asyncio.open_connection("127.0.0.1", (await gateway()).base_url.port)
    head = f"POST /v1/prompts HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n{framing}\r\n\r\n"

    writer.write(head.encode() + b"20000\r\n" + b" " * 0x20000 + b"\r\n")

    answer = await reader.readuntil(b"}}")
    writer.close()
    assert (answer.split()[1], b"max_prompt_bytes" in answer) == (b"413", True)


async def test_while_redis_is_away_it_is_alive_and_not_ready(gateway):
    with RedisServer() as server:
        http = await gateway(url=server.url)
        assert body_of(await http.get("/readyz")) == {"status": "ready"}

        server.kill()

        for response in await asyncio.gather(http.get("/readyz"), http.post("/v1/prompts", json=PROMPT)):
            status, kind, message = error_of(response)
            assert (status, kind, response.headers["Retry-After"]) == (503, "unavailable", "1")
            assert ("Redis is away" in message, str(server.port) in message) == (True, False)
        assert (await http.get("/healthz")).status_code == 200
        server.start()

        async def is_ready():
            return (await http.get("/readyz")).is_success

        await until(is_ready)


async def test_requests_are_counted_by_route_and_never_by_id(http):
    await http.get("/v1/sessions/hidden/events")
    await http.get("/hidden")

    page = (await http.get("/metrics")).text

    assert 'wakeline_http_requests_total{route="events",status="404"} 1.0' in page
    assert 'wakeline_http_requests_total{route="(unknown)",status="404"} 1.0' in page
    assert ("hidden" in page, "_created" in page) == (False, False)
