"""The kinds of server that the suite runs on. Each is started once, when a test first asks for it."""

import contextlib
import functools
import re
import subprocess
from pathlib import Path
from urllib.parse import quote

import redis.asyncio

from tests.support.servers import RedisServer, free_port, need_server
from tests.support.topologies import Cluster, Sentinel

ROOT = Path(__file__).parents[2]
PASSWORD = "p@ss/w:rd#1"
KINDS = ("redis-7.0", "redis-8", "valkey", "sentinel", "cluster", "tls", "password", "acl", "config-off")


def documented_rule(namespace):
    """The arguments of the manual's `ACL SETUSER`, for a user who is named after this namespace."""
    [rule] = re.findall(
        r"```\nACL SETUSER (.*?)```", (ROOT / "docs/operations/servers.md").read_text(), re.DOTALL
    )
    return rule.replace("wakeline", namespace).replace("PASSWORD", "secret").split()


class Deployments(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._servers = {}

    def url(self, kind, namespace):
        if kind in ("sentinel", "cluster"):
            return getattr(self, kind).url
        if kind == "tls":
            return f"rediss://127.0.0.1:{self.tls_port}?{self.tls_options}"
        if kind == "password":
            port = self.server("redis-8", "--requirepass", PASSWORD).port
            return f"redis://:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/3"
        if kind == "acl":
            self.guarded.call("ACL", "SETUSER", *documented_rule(namespace), password=PASSWORD)
            return f"redis://{namespace}:secret@127.0.0.1:{self.guarded.port}/1"
        if kind == "config-off":
            return self.server("redis-8", "--appendonly", "yes", "--rename-command", "CONFIG", "").url
        return self.server(kind).url

    def server(self, kind, *arguments):
        if (kind, arguments) not in self._servers:
            server = RedisServer(*arguments, binary=need_server(kind))
            self._servers[kind, arguments] = self.enter_context(server)
        return self._servers[kind, arguments]

    @property
    def guarded(self):
        """The oldest release, whose ACLs the rule must suit too."""
        return self.server("redis-7.0", "--requirepass", PASSWORD)

    @functools.cached_property
    def sentinel(self):
        group = Sentinel(binary=need_server("redis-8"), password="data", sentinel_password="watch")
        return self.enter_context(group)

    @functools.cached_property
    def cluster(self):
        return self.enter_context(Cluster(binary=need_server("redis-8"), password="data"))

    @functools.cached_property
    def certificate(self):
        """It is its own authority, and serves for clients too. The key is in the same file."""
        return self.certificate_for("IP:127.0.0.1")

    def certificate_for(self, name):
        path = self._folder / f"{name.partition(':')[2]}.pem"
        if path.exists():  # A server may be using it.
            return path
        command = "openssl req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
        names = ("-subj", "/CN=test", "-addext", f"subjectAltName={name}", "-keyout", "-")
        path.write_bytes(subprocess.run([*command.split(), *names], check=True, capture_output=True).stdout)
        return path

    @property
    def tls_options(self):
        return f"ssl_ca_certs={self.certificate}&ssl_certfile={self.certificate}"

    def tls_arguments(self, port, certificate=None):
        files = ("--tls-cert-file", "--tls-key-file", "--tls-ca-cert-file")
        return (
            "--tls-port",
            port,
            *(each for name in files for each in (name, certificate or self.certificate)),
        )

    @functools.cached_property
    def tls_port(self):
        self.server("redis-8", *self.tls_arguments(port := free_port()))
        return port

    def outsider(self, kind, url):
        """redis-py's own client, as another service would have."""
        if kind == "cluster":
            port = self.cluster.servers[0].port
            return redis.asyncio.RedisCluster("127.0.0.1", port, password="data", decode_responses=True)
        if kind == "sentinel":
            url = f"redis://:data@127.0.0.1:{self.sentinel.master.port}"
        return redis.asyncio.from_url(url, decode_responses=True, protocol=2, driver_info=None)
