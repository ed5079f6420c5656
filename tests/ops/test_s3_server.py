"""The S3 server that other tests rely on."""

import psutil
import pytest
from obstore.exceptions import GenericError, PermissionDeniedError
from obstore.store import from_url

from tests.support.s3 import PORTS, delete_object, objects, overwrite_object, read_object


def test_the_helpers_see_and_change_what_a_client_stored(archive_url):
    from_url(archive_url).put("a/b", b"one")
    assert objects(archive_url) == {"a/b": 3}
    overwrite_object(archive_url, "a/b", b"other")
    assert read_object(archive_url, "a/b") == b"other"
    delete_object(archive_url, "a/b")
    assert objects(archive_url) == {}


def test_the_server_stays_on_loopback(s3_server):
    sockets = psutil.Process(s3_server.process.pid).net_connections()

    assert sum(each.status == psutil.CONN_LISTEN for each in sockets) == len(PORTS)
    assert {end.ip for each in sockets for end in (each.laddr, each.raddr) if end} == {"127.0.0.1"}


def test_the_reader_cannot_write(s3_server, s3_url, monkeypatch):
    overwrite_object(s3_url, "a", b"one")
    for name, value in s3_server.keys("reader").items():
        monkeypatch.setenv(name, value)
    store = from_url(s3_url)

    assert (store.get("a").bytes(), len(store.list().collect())) == (b"one", 1)
    with pytest.raises(PermissionDeniedError):
        store.put("a", b"other")


async def test_the_proxy_cuts_clients_off_but_not_the_helpers(s3_url, s3_proxy):
    store = from_url(s3_url, retry_config={"max_retries": 0})
    await store.put_async("a", b"one")
    s3_proxy.go_down()
    with pytest.raises(GenericError):
        await store.put_async("b", b"two")
    assert objects(s3_url) == {"a": 3}

    s3_proxy.is_down = False
    await store.put_async("b", b"two")
    assert objects(s3_url) == {"a": 3, "b": 3}
