"""A real S3 server for tests, and ways to look at an archive and damage it behind the product's back."""

import contextlib
import json
import secrets
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from obstore.exceptions import BaseError
from obstore.store import S3Store, from_url

from tests.support.servers import free_port, need_server

# Not "Admin": for an administrator, SeaweedFS makes a missing bucket on a put, which S3 does not.
RIGHTS = {"writer": ["Read", "List", "Write", "Tagging"], "reader": ["Read", "List"]}
PARTS = ("master", "volume", "filer", "s3")
PORTS = [f"{part}.port{kind}" for part in PARTS for kind in ("", ".grpc")]

_servers_by_bucket = {}


@contextlib.contextmanager
def local_flags(folder):
    """Flags of `weed server` that keep its files in this folder, and its listeners on free loopback ports."""
    ports = set()
    while len(ports) < len(PORTS):
        ports.add(free_port())
    flags = dict(zip(PORTS, ports, strict=True)) | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3.ip.bind": "127.0.0.1",
        # Relative to the working folder, since a socket's path must be short.
        "filer.localSocket": "filer.sock",
        "s3.localSocket": "s3.sock",
    }
    try:
        yield flags
    finally:
        for part in PARTS:  # No flag moves these.
            Path(f"/tmp/seaweedfs-{part}-grpc-{flags[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)


@contextlib.contextmanager
def running(command, folder, variables=()):
    """A process that logs to `folder`/server.log. It is killed on leaving, or when this process is killed."""
    with (folder / "server.log").open("wb") as log:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={"HOME": str(folder), "TMPDIR": str(folder), **dict(variables)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    # The guard's input ends when this process closes it, or dies.
    guard = ["sh", "-c", f"read line; kill -9 {process.pid}"]
    try:
        with subprocess.Popen(
            guard, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        ):
            yield process
    finally:
        process.kill()
        process.wait(30)


class S3Server:
    """SeaweedFS on free loopback ports, with one bucket: `with S3Server() as server: ...`"""

    def __init__(self):
        self._binary = need_server("weed")
        self.bucket = f"bucket-{secrets.token_hex(4)}"

    def __enter__(self):
        for _ in range(5):
            with contextlib.ExitStack() as stack:
                self.folder = Path(tempfile.mkdtemp(prefix="wakeline-test-"))
                stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
                if self._launch(stack):
                    self._stack = stack.pop_all()
                    _servers_by_bucket[self.bucket] = self
                    return self
                log = (self.folder / "server.log").read_text()
            if "already in use" not in log:  # Else a test in another process took a port meanwhile.
                break
        raise RuntimeError(f"SeaweedFS did not start:\n{log}")

    def __exit__(self, *_):
        del _servers_by_bucket[self.bucket]
        self._stack.close()

    def keys(self, identity="writer"):
        """The variables that name an identity. "writer" may do all with objects; "reader" reads and lists."""
        return {"AWS_ACCESS_KEY_ID": identity, "AWS_SECRET_ACCESS_KEY": f"made-up-secret-of-{identity}"}

    def variables(self):
        """All that a process needs in its environment to use the bucket."""
        return self.keys() | {"AWS_ENDPOINT_URL": self.endpoint, "AWS_ALLOW_HTTP": "true"}

    def store(self, prefix=None):
        """Goes straight to the server as "writer", whatever the environment says."""
        key, secret = self.keys().values()
        return S3Store(
            self.bucket,
            prefix=prefix,
            endpoint=self.endpoint,
            access_key_id=key,
            secret_access_key=secret,
            client_options={"allow_http": True},
        )

    def _identities(self):
        for name, rights in RIGHTS.items():
            key, secret = self.keys(name).values()
            yield {"name": name, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": rights}

    def _launch(self, stack):
        (self.folder / "s3.json").write_text(json.dumps({"identities": list(self._identities())}))
        flags = stack.enter_context(local_flags(self.folder)) | {
            "s3": "true",
            "s3.config": "s3.json",
            "s3.iam": "false",
            "s3.port.iceberg": 0,
            "master.peers": "none",  # No election to wait for.
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
        }
        command = [self._binary, "server", *(f"-{name}={value}" for name, value in flags.items())]
        # One volume at a time, not seven.
        variables = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        self.process = stack.enter_context(running(command, self.folder, variables))
        self.endpoint = f"http://127.0.0.1:{flags['s3.port']}"
        deadline = time.monotonic() + 60
        with httpx.Client(trust_env=False) as http:
            while self.process.poll() is None and time.monotonic() < deadline:
                with contextlib.suppress(httpx.TransportError, BaseError, FileNotFoundError):
                    http.get(f"{self.endpoint}/healthz")
                    # A bucket is a folder of the filer. Newer releases hold up the second put, not the first.
                    http.post(f"http://127.0.0.1:{flags['filer.port']}/buckets/{self.bucket}/")
                    for _ in range(2):
                        self.store().put("ready", b"yes")
                    return True
                time.sleep(0.05)
        return False


def objects(url):
    """The size of each object under an `s3://` or `file://` URL, by its path from there."""
    return {each["path"]: each["size"] for each in _store(url).list().collect()}


def read_object(url, path):
    return bytes(_store(url).get(path).bytes())


def overwrite_object(url, path, content):
    _store(url).put(path, content)


def delete_object(url, path):
    _store(url).delete(path)


def _store(url):
    parts = urlsplit(url)
    if parts.scheme == "file":
        return from_url(url)
    return _servers_by_bucket[parts.netloc].store(parts.path.strip("/") or None)
