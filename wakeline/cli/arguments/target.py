"""The server and namespace that a command is about."""

import contextlib
import shlex
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from wakeline.client.locate import url_from
from wakeline.kernel.admission import checks
from wakeline.kernel.types.errors import SetupError
from wakeline.store.connection.endpoint import Endpoint
from wakeline.store.inspection import reads
from wakeline.store.keys import SessionKeys
from wakeline.store.store import Store
from wakeline.workers.common import settings

_PATIENCE_SECONDS = 10


class Target(NamedTuple):
    url: str
    namespace: str

    @classmethod
    def of(cls, url: str | None, namespace: str | None) -> "Target":
        return cls(url_from(url), settings.namespace_from(namespace))

    @classmethod
    def to_act_on(cls, url: str | None, namespace: str | None) -> "Target":
        target = cls.of(url, namespace)
        if target.url.startswith("memory://"):
            raise SetupError("memory:// lives in one process, so no worker could see this. Give a Redis URL.")
        return target

    @property
    def shown(self) -> str:
        return f"{Endpoint(self.url).shown}, namespace {self.namespace}"

    def look(self) -> AbstractAsyncContextManager[Store]:
        return reads.looking(self.url, self.namespace)

    @contextlib.asynccontextmanager
    async def act(
        self, durability: settings.Durability | None, *, partitions: int | None = None
    ) -> AsyncIterator[Store]:
        """A store to write to. A namespace that is new gets `partitions`."""
        replicated = settings.is_replicated(durability)
        store = await Store.open(
            self.url, self.namespace, patience=_PATIENCE_SECONDS, partitions=partitions, replicated=replicated
        )
        try:
            yield store
        finally:
            await store.close()


def flags_for(url: str | None, namespace: str | None) -> str:
    """The given options, for the end of a suggested command. A password is left out."""
    given = {"--namespace": namespace, "--url": url and Endpoint(url).shown}
    return "".join(f" {flag} {shlex.quote(value)}" for flag, value in given.items() if value)


def checked_session(session: str) -> str:
    return checks.check_session(session, settings.limits_from(None))


def session_keys(store: Store, session: str) -> SessionKeys:
    return store.keys.of(checked_session(session))
