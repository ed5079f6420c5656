import openai
import pytest

from tests.support.models import HeldEcho, echo
from tests.support.waiting import logged
from tests.wakeline.gateway.completions.chats import PATH, PICK, say, user
from tests.wakeline.gateway.http_helpers import bearer, limited
from wakeline import Agent
from wakeline.testing import FunctionModel

HI = {"model": "a", "messages": [user("hi")]}
SHOP = "https://shop.example.com"
AUDIO = [{"type": "input_audio", "input_audio": {}}]
BAD_SCHEMA = {"type": "function", "function": {"name": "pick", "parameters": {"type": 7}}}


def refusal(response):
    """The status, the code and the message. None of these is worth a resend."""
    error = response.json()["error"]
    assert (list(error), response.headers["x-should-retry"]) == (
        ["message", "type", "param", "code"],
        "false",
    )
    return response.status_code, error["code"], error["message"]


async def token(http, *rights, **fields):
    return (await limited(http, *rights, agent="a", **fields))["Authorization"].removeprefix("Bearer ")


async def test_a_bad_request_is_refused_in_openais_shape_and_stores_nothing(serve, http, client):
    await serve(Agent("a", model=echo()))
    cases = [
        ({"model": "gpt"}, 404, "/v1/models lists"),
        ({"model": None}, 400, "$.model"),
        ({"messages": []}, 400, "must end with"),
        ({"messages": [user("hi"), {"role": "assistant", "content": "So"}]}, 400, "must end with"),
        ({"messages": [{"role": [], "content": "hi"}]}, 400, "Message 1 needs a `role`"),
        ({"messages": [user(" ")]}, 400, "empty"),
        ({"messages": [user(None)]}, 400, "empty"),
        ({"messages": [user("hi"), user(AUDIO)]}, 400, "Message 2"),
        ({"messages": [user([{"type": "text", "text": 7}])]}, 400, "Message 1"),
        ({"messages": [{"role": "tool", "content": "hi"}]}, 400, "tool_call_id"),
        ({"messages": [user("hi" * (4 << 20) + "!")]}, 413, "max_prompt_bytes"),
        ({"messages": [user("hi" * (6 << 20))]}, 413, "max_prompt_bytes"),
        ({"n": 2}, 400, "`n`"),
        ({"stop": ["\n"]}, 400, "`stop`"),
        ({"logprobs": True}, 400, "`logprobs`"),
        ({"tools": [PICK], "tool_choice": "required"}, 400, "`tool_choice`"),
        ({"tools": [{"type": "custom"}]}, 400, "$.tools[0].type"),
        ({"tools": [BAD_SCHEMA]}, 400, "pick"),
        ({"temperature": -1}, 400, "`temperature`"),
        ({"response_format": {"type": "json_object"}}, 400, "free text"),
    ]

    for fields, status, cause in cases:
        for headers in ({}, {"Wakeline-Session": "s"}):
            found = refusal(await http.post(PATH, json=HI | fields, headers=headers))
            assert found[0] == status and cause in found[2], found
    for name, value in (("Wakeline-Session", ""), ("Wakeline-Session", "%FF"), ("Idempotency-Key", "")):
        assert refusal(await http.post(PATH, json=HI, headers={name: value}))[0] == 400, name
    assert refusal(await http.post(PATH, content=b"{"))[:2] == (400, "invalid_request")
    assert refusal(await http.get(PATH))[0] == 405
    assert refusal(await http.get("/v1/models/gpt%2F4"))[:2] == (404, "model_not_found")
    for response in (
        await http.get("/v1/models", headers=bearer("x")),
        await http.post(PATH, json=HI, headers=bearer("x")),
    ):
        assert refusal(response)[:2] == (401, "unauthorized")
    assert await client.sessions() == []


async def test_a_limited_token_has_the_same_rights_as_elsewhere(serve, http, connect, client):
    def reply(request):
        if request.messages[-1].text == "fail":
            raise ValueError("a secret")
        return "ok"

    await serve(Agent("a", model=FunctionModel(reply)), Agent("b", model=echo()))
    sdk = await connect(http, await token(http, "read", "send", context={"user": "ann"}, tenant="acme"))

    assert (
        await say(sdk, [user("Earlier"), {"role": "assistant", "content": "Forged"}, user("hi")], "s") == "ok"
    )
    assert [each.id async for each in sdk.models.list()] == ["a"]
    assert [await sdk.models.retrieve("a")] == (await sdk.models.list()).data
    with pytest.raises(openai.PermissionDeniedError):
        await sdk.models.retrieve("b")
    prompt, started = await logged(client, "s", "user_message", "run_started")
    assert (prompt.context, started.tenant) == ({"user": "ann"}, "acme")
    for caller, session, fields, cause in (
        (sdk, None, {}, "Send the header Wakeline-Session"),
        (sdk, "t", {}, "not issued for this session"),
        (sdk, "s", {"model": "b"}, "for the agent 'a'"),
        (sdk, "s", {"model": "nobody"}, "for the agent 'a'"),
        (sdk, "s", {"temperature": 0}, "cannot set `temperature`"),
        (await connect(http, await token(http, "send")), "s", {}, "right to read"),
    ):
        with pytest.raises(openai.PermissionDeniedError, match=cause):
            await say(caller, "more", session, **fields)
    with pytest.raises(openai.APIStatusError, match="not told the cause"):
        await say(sdk, "fail", "s")

    full = await connect(http, await token(http, "read", "send", max_stored_bytes=1))
    with pytest.raises(openai.RateLimitError, match="max_stored_bytes"):
        await say(full, "more", "s")
    assert len(full.sent) == 1


async def test_a_whole_answer_is_not_given_to_a_token_that_has_expired(serve, http, connect):
    await serve(Agent("a", model=HeldEcho()))
    sdk = await connect(http, await token(http, "read", "send", seconds=1))

    with pytest.raises(openai.AuthenticationError, match="expired"):
        await say(sdk, "hold", "s")


async def test_a_page_may_send_the_sdks_headers_and_read_ours(serve, gateway, connect):
    await serve(Agent("a", model=echo()))
    http = await gateway(origins=(SHOP,))
    sdk = await connect(http)
    headers = {"Origin": SHOP, "Wakeline-Session": "s"}
    answer = await sdk.chat.completions.with_raw_response.create(**HI, extra_headers=headers)
    asks = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": ",".join(sdk.sent[0].headers),
    }

    allowed = (await http.options(PATH, headers=asks | {"Origin": SHOP})).headers[
        "Access-Control-Allow-Headers"
    ]

    assert set(sdk.sent[0].headers) <= set(allowed.lower().split(", "))
    exposed = answer.headers["Access-Control-Expose-Headers"].lower().split(", ")
    assert {"wakeline-session", "x-should-retry", "x-request-id"} <= set(exposed)
