"""The server and namespace that a command works on."""

import contextlib
import shlex
from collections.abc import AsyncIterator
from dataclasses import dataclass

from cyclopts import Parameter

from wakeline.cli.arguments.options import Durability, Namespace, Url
from wakeline.client.client import Client
from wakeline.client.connection import Connection, redacted_url, url_from
from wakeline.client.session_handle import SessionHandle
from wakeline.kernel.admission import checks
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common import settings

_PATIENCE_SECONDS = 10


@Parameter(name="*")
@dataclass(frozen=True)
class Target:
    """`--url` and `--namespace`, as they were given."""

    url: Url = None
    namespace: Namespace = None

    @property
    def flags(self) -> str:
        """The given options, for the end of a suggested command. A password is left out."""
        given = {"--namespace": self.namespace, "--url": self.url and redacted_url(self.url)}
        return "".join(f" {flag} {shlex.quote(value)}" for flag, value in given.items() if value)

    @property
    def shown(self) -> str:
        url, namespace = self.resolve()
        return f"{redacted_url(url)}, namespace {namespace}"

    def resolve(self) -> tuple[str, str]:
        """The URL and the namespace, with the defaults filled in."""
        return url_from(self.url), settings.namespace_from(self.namespace)

    def read(self) -> Connection:
        return Connection(*self.resolve(), _PATIENCE_SECONDS, "master", read_only=True)

    @contextlib.asynccontextmanager
    async def session(self, session: str) -> AsyncIterator[SessionHandle]:
        """A read-only handle. Open it before `write` or `client`, so that a wrong id creates nothing."""
        async with self.read() as connection:
            yield await connection.session(session)


@Parameter(name="*")
@dataclass(frozen=True)
class WriteTarget(Target):
    """The target of a command that changes something, which workers must be able to see."""

    durability: Durability = None

    def resolve(self) -> tuple[str, str]:
        url, namespace = super().resolve()
        if url.startswith("memory://"):
            raise SetupError("memory:// lives in one process, so no worker could see this. Give a Redis URL.")
        return url, namespace

    def write(self, partitions: int | None = None) -> Connection:
        """It creates a namespace that is new, with `partitions`."""
        return Connection(*self.resolve(), _PATIENCE_SECONDS, self.durability, partitions=partitions)

    def client(self) -> Client:
        url, namespace = self.resolve()
        return Client(url, namespace=namespace, durability=self.durability)


READ_DEFAULTS, WRITE_DEFAULTS = Target(), WriteTarget()


def checked_session(session: str) -> str:
    return checks.check_session(session, settings.limits_from(None))
