"""URLs, namespaces, formats, and servers that will not do."""

import subprocess

import pytest
import redis
from redis.crc import key_slot

from tests.support.models import echo
from tests.support.servers import RedisServer, free_port
from tests.support.waiting import outcome, until
from wakeline import Agent, Client, NotFound, SetupError, StorageError, Unavailable, Worker, local
from wakeline.kernel.run import needs
from wakeline.store.keys import Keys


async def answers(url):
    async with local([Agent("a", model=echo())], url) as client:
        return (await outcome(client, "a", "hello")).text == "hello"


async def test_memory():
    assert await answers("memory://")


async def test_a_unix_socket():
    with RedisServer("--unixsocket", "redis.sock") as server:
        assert await answers(f"unix://{server.folder}/redis.sock?db=2")


async def test_tls(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True)
    files = ("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
    with RedisServer("--tls-port", port, *files):
        assert await answers(f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}")
        with pytest.raises(Unavailable, match="certificate"):
            await answers(f"rediss://127.0.0.1:{port}")


async def test_a_wrong_password_is_named_and_not_shown():
    with RedisServer("--requirepass", "right") as server:
        assert await answers(f"redis://:right@127.0.0.1:{server.port}")
        for url in (server.url, f"redis://:hunter2@127.0.0.1:{server.port}"):
            with pytest.raises(SetupError, match="password") as raised:
                await answers(url)
            assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "localhost",
        "http://127.0.0.1",
        "redis://:hun/ter2@127.0.0.1",
        "redis://hun:1/2@127.0.0.1",
        "redis://hun:1#2@127.0.0.1",
        "redis://127.0.0.1?nonsense=1",
    ],
)
async def test_a_bad_url_is_explained(url):
    with pytest.raises(SetupError, match="must start with redis://") as raised:
        await answers(url)
    assert "hun" not in str(raised.value)


async def test_a_server_that_is_away_is_named():
    url = f"redis://127.0.0.1:{free_port()}"
    with pytest.raises(Unavailable, match=f"{url} is not available"):
        await answers(url)


@pytest.mark.parametrize("without_config", [(), ("--rename-command", "CONFIG", "")])
async def test_a_server_that_may_evict_is_refused(without_config):
    with RedisServer("--maxmemory-policy", "allkeys-lru", *without_config) as server:
        with pytest.raises(SetupError, match="maxmemory-policy noeviction"):
            await answers(server.url)
        with redis.from_url(server.url) as raw:
            assert raw.keys() == []


async def test_a_namespace_of_a_newer_format_is_left_alone(real_url, raw, namespace):
    await raw.set(Keys(namespace, 1).format, "3 16")
    with pytest.raises(StorageError, match="Upgrade"):
        await Client(real_url, namespace=namespace).sessions()


async def test_a_session_of_a_newer_format_is_left_to_a_newer_worker(
    serve, client, raw, namespace, caplog, monkeypatch
):
    monkeypatch.setattr(needs, "_REREAD_MS", 1000)
    run = await client.send("a", "x", session="s")
    head = Keys(namespace, 16).of("s").head
    await raw.hset(head, "format", 3)
    await serve(Agent("a", model=echo()))
    await until(lambda: "newer release" in caplog.text)
    assert await raw.hget(head, "seq") is None

    await raw.hset(head, "format", 2)

    assert (await run.result(30)).text == "x"


async def test_the_number_of_partitions_is_the_namespaces(serve, url, namespace):
    await serve(Agent("a", model=echo()), partitions=3)
    async with Client(url, namespace=namespace) as client:
        assert (await outcome(client, "a", "x")).text == "x"
    with pytest.raises(SetupError, match="has 3 partitions, not 4"):
        await serve(Agent("a", model=echo()), partitions=4)


async def test_namespaces_never_meet(serve, client, url, namespace):
    await serve(Agent("a", model=echo()))
    await outcome(client, "a", "x", session="s")
    async with Client(url, namespace=f"{namespace}.other") as other:
        assert await other.sessions() == []
        with pytest.raises(NotFound):
            await other.events("s")


@pytest.mark.parametrize("name", ["", "a:b", "{a}", "é", "x" * 65])
async def test_a_bad_namespace_is_refused(name):
    with pytest.raises(SetupError, match="letters, digits"):
        await Worker([Agent("a", model=echo())], "memory://", namespace=name).__aenter__()


@pytest.mark.parametrize("session", ["{other}", "}{", "a:b", "日本語", ""])
def test_a_sessions_keys_share_their_partitions_slot(session):
    keys = Keys("wakeline", 16).of(session)
    names = [keys.head, keys.log, keys.inbox, keys.signals, keys.live, keys.partition.due(session)]
    assert {key_slot(name) for name in names} == {key_slot(keys.partition.leases)}


def test_partitions_are_spread_evenly_over_the_slots():
    assert [key_slot(each.leases) // 1024 for each in Keys("wakeline", 16).partitions] == list(range(16))
