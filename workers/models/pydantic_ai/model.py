"""The settings of a Pydantic AI model. The library takes seconds to import, so it is loaded on use."""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.util import find_spec
from typing import Protocol, TypeGuard

from wakeline.kernel.rules import Cost
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.rate_limits import RateLimits, checked_limits
from wakeline.workers.common.credentials import Headers, check_function
from wakeline.workers.models.base import Connection, Model
from wakeline.workers.models.http.endpoint import checked_headers
from wakeline.workers.models.http.remote import DEFAULT_TIMEOUT_S, checked_timeout
from wakeline.workers.models.meter import Meter
from wakeline.workers.models.prices import Billing, Price, checked_price, pricing_of


class LibraryModel(Protocol):
    """A `pydantic_ai.models.Model`."""

    @property
    def model_name(self) -> str: ...

    @property
    def system(self) -> str: ...


def is_library_model(value: object) -> TypeGuard[LibraryModel]:
    models = sys.modules.get("pydantic_ai.models")
    return models is not None and isinstance(value, models.Model)


class PydanticAIModel(Model):
    """Adds Wakeline's settings to a Pydantic AI model, which an agent can also take directly.

    Wakeline does the retries, so those of the provider's client are turned off. For Bedrock, that changes the
    boto3 client itself. The agent's `reasoning_effort` becomes the library's setting `thinking`.

    Args:
        model: A `pydantic_ai.models.Model`, or a string with one of that library's prefixes.
        headers: Headers to add to each request, or a function of the `ToolContext` that gives them.
        limits: The provider's rate limits, which all workers keep to together.
        timeout: The seconds to wait for the reply's first piece, and then for each next one.
        price: What its tokens cost. The default is the price that `genai-prices` lists.
    """

    def __init__(
        self,
        model: str | LibraryModel,
        *,
        headers: Headers | None = None,
        limits: RateLimits | None = None,
        timeout: float = DEFAULT_TIMEOUT_S,
        price: Price | None = None,
    ) -> None:
        if isinstance(model, str):
            _check_provider(model)
        elif not is_library_model(model):
            raise SetupError(
                f"PydanticAIModel takes a Pydantic AI model or its name, not a {type(model).__name__}"
            )
        check_function("headers", headers)
        self.name = model if isinstance(model, str) else f"{model.system}:{model.model_name}"
        self._model = model
        self._headers = headers if callable(headers) else checked_headers(headers or {}, "`headers`")
        self._limits = checked_limits(limits)
        self._timeout_s = checked_timeout(timeout)
        self._price = checked_price(price)

    def __repr__(self) -> str:
        return f"PydanticAIModel({self.name!r})"

    @property
    def _asks_for_credentials(self) -> bool:
        return callable(self._headers)

    def _renamed(self, name: str) -> Model:
        if not isinstance(self._model, str):
            return super()._renamed(name)
        return PydanticAIModel(name, headers=self._headers, limits=self._limits, timeout=self._timeout_s)

    def _cost_and_cap(self) -> tuple[Cost | None, int | None]:
        """Without its key, the model may not say where its price is listed. The price is then 0."""
        vendor, _, name = self.name.partition(":")
        pricing = pricing_of(self._price, vendor, name, getattr(self._model, "base_url", None) or "")
        cap = (getattr(self._model, "settings", None) or {}).get("max_tokens")
        return Billing().cost(pricing) if pricing else lambda usage: 0.0, cap

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        from pydantic_ai.models import infer_model

        from wakeline.workers.models.pydantic_ai.call import Adapter

        with _explained(self.name):
            model = infer_model(self._model)  # type: ignore[arg-type]
        if self._headers and "extra_headers" in model.unsupported_settings:
            raise SetupError(
                f"Pydantic AI sends no `headers` to {self.name}. Give them to its provider's client."
            )
        adapter = Adapter(model, self._headers, self._timeout_s, self._price)
        account = (
            self._limits and self._limits.account
        ) or f"{model.system}:{adapter.host}/{model.model_name}"
        meter = Meter(account, self._limits, is_per_tenant=self._asks_for_credentials)
        async with model:
            yield Connection(
                adapter.complete, adapter.host, meter, adapter.cost, (model.settings or {}).get("max_tokens")
            )


def _check_provider(name: str) -> None:
    if find_spec("pydantic_ai") is None:
        raise SetupError(
            f"The model {name!r} needs Pydantic AI. Install it with `pip install 'wakeline[providers]'`. "
            'For a Chat Completions server, such as Ollama, write "openai:NAME" and set OPENAI_BASE_URL.'
        )
    from pydantic_ai.providers import infer_provider_class

    try:
        with _explained(name):
            infer_provider_class(name.partition(":")[0])
    except ValueError:
        raise SetupError(
            f'unknown model {name!r}: write "openai:NAME", "anthropic:NAME", or a prefix of Pydantic AI, '
            'such as "google:". For Ollama, vLLM and other Chat Completions servers, write '
            '"openai:NAME" and set OPENAI_BASE_URL'
        ) from None


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Raise the library's errors as SetupError. Their messages name the missing package or variable."""
    from pydantic_ai.exceptions import UserError

    try:
        yield
    except (ImportError, UserError) as error:
        raise SetupError(f"The model {name!r} cannot be used. {error}") from None
