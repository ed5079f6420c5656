"""A wrong URL says how to mend it, and the documented logins reach what they should and no more."""

import re

import pytest
import redis

from tests.support.servers import RedisServer, free_port, need_server
from tests.support.topologies import SLOTS, wait_for
from tests.topologies.deployments import ROOT
from wakeline import Client, SetupError, Unavailable
from wakeline.cli import main


@pytest.fixture
def places(deployments):
    group = deployments.sentinel
    ports = {
        "server": deployments.server("redis-8").port,
        "node": deployments.cluster.servers[0].port,
        "sentinel": group.sentinels[0].port,
        "replica": group.replicas[0].port,
        "tls": deployments.tls_port,
        "nobody": free_port(),
    }
    addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    return addresses | {"certificate": deployments.certificate}


@pytest.mark.parametrize(
    ("wrong", "error", "words"),
    [
        ("redis://:data@{node}", SetupError, "redis+cluster://"),
        ("redis://:data@{node}/1", SetupError, "redis+cluster://"),
        ("redis://:watch@{sentinel}", SetupError, "redis+sentinel://"),
        ("redis://:watch@{sentinel}/1", SetupError, "redis+sentinel://"),
        ("redis://:data@{replica}", Unavailable, "its master's URL"),
        ("redis://{tls}", Unavailable, "rediss://"),
        ("rediss://{tls}", Unavailable, "ssl_ca_certs"),
        ("rediss://{tls}?ssl_ca_certs=/no/such/file", SetupError, "ssl_ca_certs"),
        ("rediss://{tls}?ssl_ca_certs={certificate}", Unavailable, "ssl_certfile"),
        ("redis://:hunter2@{server}", SetupError, "password"),
        ("redis://{server}/99", SetupError, "database"),
        ("redis://{server},{node}", SetupError, "redis+cluster://"),
        ("redis+cluster://{server}", SetupError, "not a Cluster"),
        ("redis+cluster://:watch@{sentinel}", SetupError, "redis+sentinel://"),
        ("redis+cluster://{nobody},{node}", SetupError, "password"),
        ("redis+cluster://:hunter2@{node}", SetupError, "password"),
        ("redis+cluster://:data@{node}/1", SetupError, "only database 0"),
        ("redis+cluster://{nobody}", Unavailable, "not available"),
        ("redis+sentinel://{sentinel}", SetupError, "must name its master"),
        ("redis+sentinel://{sentinel}/other?sentinel_password=watch", SetupError, "no master named 'other'"),
        ("redis+sentinel://:data@{sentinel}/main", SetupError, "sentinel_password"),
        ("redis+sentinel://:data@{sentinel}/main?sentinel_password=hunter2", SetupError, "sentinel_password"),
        ("redis+sentinel://:hunter2@{sentinel}/main?sentinel_password=watch", SetupError, "right ones"),
        ("redis+sentinel://{server}/main", SetupError, "not a Sentinel"),
        ("redis+sentinel://{nobody}/main", Unavailable, "not available"),
    ],
)
async def test_a_wrong_url_is_explained(places, namespace, wrong, error, words):
    with pytest.raises(error, match=re.escape(words)) as raised:
        async with Client(wrong.format(**places), namespace=namespace):
            pass
    assert not re.search("hunter2|watch|:data", str(raised.value))


@pytest.mark.parametrize("command", ["sessions", "verify", "doctor", "dead"])
def test_commands_that_only_look_explain_a_plain_url_to_a_cluster(places, capsys, command):
    assert main([command, "--url", "redis://:data@{node}".format(**places)]) == 1
    assert "redis+cluster://" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    "partial",
    [
        "redis+cluster://:data@{nobody},{node}",
        "redis+sentinel://:data@{nobody},{sentinel}/main/2?sentinel_password=watch",
    ],
)
async def test_one_address_that_answers_is_enough(places, namespace, partial):
    await round_trip(partial.format(**places), namespace)


async def test_a_cluster_over_tls(deployments, namespace):
    settings = ("--cluster-enabled", "yes", "--cluster-port", free_port(), "--tls-cluster", "yes")
    tls = deployments.tls_arguments(port := free_port())
    with RedisServer(*settings, *tls, binary=need_server("redis-8")) as node:
        node.call("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
        wait_for(lambda: "cluster_state:ok" in node.call("CLUSTER", "INFO"), "the Cluster is up")
        await round_trip(f"rediss+cluster://127.0.0.1:{port}?{deployments.tls_options}", namespace)


async def test_a_sentinel_over_tls_with_the_documented_user(deployments, namespace):
    [rule] = re.findall(r"`(\+sentinel.*?)`", (ROOT / "docs/operations/servers.md").read_text())
    config = f"sentinel monitor main 127.0.0.1 {deployments.tls_port} 1\nuser looker on >secret {rule}\n"
    tls = (*deployments.tls_arguments(port := free_port()), "--tls-replication", "yes")
    options = f"{deployments.tls_options}&sentinel_username=looker&sentinel_password=secret"
    with RedisServer("--sentinel", *tls, binary=need_server("redis-8"), config=config):
        await round_trip(f"rediss+sentinel://127.0.0.1:{port}/main?{options}", namespace)


@pytest.mark.parametrize("kind", ["acl"])
async def test_the_documented_user_is_kept_to_its_namespace(url, raw, namespace):
    with pytest.raises(SetupError, match="does not allow this user"):
        await round_trip(url, f"{namespace}.eu")
    for command in ("SCAN 0", "FLUSHDB", "CONFIG GET *", "SCRIPT FLUSH", f"PUBLISH {namespace}.eu:due:a 0"):
        with pytest.raises(redis.exceptions.NoPermissionError):
            await raw.execute_command(*command.split())


async def round_trip(url, namespace):
    async with Client(url, namespace=namespace) as client:
        await client.send("a", "hi", session="s")
        assert [(each.session, each.queued) for each in await client.sessions()] == [("s", 1)]
