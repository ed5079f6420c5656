"""The base class of HTTP backends, which redacts secrets from their failures."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TypeVar

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import Reply
from wakeline.workers.backends.base import Backend, Remember, Remote, RemoteTurn
from wakeline.workers.models.base import Emit, ModelFailure
from wakeline.workers.models.http.endpoint import Endpoint, plain_endpoint
from wakeline.workers.models.http.remote import DEFAULT_TIMEOUT_S, checked_timeout

T = TypeVar("T")


class HttpBackend(Backend):
    def __init__(
        self, url: str, *, headers: Mapping[str, str] | None = None, timeout: float = DEFAULT_TIMEOUT_S
    ) -> None:
        if not isinstance(headers, Mapping | None):
            raise SetupError("`headers` must map the names of headers to their values")
        self._endpoint = plain_endpoint(self._kind, url, headers or {})
        self._timeout_s = checked_timeout(timeout)
        self.name = f"{self._kind}:{self._endpoint.host}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._endpoint.host!r})"

    @abstractmethod
    def _open(self) -> AbstractAsyncContextManager[Remote]:
        """Open the remote. Its failures are not yet redacted."""

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Remote]:
        async with self._open() as remote:
            yield _Redacted(remote, self._endpoint)


class _Redacted:
    def __init__(self, remote: Remote, endpoint: Endpoint) -> None:
        self._remote, self._endpoint = remote, endpoint

    async def call(self, turn: RemoteTurn, emit: Emit, remember: Remember) -> Reply:
        return await self._hiding_secrets(self._remote.call(turn, emit, remember))

    async def cancel(self, turn: RemoteTurn) -> None:
        await self._hiding_secrets(self._remote.cancel(turn))

    async def _hiding_secrets(self, work: Awaitable[T]) -> T:
        try:
            return await work
        except ModelFailure as error:
            failure = error
        # Raised outside the handler, so that no traceback leads to the unredacted error.
        message = f"{self._endpoint.host}: {self._endpoint.secrets.hide(failure.message)}"
        # A remote agent keeps its own history, so there is no refusal to repair.
        raise ModelFailure(failure.kind, message, failure.retry_after_ms, has_status=failure.has_status)
