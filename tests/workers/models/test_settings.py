import subprocess
import sys

import httpx
import pytest

from tests.support.mock_provider import PREFIXES, VENDORS, MockProvider
from tests.workers.models.aids import ask
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.models.anthropic import AnthropicModel
from wakeline.workers.models.http.endpoint import find_endpoint
from wakeline.workers.models.http.proxies import proxy_for
from wakeline.workers.models.openai import OpenAIModel
from wakeline.workers.models.registry import OpenAIByHost, model_from


def test_a_string_names_a_model():
    model = model_from("openai:qwen3:8b")
    assert (type(model), model.name) == (OpenAIByHost, "openai:qwen3:8b")
    assert type(model_from("anthropic:claude")) is AnthropicModel
    assert model_from(model) is model


@pytest.mark.parametrize("value", ["gpt-5", "nobody:qwen3", "openai:", "", None])
def test_any_other_value_is_refused_with_the_way_out(value):
    with pytest.raises(SetupError, match="openai:"):
        model_from(value)


@pytest.mark.parametrize(
    "settings",
    [
        {"timeout": 0},
        {"max_tokens_field": "limit"},
        {"extra_body": {"stream": False}},
        {"extra_body": {"a": object()}},
        {"extra_body": {"tools": {}}},
    ],
)
def test_a_bad_argument_is_named(settings):
    with pytest.raises(SetupError, match=next(iter(settings))):
        OpenAIModel("m", **settings)


def test_naming_a_model_imports_no_http_library():
    slow = {"httpx", "aiohttp", "pydantic_ai"}
    code = f"import sys, wakeline.workers.models.registry; print({slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


async def test_a_missing_key_is_named_on_connecting(protocol, monkeypatch):
    variable = f"{VENDORS[protocol]}_API_KEY"
    monkeypatch.setenv(variable, "")
    with pytest.raises(SetupError, match=variable):
        await model_from(f"{PREFIXES[protocol]}:m")._connect().__aenter__()


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OPENAI_BASE_URL", "me:hunter2@localhost:11434"),
        ("OPENAI_BASE_URL", "http://me:hunter2@localhost:port"),
        ("OPENAI_API_KEY", "hunter2\nmore"),
        ("OPENAI_API_KEY", "hunter2…"),
        ("HTTP_PROXY", "ftp://me:hunter2@localhost"),
        ("SSL_CERT_FILE", "no-such-file"),
    ],
)
async def test_a_bad_variable_is_named_but_not_quoted(provider, monkeypatch, variable, value):
    for name, setting in (provider.env | {variable: value}).items():
        monkeypatch.setenv(name, setting)
    with pytest.raises(SetupError, match=variable) as raised:
        await model_from("openai:m")._connect().__aenter__()
    assert "hunter2" not in str(raised.value)


async def test_variables_are_read_on_connecting_and_a_custom_server_needs_no_key(
    provider, protocol, monkeypatch
):
    model = model_from(f"{PREFIXES[protocol]}:m")
    variable = f"{VENDORS[protocol]}_BASE_URL"
    monkeypatch.setenv(variable, provider.env[variable] + "/")
    provider.script = ["ok"]
    await ask(model)
    assert not {"authorization", "x-api-key"} & {name.lower() for name in provider.requests[0].headers}


def test_openai_variables(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key\n")
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-A: 1\nX-B: 2")
    endpoint = find_endpoint(OpenAIModel._vendor, None, None, {"x-b": "3"})
    assert (endpoint.url, endpoint.provider) == (
        "https://api.openai.com/v1",
        "openai:api.openai.com",
    )
    assert endpoint.headers == {
        "authorization": "Bearer key",
        "openai-organization": "org",
        "openai-project": "project",
        "x-a": "1",
        "x-b": "3",
    }


def test_an_anthropic_key_beats_a_token_and_an_argument_beats_both(monkeypatch):
    def credentials(api_key=None, base_url=None):
        headers = find_endpoint(AnthropicModel._vendor, base_url, api_key, {}).headers
        return headers.get("x-api-key"), headers.get("authorization")

    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "token")
    assert credentials() == (None, "Bearer token")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    assert credentials() == ("key", None)
    assert credentials("mine") == ("mine", None)
    assert credentials("", "http://localhost:8080") == (None, None)


async def test_proxy_variables_are_honoured(provider, monkeypatch):
    provider.script = ["direct"]
    with MockProvider(["by proxy"]) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert (await ask(provider.model())).text == "by proxy"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert (await ask(provider.model())).text == "direct"


@pytest.mark.parametrize(
    ("listed", "url", "is_direct"),
    [
        ("127.0.0.1,::1/128", "http://[::1]:8080", True),
        ("127.0.0.1,::1/128", "http://127.0.0.2", False),
        ("a.example, 127.0.0.0/8", "http://127.9.0.1:80", True),
        ("10.0.0.0/8,fd00::/8", "https://11.0.0.1", False),
        ("[::1]", "http://[::1]", True),
        (".example.com", "https://api.example.com", True),
        ("*.example.com", "https://api.example.com", True),
        ("example.com", "https://badexample.com", False),
        ("example.com:8080", "http://example.com:8080", True),
        ("example.com:8080", "http://example.com:9090", False),
        ("*", "http://example.com", True),
        ("not/an/entry,,", "http://example.com", False),
    ],
)
def test_no_proxy_takes_names_and_ranges(monkeypatch, listed, url, is_direct):
    monkeypatch.setenv("ALL_PROXY", "127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", listed)
    assert proxy_for(httpx.URL(url)) == (None if is_direct else "http://127.0.0.1:9")


@pytest.mark.parametrize(
    ("name", "base_url", "path"),
    [
        ("openai:m", "http://api.openai.com/v1", "/v1/responses"),
        ("openai:m", "http://eu.api.openai.com/v1", "/v1/responses"),
        ("openai:m", "http://gateway.example/v1", "/v1/chat/completions"),
        ("openai-chat:m", "http://api.openai.com/v1", "/v1/chat/completions"),
        ("openai-responses:m", "http://gateway.example/v1", "/v1/responses"),
    ],
)
async def test_the_prefix_and_the_host_choose_the_protocol(provider, monkeypatch, name, base_url, path):
    # The mock stands in as the proxy, so no request leaves this machine.
    for variable, value in {
        "HTTP_PROXY": provider.url,
        "OPENAI_BASE_URL": base_url,
        "OPENAI_API_KEY": "k",
    }.items():
        monkeypatch.setenv(variable, value)
    provider.script = ["ok"]
    await ask(model := model_from(name))
    async with model._connect() as connection:
        assert (model.name, connection.meter.account) == ("openai:m", f"openai:{httpx.URL(base_url).host}/m")
    assert provider.requests[0].url.endswith(path)
