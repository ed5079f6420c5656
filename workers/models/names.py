"""Turn what an agent is given as a model, such as a `provider:name` string, into one."""

from collections.abc import Callable
from typing import TypeAlias

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.models import current
from wakeline.workers.models.anthropic import AnthropicModel
from wakeline.workers.models.base import Model
from wakeline.workers.models.by_host import OpenAIByHost
from wakeline.workers.models.openai import OpenAIModel
from wakeline.workers.models.pydantic_ai import LibraryModel, PydanticAIModel, is_library_model
from wakeline.workers.models.responses import OpenAIResponsesModel

ModelLike: TypeAlias = str | Model | LibraryModel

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
            f'a model is a string such as "{current.OPENAI}", or a model object of Wakeline or Pydantic AI, '
            f"not a {type(value).__name__}"
        )
    prefix, _, name = value.partition(":")
    if not name.strip():
        raise SetupError(
            f'unknown model {value!r}: write "PROVIDER:NAME", such as "{current.OPENAI}" or '
            f'"{current.ANTHROPIC}". For Ollama, vLLM and other Chat Completions servers, '
            'write "openai:NAME" and set OPENAI_BASE_URL'
        )
    return NATIVE[prefix](name) if prefix in NATIVE else PydanticAIModel(value)
