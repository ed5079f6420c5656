"""The models that the manual and the messages name are current, and the table of providers is true."""

import inspect
import re
import socket
from functools import partialmethod
from typing import get_args

import httpx2
import pytest
from anthropic._data.deprecated_models import DEPRECATED_MODELS
from anthropic.types import Model as ClaudeModel
from httpx_aiohttp import AiohttpTransport
from openai.types.shared import chat_model
from pydantic_ai.models import known_model_names

from tests.docs.pages import ROOT
from tests.support.mock_provider import MockProvider
from tests.support.mock_provider.server import PATHS
from tests.workers.models.aids import ADD, ask
from tests.workers.models.test_pydantic_ai import gemini_says
from wakeline.workers.models import example_models
from wakeline.workers.models.registry import model_from

CURRENT = [value for name, value in vars(example_models).items() if name.isupper()]
ROWS = re.findall(r'(?m)^\| ([^|]+) \| `"(.+?)"` \| ([^|]+) \|', (ROOT / "docs/guides/models.md").read_text())


@pytest.mark.parametrize("model", CURRENT)
def test_a_current_model_is_in_its_sdks_list_and_has_no_shutdown_date(model):
    provider, _, name = model.partition(":")
    if provider == "openai":
        deprecations = inspect.getsource(chat_model).partition("Deprecated values")[2]
        assert deprecations and name in get_args(chat_model.ChatModel) and f'"{name}"' not in deprecations
    elif provider == "anthropic":
        assert name in get_args(get_args(ClaudeModel)[0]) and name not in DEPRECATED_MODELS
    else:
        assert model in known_model_names()


def test_no_other_model_is_named():
    files = [
        path
        for pattern in (
            "*.md",
            "docs/**/*.md",
            "examples/**/*.md",
            "examples/**/*.py",
            "w*/**/*.py",
            "kernel/**/*.py",
        )
        for path in ROOT.glob(pattern)
        if "node_modules" not in path.parts
    ]
    pattern = re.compile(r"\b(?:gpt-\d|claude-[a-z]+-\d|gemini-\d)(?:[\w.-]*\w)?")
    named = {name for path in files for name in pattern.findall(path.read_text())}
    assert named == set(pattern.findall(" ".join(CURRENT)))


def set_variables(monkeypatch, variables):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    for name, _, value in (each.partition("=") for each in re.findall("`(.+?)`", variables)):
        monkeypatch.setenv(name, value or MockProvider.key)


@pytest.mark.parametrize(("provider", "model", "variables"), ROWS, ids=[row[0] for row in ROWS])
async def test_each_line_of_the_table_opens_with_the_variables_that_it_names(
    provider, model, variables, monkeypatch
):
    set_variables(monkeypatch, variables)

    async with model_from(model)._connect() as connection:
        assert "." in connection.host or connection.host.startswith(("localhost", "host"))
        assert connection.cost or provider == "OpenRouter" or model.endswith(("NAME", "qwen3"))


@pytest.fixture
def providers_on_loopback(monkeypatch):
    """Whichever host a client names, the mock answers."""
    resolve = socket.getaddrinfo

    def only_loopback(host, *rest, **named):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"A request was about to leave for {host}."
        return resolve(host, *rest, **named)

    async def reroute(transport, send, request):
        if "streamGenerateContent" in request.url.path:
            headers = {"content-type": "text/event-stream"}
            return httpx2.Response(200, headers=headers, content=gemini_says({"text": "Hi."}))
        [path] = [each for each in PATHS if request.url.path.endswith(each)]
        request.url = type(request.url)(mock.url + path)
        return await send(transport, request)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("no_proxy", "*")
    for kind in (AiohttpTransport, httpx2.AsyncHTTPTransport):
        monkeypatch.setattr(kind, "handle_async_request", partialmethod(reroute, kind.handle_async_request))
    with MockProvider(["Hi."]) as mock:
        yield


# Bedrock's streams are binary, so its client is called on recordings, in `test_pydantic_ai.py`.
CALLED = [row for row in ROWS if row[0] != "Bedrock"]


@pytest.mark.usefixtures("providers_on_loopback")
@pytest.mark.parametrize(("provider", "model", "variables"), CALLED, ids=[row[0] for row in CALLED])
async def test_each_line_of_the_table_gets_a_reply(provider, model, variables, monkeypatch):
    set_variables(monkeypatch, variables)

    assert (await ask(model_from(model), tools=(ADD,))).text == "Hi."
