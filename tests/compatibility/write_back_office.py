"""The part of a sample that `back_office.py` writes."""

from unittest import mock

from tests.compatibility.back_office import PDF, REMINDER
from tests.compatibility.stored import NAMESPACE, command
from tests.support.archive import is_in_redis
from tests.support.waiting import entries, logged, outcome, until, until_logged
from wakeline import Limits
from wakeline.store.archive import location, uploads
from wakeline.workers.background import webhooks
from wakeline.workers.background.archiving import Archiver


async def archives(client):
    """Two segments, a stored block and a kept result."""
    for prompt in (["Read ", PDF], "fetch"):
        await outcome(client, "reader", prompt, session="archived")
        await _archive(client, "archived")
    await outcome(client, "reader", "Forget me", session="swept")
    await _archive(client, "swept")


async def _archive(client, session):
    store = await client._store()
    archiver = Archiver(store, await location.required(store), Limits())

    async def is_archived():
        await archiver.archive([session])
        return not await is_in_redis(store, session)

    await until(is_archived)


async def unswept_delete(client):
    """The caller dies before it has removed the objects."""
    with mock.patch.object(uploads, "sweep"):
        await client.delete("swept")


async def long_calls(client, raw):
    await outcome(client, "reader", "clerk Hello", session="helped")
    await outcome(client, "reader", "nap", session="sleeping")
    await client.send("reader", "grind", session="grinding")
    for kind in ("call-checkpoints", "progress"):
        await until(lambda kind=kind: raw.keys(f"{NAMESPACE}:*:{kind}:grinding"))


async def versions(client, raw, url):
    """The oldest version has a tool that no later worker has, so its run waits until its deadline."""
    oldest, older = [(await logged(client, each, "run_started"))[0].version for each in ("oldest", "older")]
    await outcome(client, "greeter", "Hi", session="newest")
    await command(url, "rollout", "greeter", older)
    await client.send("greeter", "Hi", session="stranded", version=oldest, deadline=3600)
    await until(lambda: raw.keys(f"{NAMESPACE}:*:timers"))


async def schedules(client, url):
    await client.schedule(REMINDER)
    await command(url, "schedules", "fire", "digest")
    await until_logged(client, "digest", "run_succeeded")


async def failed_posts(client, raw):
    """The receiver refuses both. One is given up, and one is due again."""
    dead = await raw.xlen(f"{NAMESPACE}:dead")
    with mock.patch.object(webhooks, "_GIVE_UP_SECONDS", 0):
        await outcome(client, "shop", "Given up", session="posted", reply_to="hook")
        await entries(raw, f"{NAMESPACE}:dead", dead + 1)
    await outcome(client, "shop", "Due again", session="posted", reply_to="hook")

    async def has_failed():
        fields = await raw.hkeys(f"{NAMESPACE}:{{{NAMESPACE}:results:hook}}:webhook-state")
        return any(each.startswith(b"failures:") for each in fields)

    await until(has_failed)
