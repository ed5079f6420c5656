"""Archives on request, and looks at what is where."""

import random

from tests.support.s3 import objects
from tests.support.waiting import until
from wakeline import Image, Limits
from wakeline.store.archive import location
from wakeline.workers.background.archiving import Archiver


async def archive_now(store, limits=None):
    """One pass over all idle sessions. Returns its counts."""
    await store.sync_clock()
    archiver = Archiver(store, await location.required(store), limits or Limits())
    async for _ in archiver.walk({}, -1000):
        pass
    return archiver.tally


async def archived(store, *sessions):
    """Archive these sessions, each as soon as its worker has let go of it."""

    async def done():
        await archive_now(store)
        return not any([await is_in_redis(store, each) for each in sessions])

    await until(done)


async def is_in_redis(store, session):
    return bool(await store.link.call("EXISTS", store.keys.of(session).log))


def segments_in(url):
    return sorted(path for path in objects(url) if path.endswith(".jsonl.zst"))


def files_in(url):
    return sorted(path for path in objects(url) if "." not in path.rpartition("/")[2])


def picture(seed=0, size=100_000):
    return Image(random.Random(seed).randbytes(size), "image/png")
