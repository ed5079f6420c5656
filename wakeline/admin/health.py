"""The state of what the pool depends on: Redis's memory, the archive and the webhooks' receivers."""

import asyncio
from datetime import datetime

from msgspec import Struct

from wakeline.admin.doctor.archive_checks import backlog_checks
from wakeline.admin.doctor.forecast import forecast
from wakeline.admin.doctor.server_checks import RESERVE_START, Check, memory_check, memory_of
from wakeline.client.connection import Connection
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.times import time_of
from wakeline.store.archive import location
from wakeline.store.connection import server
from wakeline.store.connection.bucket import NO_EXTRA, ArchiveAway, has_extra
from wakeline.store.deleting import finder
from wakeline.store.inspection import sizes, webhook_failures
from wakeline.store.sessions import index
from wakeline.store.store import Store

_ARCHIVE_SECONDS = 4
_SAMPLE = 1024


class Finding(Struct):
    status: str
    message: str
    advice: str | None = None


class Memory(Struct):
    """Of the fullest master. `limit` is the machine's, and there is no `reserve`, without `maxmemory`."""

    used: int
    limit: int
    reserve: int
    findings: list[Finding]


class Archive(Struct):
    """`archived` counts the sessions with history in it. With `is_estimate`, that comes from a sample."""

    url: str | None
    sessions: int
    archived: int
    is_estimate: bool
    findings: list[Finding]


class FailingWebhook(Struct):
    """`retrying` posts have failed `since` then, up to `attempts` times. `reason` is the last dead one's."""

    name: str
    retrying: int = 0
    has_more: bool = False
    attempts: int = 0
    since: datetime | None = None
    dead: int = 0
    reason: str = ""


async def memory(connection: Connection) -> Memory | None:
    """None if the server does not tell."""
    store = await connection.store()
    if store.link.endpoint.in_memory:
        return None
    masters = [each.facts for each in await server.masters(store.link) if "used_memory" in each.facts]
    if not masters:
        return None
    facts = max(masters, key=lambda each: memory_of(each)[0] / (memory_of(each)[1] or 1))
    reserve = round(int(facts.get("maxmemory", 0)) * (1 - RESERVE_START))
    try:
        outlook = await forecast(store)
    except ArchiveAway:
        outlook = [Check("forecast", "warning", "There is no forecast while the archive is away.")]
    return Memory(*memory_of(facts), reserve, _findings([memory_check(facts), *outlook]))


async def archive(connection: Connection) -> Archive | None:
    """None if the namespace has none. Unlike `doctor` it only reads, since it is asked again and again."""
    store = await connection.store()
    if not await store.link.call("EXISTS", store.keys.archive):
        return None
    url, state = await _reached(store)
    total, sample = await index.session_count(store), await sizes.sample(store, _SAMPLE)
    stubs = await asyncio.gather(*(sizes.stub_of(store, keys) for keys in sample))
    archived = round(total * sum(bool(each.last) for each in stubs) / max(len(sample), 1))
    findings = [state, *_findings(await backlog_checks(store))]
    return Archive(url, total, archived, len(sample) < total, findings)


async def _reached(store: Store) -> tuple[str | None, Finding]:
    if not has_extra():
        return None, Finding("broken", NO_EXTRA)
    url, advice = None, "Until it is back, work on archived sessions waits."
    try:
        url = (bucket := await location.required(store)).url
        async with asyncio.timeout(_ARCHIVE_SECONDS):
            await bucket.check()
    except (ArchiveAway, SetupError) as error:
        return url, Finding("broken", str(error), advice)
    except TimeoutError:
        return url, Finding("broken", f"The archive has not answered within {_ARCHIVE_SECONDS} s.", advice)
    if fault := await store.link.call("GET", store.keys.archive_fault):
        return url, Finding(
            "warning", f"The gateway can read it, but a worker lately could not. {fault.decode()}"
        )
    return url, Finding("ok", "The gateway can read it.")


async def failing_webhooks(connection: Connection) -> list[FailingWebhook]:
    store, found = await connection.store(), dict[str, FailingWebhook]()
    for name, failures in (await webhook_failures.by_webhook(store)).items():
        found[name] = FailingWebhook(
            name,
            retrying=len(failures),
            has_more=len(failures) == webhook_failures.MOST_COUNTED,
            attempts=max(each.attempts for each in failures),
            since=time_of(min(each.first_ms for each in failures)),
        )
    async for rows, _ in finder.pages(store, store.keys.dead, ("webhook", "reason"), finder.START, b"+"):
        for _entry, owner, reason in rows:
            if name := owner.decode(errors="replace"):
                row = found.setdefault(name, FailingWebhook(name))
                row.dead, row.reason = row.dead + 1, reason.decode(errors="replace")
    return [found[name] for name in sorted(found)]


def _findings(checks: list[Check]) -> list[Finding]:
    return [Finding(each.status, each.message, each.advice) for each in checks]
