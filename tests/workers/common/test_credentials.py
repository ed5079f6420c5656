"""Credentials from functions, what the context tells them, and a hook that switches the model."""

import itertools
import logging

import pytest

from tests.support.mock_provider import PROTOCOLS, VENDORS, HttpError, MockProvider, Raw
from tests.support.models import calling
from tests.support.waiting import logged, outcome, until, until_logged
from wakeline import (
    Agent,
    Fallback,
    Hook,
    OpenAIModel,
    PydanticAIModel,
    RateLimits,
    SetupError,
    State,
    ToolContext,
    tool,
)
from wakeline.testing import FunctionModel, call

SECRET = "sk-secret-0123456789"


@pytest.fixture
def provider():
    with MockProvider(lambda seen: "Fine.") as provider:
        yield provider


def key_of(seen):
    return seen.headers.get("x-api-key") or seen.headers["authorization"].removeprefix("Bearer ")


def tenants_key(ctx):
    return f"key-of-{ctx.tenant}"


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_each_call_asks_anew_and_no_credential_is_stored_or_logged(
    serve, client, provider, protocol, raw, namespace, caplog
):
    numbers = itertools.count()

    async def headers(ctx):
        return {"X-Token": f"{SECRET}-{next(numbers)}"}

    def echoing(seen):
        return (
            HttpError(503, f"{key_of(seen)} {seen.headers['x-token']}")
            if len(provider.requests) < 2
            else "Fine."
        )

    caplog.set_level(logging.DEBUG)
    provider.script = echoing
    await serve(Agent("a", model=provider.model(protocol, api_key=tenants_key, headers=headers)))
    for tenant in ("acme", "zeta"):
        await outcome(client, "a", "Go", session=tenant, tenant=tenant)

    assert [(key_of(each), each.headers["x-token"][-1]) for each in provider.requests] == [
        ("key-of-acme", "0"),
        ("key-of-acme", "1"),
        ("key-of-zeta", "2"),
    ]
    kept = str([await client.events("acme"), await raw.keys(f"{namespace}:*"), caplog.text])
    assert (SECRET in kept, "key-of-" in kept, "[hidden] [hidden]" in kept) == (False, False, True)


def raising(ctx):
    raise KeyError(SECRET)


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
@pytest.mark.parametrize("argument", ["api_key", "headers"])
@pytest.mark.parametrize(
    "function",
    [
        raising,
        lambda ctx: None,
        lambda ctx: " ",
        lambda ctx: {},
        lambda ctx: f"{SECRET}\nmore",
        lambda ctx: next(iter(())),
    ],
)
async def test_a_function_that_gives_nothing_usable_fails_the_call(
    serve, client, provider, protocol, argument, function, monkeypatch, caplog
):
    monkeypatch.setenv(f"{VENDORS[protocol]}_API_KEY", "the-operators-key")
    await serve(Agent("a", model=provider.model(protocol, **{"api_key": None, argument: function})))
    failure = (await outcome(client, "a", "Go")).failure

    assert (failure.kind, argument in failure.message, provider.requests) == ("provider_permanent", True, [])
    assert SECRET not in failure.message + caplog.text


async def test_a_token_service_that_is_briefly_away_is_asked_again(serve, client, provider):
    answers = [ConnectionError(), SECRET]

    def token(ctx):
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    await serve(Agent("a", model=provider.model(api_key=token)))
    assert (await outcome(client, "a", "Go")).text == "Fine."
    with pytest.raises(SetupError, match="must take the context"):
        OpenAIModel("m", api_key=lambda: "key")


async def test_tenants_share_no_cookie(serve, client, provider):
    body = b'data: {"choices": [{"delta": {"content": "Fine."}, "finish_reason": "stop"}]}\n\n'
    provider.script = lambda seen: Raw(body, headers={"set-cookie": "login=acme"})
    await serve(Agent("a", model=provider.model(api_key=tenants_key)))
    for tenant in ("acme", "zeta"):
        await outcome(client, "a", "Go", tenant=tenant)
    assert "cookie" not in provider.requests[1].headers


async def test_each_tenant_has_its_own_limits(serve, client, provider):
    await serve(
        Agent("a", model=provider.model(api_key=tenants_key, limits=RateLimits(requests_per_minute=1)))
    )
    await outcome(client, "a", "Go", tenant="acme")
    await client.send("a", "Go", session="s", tenant="acme")
    [deferred] = await until_logged(client, "s", "reasoning_deferred")

    assert (await outcome(client, "a", "Go", tenant="zeta")).text == "Fine."
    assert "acme" not in deferred.account


async def test_a_queued_tenant_is_called_by_another_worker(serve, client, provider):
    agent = Agent("a", model=provider.model(api_key=tenants_key, limits=RateLimits(requests_per_minute=20)))
    worker = await serve(agent)
    await outcome(client, "a", "Go", tenant="acme")
    runs = [await client.send("a", "Go", session=session, tenant="acme") for session in "st"]
    await until_logged(client, "t", "reasoning_deferred")
    await worker.__aexit__()
    await serve(agent)

    assert [(await run.result(25)).text for run in runs] == ["Fine."] * 2


@pytest.mark.parametrize("failure", [HttpError(429, headers={"retry-after": "600"}), HttpError(503)])
async def test_one_tenants_429_or_outage_moves_no_other_tenant(serve, client, provider, failure):
    provider.script = lambda seen: failure if key_of(seen) == "key-of-acme" else "First."
    await serve(
        Agent("a", model=Fallback(provider.model(api_key=tenants_key), FunctionModel(lambda _: "Second.")))
    )
    texts = [(await outcome(client, "a", "Go", tenant=tenant)).text for tenant in ["acme"] * 5 + ["zeta"]]

    assert (texts, len(provider.requests) < 6) == (["Second."] * 5 + ["First."], True)


async def test_the_context_says_who_runs_for_whom_and_in_which_state(serve, client):
    heard = []

    def who(ctx, *_):
        heard.append((ctx.agent, ctx.tenant, ctx.state_name))

    class Listening(Hook):
        on_run_start = before_model = before_tool = on_run_end = staticmethod(who)

    @tool
    def look(ctx: ToolContext):
        who(ctx)

    await serve(
        Agent("a", model=calling(call("look")), tools=[look], hooks=[Listening()], states=[State("one")]),
        Agent("b", model=calling(call("look")), tools=[look]),
    )
    await outcome(client, "a", "Go", tenant="acme")
    await outcome(client, "b", "Go")

    assert set(heard) == {("a", "acme", "one"), ("b", None, None)}


async def test_a_hook_may_switch_only_to_an_allowed_model(serve, client):
    class Switching(Hook):
        def before_model(self, ctx, request):
            assert request.model == "test:own"
            return request.replace(model=request.messages[-1].text)

    own, other = (FunctionModel(lambda request: request.model, name=name) for name in ("own", "other"))
    await serve(Agent("a", model=own, allowed_models=[other], hooks=[Switching()]))
    results = [
        await outcome(client, "a", f"test:{name}", session="s") for name in ("other", "own", "stranger")
    ]

    assert [each.text for each in results[:2]] == ["test:other", "test:own"]
    assert [each.model for each in await logged(client, "s", "reasoning_started")] == [
        "test:other",
        "test:own",
    ]
    assert (results[2].failure.kind, "allowed_models" in results[2].failure.message) == ("hook", True)


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
@pytest.mark.parametrize(
    "given", [{"api_key": tenants_key}, {"api_key": None, "headers": lambda ctx: {"Api-Key": "own"}}]
)
async def test_a_tenants_credentials_go_with_none_of_the_operators(
    serve, client, provider, protocol, given, monkeypatch
):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_ORG_ID"):
        monkeypatch.setenv(name, "operators")
    await serve(Agent("a", model=provider.model(protocol, **given)))
    await outcome(client, "a", "Go", tenant="acme")
    assert "operators" not in str(provider.requests[0].headers)


async def test_an_older_version_never_falls_back_on_the_environments_key(
    serve, client, provider, monkeypatch, caplog
):
    def library(name):
        return PydanticAIModel(
            f"ollama:{name}", headers=lambda ctx: {"Authorization": f"Bearer {tenants_key(ctx)}"}
        )

    for name, value in (provider.env | {"OLLAMA_BASE_URL": f"{provider.url}/v1"}).items():
        monkeypatch.setenv(name, value)
    versions = []
    for model in (provider.model("anthropic", api_key=tenants_key), library("old"), library("new")):
        worker = await serve(Agent("a", model=model))
        session = (await outcome(client, "a", "Go", tenant="acme")).session
        versions.append((await logged(client, session, "run_started"))[0].version)
        if len(versions) < 3:
            await worker.__aexit__()

    await outcome(client, "a", "Go", tenant="acme", version=versions[1])
    await client.send("a", "Go", tenant="acme", version=versions[0])
    await until(lambda: "none is for that provider" in caplog.text)
    assert (provider.requests[-1].body["model"], set(map(key_of, provider.requests))) == (
        "old",
        {"key-of-acme"},
    )
