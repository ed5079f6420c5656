"""Doctor names the row of the durability page that applies."""

import json
import re
from typing import get_args

import pytest

from tests.support.servers import RedisServer, need_server
from tests.support.topologies import wait_for
from tests.topologies.deployments import ROOT
from wakeline import SetupError, SyncClient
from wakeline.admin.doctor.server_checks import Case
from wakeline.cli import main


@pytest.fixture
def doctor(capsys, namespace):
    """Returns each check's worst row, by its name."""

    def run(url, *flags):
        main(["doctor", "--json", "--url", url, "--namespace", namespace, *flags])
        rows = map(json.loads, capsys.readouterr().out.splitlines())
        ranked = sorted(rows, key=lambda row: ["ok", "warning", "broken"].index(row["status"]))
        return {row["check"]: row for row in ranked}

    return run


def verdict(row):
    return row["case"], row["status"]


def test_the_page_has_a_row_for_each_case_and_no_other():
    tables = re.findall(
        r"^\| Case \|.*?\n\n", (ROOT / "docs/operations/durability.md").read_text(), re.M | re.S
    )
    assert re.findall(r"^\| `(.+?)` \|", "".join(tables), re.M) == list(get_args(Case))


@pytest.mark.parametrize(
    ("settings", "check", "case", "status"),
    [
        ("appendonly yes,appendfsync always", "persistence", "fsync-always", "ok"),
        ("appendonly yes", "persistence", "fsync-everysec", "warning"),
        ("appendonly yes,no-appendfsync-on-rewrite yes", "persistence", "no-fsync-on-rewrite", "warning"),
        ("appendonly yes,appendfsync no", "persistence", "fsync-no", "warning"),
        ("", "persistence", "snapshots", "warning"),
        ('save ""', "persistence", "no-persistence", "warning"),
        ('appendonly yes,rename-command CONFIG ""', "persistence", "unknown", "warning"),
        ("maxmemory-policy allkeys-lfu", "eviction", "eviction", "broken"),
        ("", "failover", "no-replica", "ok"),
    ],
)
def test_a_servers_settings_give_its_case(doctor, settings, check, case, status):
    with RedisServer(config=settings.replace(",", "\n")) as server:
        assert verdict(doctor(server.url)[check]) == (case, status)


@pytest.mark.parametrize("release", ["redis-7.0", "redis-8", "valkey"])
def test_the_recommended_settings_are_sound_and_outlive_a_kill(doctor, namespace, release):
    config = (ROOT / "ops/redis/redis.conf").read_text()
    with RedisServer(config=config, binary=need_server(release)) as server:
        with SyncClient(server.url, namespace=namespace) as client:
            client.send("a", "hi", session="s")
            server.kill()
            server.start()
            assert [each.queued for each in client.sessions()] == [1]
        checks = doctor(server.url)
    assert verdict(checks["persistence"]) == ("fsync-always", "ok")
    assert {name for name, row in checks.items() if row["status"] != "ok"} == {"workers"}


@pytest.mark.parametrize(
    ("kind", "durability", "case", "status"),
    [
        ("sentinel", "master", "asynchronous", "warning"),
        ("sentinel", "replicated", "replicated", "ok"),
        ("cluster", "master", "asynchronous", "warning"),
        ("cluster", "replicated", "replicated", "warning"),
        ("redis-8", "replicated", "replicated-plain-url", "broken"),
        ("acl", "replicated", "replicated-plain-url", "broken"),
    ],
)
def test_replicas_and_durability_give_the_failover_case(doctor, url, durability, case, status):
    assert verdict(doctor(url, "--durability", durability)["failover"]) == (case, status)


def test_a_groups_master_behind_a_plain_url(doctor, deployments):
    url = f"redis://:data@127.0.0.1:{deployments.sentinel.master.port}"
    assert verdict(doctor(url, "--durability", "replicated")["failover"]) == ("replicated-plain-url", "ok")


def test_a_url_that_leaves_sentinels_out(doctor, deployments):
    row = doctor(re.sub(r",[^/]*", "", deployments.sentinel.url))["server"]
    assert (row["status"], "1 of 3" in row["message"]) == ("warning", True)


def test_one_node_of_a_cluster_that_differs_is_named(doctor, deployments):
    cluster = deployments.cluster
    odd = cluster.masters[1]
    cluster.call(odd, "CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    try:
        with pytest.raises(SetupError, match="may evict"), SyncClient(cluster.url) as client:
            client.sessions()
        row = doctor(cluster.url)["eviction"]
    finally:
        cluster.call(odd, "CONFIG", "SET", "maxmemory-policy", "noeviction")
    assert (row["status"], row["node"]) == ("broken", f"127.0.0.1:{odd.port}")


def test_a_replica_that_hangs_is_seen_while_its_master_still_lists_it(doctor, deployments):
    group = deployments.sentinel
    master, replica = group.master, group.replicas[0]
    replica.freeze()
    try:
        wait_for(lambda: re.search(r"lag=[3-9]", group.call(master, "INFO", "replication")), "it lags")
        row = doctor(group.url, "--durability", "replicated")["failover"]
    finally:
        replica.thaw()
        group.settle()
    assert verdict(row) == ("replicated", "broken")
