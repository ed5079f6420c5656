"""`doctor APP`, and what the terminal says while a model fails."""

import re

import pytest

from tests.support.mock_provider import Call, HttpError, MockProvider
from tests.wakeline.cli.running import cli as cli
from wakeline import Agent, Fallback

APP = """
from wakeline import Agent, AnthropicModel, Fallback

own_keys = AnthropicModel("tenants", api_key=lambda ctx: {"acme": "key"}[ctx.tenant])
first = Agent("first", model=Fallback("openai-responses:good", "openai:gone", "openai:newest"))
second = Agent("second", model="anthropic:fussy", temperature=0, allowed_models=[own_keys, "openai:mute"])
third = Agent("third", model="openai-responses:good")
"""


def play(seen):
    model = seen.body["model"]
    if model == "fussy" and "temperature" in seen.body:
        return HttpError(400, "`temperature` is deprecated for this model.")
    faults = {
        "gone": HttpError(404, "The model `gone` does not exist."),
        "newest": HttpError(400, "Use /v1/responses."),
    }
    return (faults | {"mute": "Pong."}).get(model, Call(seen.tools[0]))


@pytest.fixture
def provider(monkeypatch):
    with MockProvider(play) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        yield provider


async def test_each_model_is_called_once_and_its_fault_is_named(cli, provider, tmp_path):
    (app := tmp_path / "doctored.py").write_text(APP)
    await cli("doctor")
    assert provider.requests == []

    ran = await cli("doctor", app, "--json", "--url", "redis://127.0.0.1:1")

    rows = {row["message"].split(": ")[0]: row for row in ran.rows if row["check"] == "model"}
    assert {name: row["status"] for name, row in rows.items()} == {
        **dict.fromkeys(["openai:gone", "openai:newest", "anthropic:tenants"], "broken"),
        **dict.fromkeys(["anthropic:fussy", "openai:mute"], "warning"),
        "openai:good": "ok",
    }
    assert (ran.code, [each.body["model"] for each in provider.requests].count("good")) == (1, 1)
    assert "does not exist" in rows["openai:gone"]["message"]
    assert "openai-responses:newest" in rows["openai:newest"]["message"]
    assert "`temperature`" in rows["anthropic:fussy"]["message"]
    assert "--tenant" in rows["anthropic:tenants"]["advice"]
    assert "anthropic:tenants: It called a tool" in (await cli("doctor", app, "--tenant", "acme")).out


async def test_a_missing_key_is_named(cli, tmp_path):
    (app := tmp_path / "keyless.py").write_text(
        'import wakeline\nagent = wakeline.Agent("a", model="openai:m")'
    )
    ran = await cli("doctor", app)
    assert (ran.code, "OPENAI_API_KEY" in ran.out) == (1, True)


async def test_the_terminal_says_why_a_run_waits_and_until_when(cli, serve, provider):
    provider.script = [
        HttpError(400, "No effort."),
        HttpError(529, "Busy."),
        HttpError(503, "Away."),
        "Fine.",
    ]
    await serve(Agent("a", model=Fallback(provider.model(name="one"), provider.model(name="two"))))
    ran = await cli("send", "a", "Go", "--reasoning-effort", "low")

    said = " ".join(ran.err.split())
    assert re.search(r"No effort.* sent again without `reasoning_effort`", said)
    assert re.search(r"Busy.* openai:two is asked instead", said)
    assert re.search(r"Away.* Next attempt in [\d.]+ s; the run keeps trying until \d\d:\d\d:\d\d", said)
    assert ran.out == "Fine.\n"
