"""What format 2 adds to a sample is all there, and goes on at any later date."""

import ast
import contextlib
import inspect
import re

import pytest

from tests.compatibility import back_office, stored
from tests.compatibility.back_office import PAGE, PDF
from tests.compatibility.stored import NAMESPACE, command
from tests.compatibility.test_samples import SAMPLES
from tests.support.archive import segments_in
from tests.support.receiver import Receiver
from tests.support.servers import RedisServer
from tests.support.waiting import logged, outcome, until, until_logged
from wakeline import Client, Worker
from wakeline.store.keys import Keys

NEED_NO_SAMPLE = {
    "is brief": "live scratch outbox-2-lock archive-lock archive-fault rebuilding tenant-slots down slowed",
    "is a cache, or expires": "checkpoint finder quota",
    "holds the bare bytes of an import's files, until they reach an archive": "files",
    "is as format 1 has it": "outbox-lock gone-sums deleting moves rebuilt-views reply-names",
}


@pytest.fixture(params=SAMPLES[1:], ids=lambda path: path.name)
def sample(request):
    return request.param


@pytest.fixture
def url():
    with RedisServer() as server:
        yield server.url


def kind_of(key):
    return re.sub(rf"^{NAMESPACE}:(\{{.*?\}}:)?", "", key).split(":")[0]


def test_the_samples_have_every_kind_of_key():
    keys = Keys(NAMESPACE, 1)
    named = [*keys.partitions[0].runs, keys.finder(b"")]
    for owner in (keys, keys.partitions[0], keys.of("s")):
        for name in (name for name in dir(owner) if name[0] != "_"):
            each = getattr(owner, name)
            takes = inspect.signature(each).parameters.values() if callable(each) else ()
            named.append(each("x") if [one.annotation for one in takes] == [str] else each)
    known = {kind_of(each.decode()) for each in named if isinstance(each, bytes) and b":" in each} - {""}
    lines = [line for each in SAMPLES for line in (each / "keys.txt").read_text("utf-8").splitlines()]
    sampled = {kind_of(ast.literal_eval(line)[1]) for line in lines}

    assert {"head", "due", "files", "schedules-due"} <= known
    assert known - sampled - {*" ".join(NEED_NO_SAMPLE.values()).split()} == set(), (
        "Bring the new key about in write_sample.py, or say here why it needs no sample."
    )


@pytest.mark.parametrize("source", ["keys", "archive"])
async def test_an_archived_session_is_whole_and_goes_on(sample, source, url, tmp_path):
    if source == "keys":
        await stored.load_sample(url, sample, tmp_path)
    else:
        await command(url, "import", stored.copy_archive(sample, tmp_path))
    async with Client(url, namespace=NAMESPACE) as client:
        assert (await client.transcript("archived"))[0].blocks[1] == PDF
        [fetched] = await logged(client, "archived", "tool_executed")
        assert await client.file("archived", fetched.kept[0].name) == PAGE.encode()
        assert (await (await client.run("archived", fetched.run)).result(5)).status == "succeeded"
        async with Worker(back_office.agents()[-2:], url, namespace=NAMESPACE, drain=0):
            assert (await outcome(client, "reader", "Again", session="archived")).text == "Again"
        assert len(await client.transcript("archived")) == 8


async def test_schedules_webhooks_rollouts_and_sweeps_go_on(sample, url, tmp_path):
    archive = await stored.load_sample(url, sample, tmp_path)
    # Of the sessions in the archive, the deleted one has one segment, and the other has two.
    segments = segments_in(archive)
    [swept] = [each for each in segments if sum(each.rpartition("/")[0] in other for other in segments) == 1]
    settings = {"deps": lambda: contextlib.nullcontext(lambda _, word: word), "drain": 0}
    async with Receiver() as receiver, Client(url, namespace=NAMESPACE) as client:
        settings |= {"schedules": [back_office.DIGEST], "webhooks": [receiver.webhook("hook")]}
        await command(url, "resend", "--webhook", "hook")
        async with Worker(back_office.agents(), url, namespace=NAMESPACE, **settings):
            assert (await outcome(client, "greeter", "Hi")).text == "Older"
            assert {each.body["text"] for each in await receiver.until_got(2)} == {"Given up", "Due again"}
            await until_logged(client, "digest", "run_succeeded", 2)
            await until(lambda: client.sessions(prefix="reminder"))
            assert (await until_logged(client, "reminder", "run_succeeded"))[0].text == "Reminder"
            await until(lambda: swept not in segments_in(archive))
        assert all(each.missed for each in await client.schedules())
