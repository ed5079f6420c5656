"""The models that the manual and the messages name are current, and the table of providers is true."""

import inspect
import re
from typing import get_args

import pytest
from anthropic._data.deprecated_models import DEPRECATED_MODELS
from anthropic.types import Model as ClaudeModel
from openai.types.shared import chat_model
from pydantic_ai.models import known_model_names

from tests.docs.pages import ROOT
from wakeline.workers.models import current
from wakeline.workers.models.names import model_from

CURRENT = [value for name, value in vars(current).items() if name.isupper()]
ROWS = re.findall(r'(?m)^\| ([^|]+) \| `"(.+?)"` \| ([^|]+) \|', (ROOT / "docs/models.md").read_text())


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
            "docs/*.md",
            "examples/**/*.md",
            "examples/**/*.py",
            "w*/**/*.py",
            "kernel/*.py",
        )
        for path in ROOT.glob(pattern)
        if "node_modules" not in path.parts
    ]
    pattern = re.compile(r"\b(?:gpt-\d|claude-[a-z]+-\d|gemini-\d)(?:[\w.-]*\w)?")
    named = {name for path in files for name in pattern.findall(path.read_text())}
    assert named == set(pattern.findall(" ".join(CURRENT)))


@pytest.mark.parametrize(("provider", "model", "variables"), ROWS, ids=[row[0] for row in ROWS])
async def test_each_line_of_the_table_opens_with_the_variables_that_it_names(
    provider, model, variables, monkeypatch
):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    for name, _, value in (each.partition("=") for each in re.findall("`(.+?)`", variables)):
        monkeypatch.setenv(name, value or "made-up")

    async with model_from(model)._connect() as connection:
        assert "." in connection.host or connection.host.startswith(("localhost", "host"))
        assert connection.cost or provider == "OpenRouter" or model.endswith(("NAME", "qwen3"))
