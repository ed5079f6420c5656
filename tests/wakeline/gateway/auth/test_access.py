"""Who gets in, what a limited token may do, and what it never sees."""

import asyncio
import re

import pytest

from tests.support.models import calling, echo
from tests.support.waiting import logged, until, until_logged
from tests.wakeline.gateway.http_helpers import (
    TOKEN,
    ask,
    bearer,
    body_of,
    error_of,
    frames,
    limited,
    result_of,
    up_to,
)
from wakeline import Agent, Hook, Skill, ToolContext, ask_user, tool
from wakeline.testing import FunctionModel, call
from wakeline.workers.models.base import ModelFailure

PROMPT = {"agent": "a", "text": "go"}
SHOP = "https://shop.example.com"
FOR_A_READER = {
    *("sessions", "approvals", "approvals_of_session", "events", "transcript", "file", "branches", "run"),
    *("stream_session", "stream_run", "delayed", "delayed_of_session", "runs"),
}


@tool(approval=True)
async def refund():
    return "refunded"


async def statuses(http, headers, session="s"):
    """What each route answers, by its name. The session does not exist."""
    found = {}
    for path, methods in body_of(await http.get("/openapi.json"))["paths"].items():
        filled = re.sub(r"\{\w+\}", "x", path.replace("{session}", session))
        for method, route in methods.items():
            found[route["operationId"]] = (await http.request(method, filled, headers=headers)).status_code
    return found


async def test_strangers_get_only_the_health_routes(gateway, http):
    foreign = await limited(await gateway(namespace="another"), "read")
    genuine = (await limited(http, "read"))["Authorization"]
    forged = genuine[:40] + ("A" if genuine[40] != "A" else "B") + genuine[41:]

    for headers in (*({"Authorization": each} for each in ("", TOKEN, forged)), bearer("x"), foreign):
        found = await statuses(http, headers)
        assert {name for name, status in found.items() if status != 401} == {"healthz", "readyz"}
        for path in ("/openapi.json", "/nowhere", f"/v1/sessions/s/stream?token={TOKEN}"):
            assert error_of(await http.get(path, headers=headers))[:2] == (401, "unauthorized")


@pytest.mark.parametrize(
    ("right", "session", "allowed"),
    [
        ("read", "s", FOR_A_READER),
        ("read", "s2", {"sessions", "approvals", "delayed", "runs"}),
        ("send", "s", {"send", "resume", "retry", "rewind", "cancel", "cancel_run", "deny", "answer"}),
        ("decide", "s", {"approve", "deny", "answer", "commit_branch", "discard_branch"}),
        ("decide", "s2", set()),
        ("signal", "s", {"signal"}),
        ("signal", "s2", set()),
        ("delete", "s", {"delete"}),
        ("delete", "s2", set()),
    ],
)
async def test_a_right_opens_its_own_routes_in_its_own_session(http, right, session, allowed):
    headers = await limited(http, right, **({"agent": "a"} if right == "send" else {}))

    found = await statuses(http, headers, session)

    assert {name for name, status in found.items() if status != 403} == allowed | {"healthz", "readyz"}


async def test_listings_and_forks_stay_within_a_tokens_reach(http, client):
    for session in ("ann", "ann/1", "ann/2", "bob/1"):
        await client.create(session)
    by_prefix = await limited(http, "read", "send", prefix="ann/", agent="a")

    async def listed(headers, **query):
        return [
            each["session"] for each in body_of(await http.get("/v1/sessions", params=query, headers=headers))
        ]

    assert await listed(by_prefix) == await listed(by_prefix, prefix="a") == ["ann/1", "ann/2"]
    assert await listed(by_prefix, prefix="ann/2") == ["ann/2"]
    assert await listed(await limited(http, "read", session="ann")) == ["ann"]
    assert (await http.get("/v1/sessions?prefix=bob", headers=by_prefix)).status_code == 403
    for to, status in ((None, 403), ("bob/2", 403), ("ann/3", 201)):
        body_of(await http.post("/v1/sessions/ann%2F1/fork", json={"to": to}, headers=by_prefix), status)


async def test_a_limited_token_brings_its_own_agent_and_context(serve, http):
    @tool(effect="read")
    async def whose(ctx: ToolContext):
        return ctx.context["tenant"]

    await serve(Agent("a", model=calling(call("whose")), tools=[whose]))
    headers = await limited(http, "send", agent="a", context={"tenant": "acme"})

    for field in (
        *({"context": {}}, {"overrides": {"temperature": 1}}, {"agent": "b"}, {"version": "v"}),
        *({"resolver": "r"}, {"decisions": {"c": "approve"}}),
    ):
        for route, body in (("prompts", PROMPT | field), ("resume", field)):
            assert (await http.post(f"/v1/sessions/s/{route}", json=body, headers=headers)).status_code == 403
    assert (await ask(http, "a", headers=headers))["text"] == "acme"


async def test_a_token_with_no_context_does_not_borrow_the_sessions(serve, http):
    may_go_on = asyncio.Event()

    @tool(effect="read")
    async def whose(ctx: ToolContext):
        await may_go_on.wait()
        return ctx.context.get("role", "nobody")

    await serve(Agent("a", model=calling(call("whose")), tools=[whose]))
    headers, path = await limited(http, "send", prefix="s", agent="a"), "/v1/sessions/s"
    await http.post(f"{path}/prompts", json=PROMPT | {"context": {"role": "admin"}})
    steered = await http.post(f"{path}/prompts", json=PROMPT | {"on_busy": "steer"}, headers=headers)
    may_go_on.set()
    assert (await result_of(http, steered.json()["run"]))["text"] == "nobody"

    await http.post(f"{path}/fork", json={"at": 1, "to": "s2"}, headers=headers)
    resumed = await http.post("/v1/sessions/s2/resume", headers=headers)
    assert (await result_of(http, resumed.json()["run"], "s2"))["text"] == "nobody"


async def test_a_limited_token_is_told_a_failures_kind_and_not_what_it_quotes(serve, http):
    def refuse(request):
        raise ModelFailure("provider_permanent", f"cannot take {request.instructions}")

    await serve(Agent("a", model=FunctionModel(refuse), instructions="SECRET"))
    run = (await ask(http, "a"))["run"]
    thread = {"threadId": "s", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "go"}]}

    for headers in ({}, await limited(http, "read", "send", agent="a")):
        for answer in (
            *[
                await http.get(f"/v1/sessions/s/{page}", headers=headers)
                for page in ("events", f"runs/{run}", f"runs/{run}/stream")
            ],
            await http.post("/v1/agents/a/ag-ui", json=thread, headers=headers),
        ):
            assert "provider_permanent" in answer.text
            assert ("SECRET" in answer.text) == (not headers), answer.url


async def test_a_limited_token_brings_its_own_tenant_and_priority(serve, http, client):
    await serve(Agent("a", model=calling(call("refund")), tools=[refund]))
    headers = await limited(http, "send", "read", agent="a", tenant="acme", priority=-3)

    for field in ({"tenant": "apex"}, {"priority": 0}):
        for route, body in (("prompts", PROMPT | field), ("resume", field)):
            assert (await http.post(f"/v1/sessions/s/{route}", json=body, headers=headers)).status_code == 403
    for bad in (
        {"tenant": "acme", "rights": ["read"]},
        {"agent": "a", "rights": ["send"], "priority": 10**7},
    ):
        assert (await http.post("/v1/tokens", json={"session": "s", **bad})).status_code == 400
    await http.post("/v1/sessions/s/prompts", json=PROMPT, headers=headers)
    await http.post("/v1/sessions/full/prompts", json=PROMPT | {"tenant": "apex", "priority": 2})

    for session, standing in {"s": ("acme", -3), "full": ("apex", 2)}.items():
        [started] = await until_logged(client, session, "run_started")
        assert (started.tenant, started.priority) == standing
    seen = (await http.get("/v1/sessions/s/events", headers=headers)).text
    assert ("run_started" in seen, "acme" in seen) == (True, False)


async def test_a_sender_answers_questions_and_only_a_decider_settles_approvals(serve, http, client):
    model = calling(call("refund"), call("ask_user", question="?"))
    await serve(Agent("a", model=model, tools=[refund, ask_user]))
    sender, manager = (
        await limited(http, "send", agent="a", user="ann"),
        await limited(http, "decide", user="bob"),
    )
    parked = await ask(http, "a", headers=sender)
    approval, question = (f"/v1/sessions/s/calls/{each['id']}" for each in parked["waiting_for"])

    for path, body, headers in (
        (f"{approval}/answer", {"result": "refunded"}, sender),
        (f"{approval}/deny", {}, sender),
        (f"{approval}/approve", {"by": "the boss"}, manager),
    ):
        assert (await http.post(path, json=body, headers=headers)).status_code == 403
    for is_first in (True, False):
        answered = await http.post(f"{question}/answer", json={"result": "yes"}, headers=sender)
        assert body_of(answered) == {"first": is_first}
    await http.post(f"{approval}/approve", headers=manager)

    assert (await result_of(http, parked["run"]))["text"] == "refunded\nyes"
    assert [each.by for each in await logged(client, "s", "approval_decided")] == ["ann", "bob"]


async def test_a_limited_token_sees_no_instructions_no_context_and_no_shadow(serve, http, client):
    class Adds(Hook):
        async def before_model(self, ctx, request):
            return request.replace(instructions=request.instructions + " SECRET-hook")

    agent = Agent(
        "a",
        model=FunctionModel(
            lambda r: "ok" if r.messages[-1].role == "tool" else call("read_skill", name="k")
        ),
        instructions=lambda context: "SECRET-function",
        skills=[Skill("k", description="A skill.", instructions="SECRET-skill")],
        hooks=[Adds()],
        shadow=FunctionModel(lambda request: "SECRET-shadow"),
    )
    await serve(agent)
    await ask(http, "a", context={"key": "SECRET-context"})
    await (await client.resume("s", context={"key": "SECRET-resumed"})).result(30)
    await client.fork("s", to="s2")
    tried = await client.try_variants("a", "go", session="s", variants=[{"instructions": "SECRET-variant"}])
    await tried.result(30)

    async def secrets(headers):
        pages = [
            (await http.get(f"/v1/sessions/{session}/{page}", headers=headers)).raise_for_status().text
            for session in ("s", "s2")
            for page in ("events", "transcript", "branches")
        ]
        async with frames(http, "/v1/sessions/s/stream", headers=headers) as found:
            pages.append(repr(await up_to(found, "run_waiting")))
        return set(re.findall(r"SECRET-(\w+)", "".join(pages)))

    assert await secrets({}) == {"hook", "function", "skill", "shadow", "context", "resumed", "variant"}
    assert await secrets(await limited(http, "read", prefix="s")) == set()


async def test_a_token_expires_and_its_stream_ends_with_it(serve, http):
    await serve(Agent("a", model=echo()))
    await ask(http, "a")
    token = body_of(
        await http.post("/v1/tokens", json={"session": "s", "rights": ["read"], "seconds": 2}), 201
    )
    nobody, query = {"Authorization": ""}, f"?token={token['token']}"
    assert (await http.get(f"/v1/sessions/s/events{query}", headers=nobody)).status_code == 401

    async with frames(http, f"/v1/sessions/s/stream{query}", headers=nobody) as found:
        assert [data["type"] async for _, data in found][-1] == "run_succeeded"

    async def refusal():
        response = await http.get("/v1/sessions", headers=bearer(token["token"]))
        return response.is_error and error_of(response)[:2]

    assert await until(refusal) == (401, "token_expired")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "`session` or `prefix`"),
        ({"prefix": ""}, "`prefix`"),
        ({"session": "s", "rights": ["send"]}, "needs an `agent`"),
        ({"session": "s", "rights": ["write"]}, "rights"),
        ({"session": "s", "seconds": 10**6}, "`seconds`"),
        ({"session": "s", "rights": ["send"], "agent": "a", "context": {"a": "x" * 4000}}, "Shorten"),
    ],
)
async def test_a_token_that_makes_no_sense_is_not_issued(http, fields, cause):
    assert cause in error_of(await http.post("/v1/tokens", json={"rights": ["read"]} | fields))[2]


async def test_with_no_token_foreign_hosts_and_origins_are_refused(gateway):
    http = await gateway(token=None, origins=(SHOP,))
    own = str(http.base_url).rstrip("/")

    for headers, status in (
        ({}, 202),
        ({"Host": "localhost:1"}, 202),
        ({"Origin": own}, 202),
        ({"Origin": SHOP}, 202),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
    ):
        assert (await http.post("/v1/prompts", json=PROMPT, headers=headers)).status_code == status, headers
    assert error_of(await http.post("/v1/tokens", json={"session": "s", "rights": ["read"]}))[1] == "no_token"


async def test_only_listed_origins_may_read_answers_and_errors(gateway):
    http = await gateway(origins=(SHOP,))
    asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "idempotency-key"}

    for origin, allowed in ((SHOP, SHOP), ("https://shopXexample.com", None)):
        stranger = {"Origin": origin, "Authorization": ""}
        for response in (
            await http.options("/v1/prompts", headers=stranger | asks),
            await http.get("/v1/sessions", headers=stranger),
            await http.get("/v1/sessions", headers={"Origin": origin}),
        ):
            assert response.headers.get("Access-Control-Allow-Origin") == allowed


async def test_a_page_of_an_allowed_origin_may_delete(gateway, client):
    http = await gateway(origins=(SHOP,))
    await client.create("a/b")
    asking = {"Origin": SHOP, "Access-Control-Request-Method": "DELETE"}

    assert (
        "DELETE"
        in (await http.options("/v1/sessions/a%2Fb", headers=asking)).headers["access-control-allow-methods"]
    )
    assert (await http.delete("/v1/sessions/a%2Fb")).status_code == 204
    assert await client.sessions() == []
    assert error_of(await http.delete("/v1/sessions/typo"))[:2] == (404, "not_found")
