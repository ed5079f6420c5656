"""Parses a Redis URL, and creates connections from it."""

import functools
import os
from typing import Any, TypeAlias
from urllib.parse import unquote, urlsplit

from redis.asyncio.connection import AbstractConnection, Connection, SSLConnection, parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.credentials import CredentialProvider

from wakeline.kernel.types.errors import SetupError
from wakeline.store.connection.credentials import VARIABLE, Credentials
from wakeline.store.connection.tls import AnnouncedConnection, is_ip_address

Address: TypeAlias = tuple[str, int]

ONLY_SERVER: Address = ("", 0)
"""The placeholder address of a single-server URL."""

_SCHEMES = "redis://, rediss://, unix://, redis+cluster://, redis+sentinel:// or memory://"
_DEFAULT_PORTS = {"cluster": 6379, "sentinel": 26379}
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_CONNECT_SECONDS = 5


class Endpoint:
    """A server, a Cluster or a Sentinel group. `shown` is its URL without credentials, for messages.

    `topology` is `cluster`, `sentinel` or empty. `seeds` are the nodes or Sentinels to ask first.
    """

    def __init__(self, url: str, credential_provider: CredentialProvider | None = None) -> None:
        self.url, self.credential_provider = url, credential_provider
        scheme, _, rest = url.partition("://")
        protocol, _, self.topology = scheme.lower().partition("+")
        self.in_memory = protocol == "memory"
        self.seeds: list[Address] = []
        self.service = ""
        self.has_logged_in = False
        """Once this is so, a refused login is an outage, and no mistake in the URL."""
        self.credentials: Credentials | None = None
        self._sentinel_login: dict[str, Any] = {}
        self._certificate_names: dict[Address, list[str]] = {}
        try:
            # A bare `/`, `#` or `?` in a password makes the rest of it look like the host.
            if protocol != "unix" and "@" in rest[len(urlsplit(url).netloc) :].partition("=")[0]:
                raise ValueError
            if self.topology:
                self._options = self._group_options(protocol, url)
            else:
                self._options = memory_options(rest) if self.in_memory else dict(parse_url(url))
            self.shown = f"{scheme}://{urlsplit(url).netloc.rpartition('@')[2]}{urlsplit(url).path}"
            self.connection()
        except (ValueError, TypeError, KeyError):
            # The cause could quote part of a password.
            raise SetupError(
                f"The Redis URL cannot be used. It must start with {_SCHEMES}, hold only options that "
                "redis-py knows, and have any special character of its password percent-encoded."
            ) from None
        for option in _TLS_FILES:
            # redis-py would report an unreadable file as an unreachable server.
            if (path := self._options.get(option)) and not os.access(path, os.R_OK):
                raise SetupError(f"The Redis URL has {option}={path}, and that file cannot be read.")
        if credential_provider is not None and not self.in_memory:
            if self._options.pop("password", None):
                raise SetupError(
                    f"The Redis URL has a password, and there is a credential provider too (an argument, or "
                    f"{VARIABLE}). Give only one of them."
                )
            self.credentials = Credentials(credential_provider, self._options.pop("username", None))

    def connection(self, address: Address = ONLY_SERVER, *, to_sentinel: bool = False) -> AbstractConnection:
        """A new connection, not yet open. Time-outs and resends are the link's job, not the library's."""
        options = {"socket_connect_timeout": _CONNECT_SECONDS, **self._options}
        options |= {"socket_timeout": None, "retry": Retry(NoBackoff(), 0), "protocol": 2}
        # Without `driver_info` there is no `CLIENT SETINFO`, which a limited user would be refused.
        options |= {"decode_responses": False, "health_check_interval": 0, "driver_info": None}
        if address != ONLY_SERVER:
            options["host"], options["port"] = address
            is_tls = options.get("connection_class") is SSLConnection
            if is_tls and address not in self.seeds and is_ip_address(address[0]):
                names = self._certificate_names.setdefault(address, [host for host, _ in self.seeds])
                options |= {"connection_class": AnnouncedConnection, "names": names}
        if to_sentinel:
            options |= {"db": 0, **self._sentinel_login}
        elif self.credentials:
            options["credential_provider"] = self.credentials
        connection: AbstractConnection = options.pop("connection_class", Connection)(**options)
        return connection

    def _group_options(self, protocol: str, url: str) -> dict[str, Any]:
        if protocol not in ("redis", "rediss") or self.topology not in _DEFAULT_PORTS:
            raise ValueError
        parts = urlsplit(url)
        login, at, hosts = parts.netloc.rpartition("@")
        for host in (urlsplit(f"//{each}") for each in hosts.split(",")):
            if not host.hostname:
                raise ValueError
            self.seeds.append((host.hostname, host.port or _DEFAULT_PORTS[self.topology]))
        database = parts.path.strip("/")
        if self.topology == "sentinel":
            service, _, database = database.partition("/")
            self.service = unquote(service)
            if not service:
                raise SetupError("A Sentinel URL must name its master: redis+sentinel://HOST,HOST,HOST/NAME.")
        options: dict[str, Any] = dict(
            parse_url(f"{protocol}://{login}{at}seed/{int(database or 0)}?{parts.query}")
        )
        if self.topology == "sentinel":
            self._sentinel_login = {
                name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")
            }
        elif options["db"]:
            raise SetupError(
                "A Cluster has only database 0. Take the number out of the URL, and use a namespace."
            )
        return options


@functools.cache
def memory_options(name: str) -> dict[str, Any]:
    """Each name is one fakeredis server, shared by the whole process."""
    import fakeredis

    return {"connection_class": fakeredis.FakeAsyncRedisConnection, "server": fakeredis.FakeServer()}
