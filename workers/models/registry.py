"""Turns an agent's `model` argument, such as a `provider:name` string, into a `Model`."""

from collections.abc import Callable
from typing import TypeAlias

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.models import example_models
from wakeline.workers.models.anthropic import AnthropicModel
from wakeline.workers.models.base import Model
from wakeline.workers.models.http.endpoint import Endpoint
from wakeline.workers.models.http.protocol import WireProtocol
from wakeline.workers.models.openai import OpenAIModel
from wakeline.workers.models.pydantic_ai import LibraryModel, PydanticAIModel, is_library_model
from wakeline.workers.models.responses import OpenAIResponsesModel
from wakeline.workers.models.responses.model import Responses

ModelLike: TypeAlias = str | Model | LibraryModel


class OpenAIByHost(OpenAIModel):
    """The model of `openai:NAME`: the Responses API on OpenAI's hosts, and Chat Completions elsewhere."""

    def _protocol(self, endpoint: Endpoint) -> WireProtocol:
        if f".{endpoint.host}".endswith(".api.openai.com"):
            return Responses(self._model, endpoint.host, self._extra_body)
        return super()._protocol(endpoint)


NATIVE: dict[str, Callable[[str], Model]] = {
    "openai": OpenAIByHost,
    "openai-chat": OpenAIModel,
    "openai-responses": OpenAIResponsesModel,
    "anthropic": AnthropicModel,
}


def model_from(value: ModelLike) -> Model:
    if isinstance(value, Model):
        return value
    if is_library_model(value):
        return PydanticAIModel(value)
    if not isinstance(value, str):
        raise SetupError(
            f'a model is a string such as "{example_models.OPENAI}", '
            f"or a model object of Wakeline or Pydantic AI, not a {type(value).__name__}"
        )
    prefix, _, name = value.partition(":")
    if not name.strip():
        raise SetupError(
            f'unknown model {value!r}: write "PROVIDER:NAME", such as "{example_models.OPENAI}" or '
            f'"{example_models.ANTHROPIC}". For Ollama, vLLM and other Chat Completions servers, '
            'write "openai:NAME" and set OPENAI_BASE_URL'
        )
    return NATIVE[prefix](name) if prefix in NATIVE else PydanticAIModel(value)
