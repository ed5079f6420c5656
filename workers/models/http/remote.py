"""The base class of the models that use a built-in protocol: Chat Completions, Responses or Messages."""

import copy
import math
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import msgspec

from wakeline.kernel.rules import Cost
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import JsonObject, Reply, Usage
from wakeline.kernel.types.rate_limits import RateLimits, checked_limits
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.common.context import ToolContext
from wakeline.workers.common.credentials import ApiKey, Headers, NoCredentials, check_function, credential
from wakeline.workers.models.base import CallOptions, Connection, Emit, Model, ModelFailure
from wakeline.workers.models.http.endpoint import Endpoint, Vendor, check_has_key, find_endpoint
from wakeline.workers.models.http.protocol import WireProtocol
from wakeline.workers.models.meter import Meter
from wakeline.workers.models.prices import Price, checked_price, pricing_of
from wakeline.workers.models.wire.lenient_json import encode_json
from wakeline.workers.models.wire.refusal_causes import with_settings
from wakeline.workers.models.wire.tool_names import with_declared_names

# Reasoning models can be silent for minutes; the official SDKs wait this long too.
DEFAULT_TIMEOUT_S = 600.0
_KEY_HEADERS = ("authorization", "api-key", "x-api-key")


class RemoteModel(Model):
    _vendor: ClassVar[Vendor]
    _reserved_fields: ClassVar[tuple[str, ...]] = ("model", "messages", "system", "stream")

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: ApiKey | None = None,
        headers: Headers | None = None,
        extra_body: Mapping[str, Any] | None = None,
        limits: RateLimits | None = None,
        timeout: float = DEFAULT_TIMEOUT_S,
        price: Price | None = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise SetupError(f"{type(self).__name__} needs the name of a model as its first argument")
        check_function("api_key", api_key)
        check_function("headers", headers)
        self.name = f"{self._vendor.name}:{name}"
        self._model = name
        self._limits = checked_limits(limits)
        self._base_url = base_url
        self._api_key = api_key
        self._headers = headers if callable(headers) else dict(headers or {})
        self._extra_body = _checked_extra_body(extra_body or {}, self._reserved_fields)
        self._timeout_s = checked_timeout(timeout)
        self._price = checked_price(price)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._model!r})"

    @property
    def _asks_for_credentials(self) -> bool:
        return callable(self._api_key) or callable(self._headers)

    def _renamed(self, name: str) -> Self:
        other = copy.copy(self)
        other.name, other._model, other._price = name, name.partition(":")[2], None
        return other

    @abstractmethod
    def _protocol(self, endpoint: Endpoint) -> WireProtocol: ...

    def _endpoint(self) -> Endpoint:
        """The endpoint that all calls share. It lacks any credentials that come from functions."""
        key = "" if callable(self._api_key) else self._api_key
        return find_endpoint(
            self._vendor, self._base_url, key, {} if callable(self._headers) else self._headers
        )

    async def _endpoint_for(self, ctx: ToolContext) -> Endpoint:
        with credentials_as_failures():
            key = await credential("api_key", self._api_key, ctx, str)
            headers = await credential("headers", self._headers, ctx, Mapping)
            # Never mix a caller's own credentials with the environment's.
            if key is None and any(str(name).lower() in _KEY_HEADERS for name in headers):
                key = ""
            vendor = self._vendor if key is None else replace(self._vendor, header_variables={})
            return find_endpoint(vendor, self._base_url, key, headers)

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        # httpx and aiohttp are slow to import, and a process that only sends prompts needs neither.
        from wakeline.workers.models.http.transport import open_transport

        shared, is_per_call = self._endpoint(), self._asks_for_credentials
        if not is_per_call:
            check_has_key(self._vendor, shared)
        protocol = self._protocol(shared)
        pricing = pricing_of(self._price, self._vendor.name, self._model, shared.url)
        async with open_transport(
            shared, protocol.path, self._timeout_s, keeps_cookies=not is_per_call
        ) as transport:

            async def complete(request: ModelRequest, emit: Emit, options: CallOptions) -> Reply:
                endpoint = await self._endpoint_for(options.ctx) if is_per_call else shared
                parser, body = protocol.parser(emit), protocol.body(request, options)

                def usage() -> Usage | None:
                    if not (pricing and parser.usage):
                        return parser.usage
                    return parser.usage.replace(usd=pricing(parser.usage, parser.billing))

                try:
                    await transport.post(encode_json(body), protocol.headers(endpoint.headers, body), parser)
                    return with_declared_names(parser.reply(), request.tools).replace(usage=usage())
                except ModelFailure as error:
                    failure = with_settings(protocol.adjust_failure(error), protocol.optional_settings(body))
                # Raised outside the handler, so that no traceback leads to the unredacted error.
                message = f"{endpoint.host}: {endpoint.secrets.hide(failure.message)}"
                raise replace(failure, message=message, usage=usage())

            account = (self._limits and self._limits.account) or f"{shared.provider}/{self._model}"
            meter = Meter(account, self._limits, protocol.counts_cap, protocol.cached_is_free, is_per_call)
            yield Connection(complete, shared.host, meter, *self._cost_and_cap())

    def _cost_and_cap(self) -> tuple[Cost | None, int | None]:
        protocol = self._protocol(shared := self._endpoint())
        pricing = pricing_of(self._price, self._vendor.name, self._model, shared.url)
        return pricing and protocol.expected_billing().cost(pricing), protocol.reply_cap()


@contextmanager
def credentials_as_failures() -> Iterator[None]:
    try:
        yield
    except (NoCredentials, SetupError) as error:
        is_transient = isinstance(error, NoCredentials) and error.is_transient
        raise ModelFailure(
            "provider" if is_transient else "provider_permanent",
            f"The call was not made: {error}",
            is_fault=True,
        ) from None


def checked_timeout(timeout: float) -> float:
    if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise SetupError(f"`timeout` must be a positive number of seconds, not {timeout!r}")
    return timeout


def _checked_extra_body(extra_body: Mapping[str, Any], reserved: tuple[str, ...]) -> JsonObject:
    try:
        body = msgspec.json.decode(msgspec.json.encode(dict(extra_body)), type=JsonObject)
    except (TypeError, ValueError, RecursionError):
        raise SetupError("`extra_body` must be a mapping that can be written as JSON") from None
    for field in reserved:
        if field in body:
            raise SetupError(f"`extra_body` cannot set {field!r}: Wakeline writes that field itself")
    if not isinstance(body.get("tools", []), list):
        raise SetupError("`tools` in `extra_body` must be a list; it is added to the agent's tools")
    return body
