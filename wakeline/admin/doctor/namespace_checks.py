"""Checks a namespace: its format, its workers and its queues."""

from collections.abc import AsyncIterator
from shlex import quote

from wakeline.admin.doctor.archive_checks import archive_checks
from wakeline.admin.doctor.forecast import forecast
from wakeline.admin.doctor.server_checks import Check, rights_check, server_checks
from wakeline.admin.rollouts import describe
from wakeline.admin.versions import STRANDED_ADVICE, Stranded, stranded_on_versions
from wakeline.admin.wording import counted, duration
from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.types.errors import WakelineError
from wakeline.store.connection.link import Link
from wakeline.store.inspection import gauges, reads
from wakeline.store.scheduling import backlog as due_sets
from wakeline.store.scheduling.backlog import Backlog
from wakeline.store.sessions import index
from wakeline.store.shared import agents, streams
from wakeline.store.store import Store, partition_count

_SLOW_SECONDS = 30
_START_ONE = "Start one with `wakeline worker APP`."


async def all_checks(url: str, namespace: str, replicated: bool) -> AsyncIterator[Check]:
    """The server's checks, and then the namespace's."""
    async with reads.connected(url) as link:
        for check in await server_checks(link, replicated):
            yield check
        async for check in _namespace_checks(link, namespace):
            yield check


async def _namespace_checks(link: Link, namespace: str) -> AsyncIterator[Check]:
    try:
        yield await rights_check(link, namespace)
        store = await reads.store_on(link, namespace)
        yield await _format(store)
    except WakelineError as error:
        yield Check("namespace", "broken", str(error))
        return
    for name, checks in (
        ("workers", _agents),
        ("rollout", _rollouts),
        ("prompts", _prompts),
        ("delayed", _delayed),
        ("dead", _dead),
        ("archive", archive_checks),
        ("forecast", forecast),
    ):
        try:
            for check in await checks(store):
                yield check
        except WakelineError as error:
            advice = "Check the lines above, and that nothing else writes to the namespace's keys."
            yield Check(name, "broken", str(error), advice)


async def _format(store: Store) -> Check:
    name = store.keys.namespace
    partitions, sessions = await partition_count(store.link, name), await index.session_count(store)
    if partitions:
        facts = f"format {store.format}, {counted(partitions, 'partition')}, {counted(sessions, 'session')}"
        if store.format < BASE_FORMAT:
            advice = "A worker of this release upgrades it, once no worker of 0.1 is up. Export it first."
            return Check("namespace", "warning", f"{name}: {facts}.", advice)
        return Check("namespace", "ok", f"{name}: {facts}.")
    if sessions:
        advice = "Run `wakeline verify`: other keys may be gone too."
        return Check("namespace", "broken", f"{name} has sessions, but its format key is gone.", advice)
    advice = "The first worker or client creates it. If there has been one, check the name and the URL."
    return Check("namespace", "warning", f"{name} does not exist yet.", advice)


async def _agents(store: Store) -> list[Check]:
    published, by_queue = await agents.names(store), await due_sets.backlog(store)
    stranded = await stranded_on_versions(store, by_queue)
    # More workers of the same code would not help those, so their wait is not judged twice.
    for each in stranded:
        by_queue[each.queue] = each.backlog._replace(oldest_seconds=0)
    backlog = due_sets.by_agent(by_queue)
    checks = [
        judge_agent(name, await agents.worker_count(store, name), backlog.get(name), name in published)
        for name in sorted({*published, *backlog})
    ] or [Check("workers", "warning", "No worker has published an agent.", _START_ONE)]
    return checks + list(map(_judge_stranded, stranded))


async def _rollouts(store: Store) -> list[Check]:
    """A rollout is easily forgotten, and then a deploy seems to do nothing."""
    checks, present = [], (await agents.workers(store)).values()
    for agent, route in sorted((await agents.routes(store)).items()):
        if not (version := route.rollout.version):
            continue
        message, advice = (
            describe(agent, route),
            f"To end the rollout, run `wakeline rollout {quote(agent)} --auto`.",
        )
        if route.rollout.share and not any(each.runs(version) and not each.draining for each in present):
            checks.append(
                Check("rollout", "warning", f"{message} No worker serves {version}.", advice, agent)
            )
        elif route.newest not in (*route.shares, version):
            checks.append(
                Check(
                    "rollout", "warning", f"{message} The newest, {route.newest}, gets none.", advice, agent
                )
            )
        else:
            checks.append(Check("rollout", "ok", message, None, agent))
    return checks


def _judge_stranded(stranded: Stranded) -> Check:
    sessions, seconds = stranded.backlog
    message = (
        f"{stranded.agent}: {counted(sessions, 'session')} stranded for up to {duration(seconds)} "
        f"on version {stranded.version}, which no worker serves."
    )
    return Check(
        "versions", "broken", message, f"`wakeline agents` names them. {STRANDED_ADVICE}", stranded.agent
    )


def judge_agent(name: str, workers: int | None, backlog: Backlog | None, is_published: bool) -> Check:
    waiting = "no backlog"
    if backlog:
        waiting = f"{counted(backlog.sessions, 'session')} waiting"
        waiting += f", for up to {duration(backlog.oldest_seconds)}" if backlog.oldest_seconds else ""
    if workers is None:
        message = f"{name}: {waiting}. The server does not tell who listens."
        return Check("workers", "warning", message, "Allow PUBSUB for this user.", name)
    message = f"{name}: {counted(workers, 'worker') if workers else 'no worker'} listening, {waiting}."
    if not workers:
        advice = (
            _START_ONE if is_published else "No worker ever had this agent. Check its name, or start one."
        )
        return Check("workers", "broken" if backlog else "warning", message, advice, name)
    if backlog and backlog.oldest_seconds >= _SLOW_SECONDS:
        return Check("workers", "warning", message, "Add workers, or raise their --concurrency.", name)
    return Check("workers", "ok", message, None, name)


async def _prompts(store: Store) -> list[Check]:
    unread, age = await streams.unread_prompts(store), await reads.oldest_prompt_seconds(store)
    if not unread:
        return [Check("prompts", "ok", "No entry of the stream is unread.")]
    message = f"{counted(unread, 'entry', 'entries')} of the stream unread, for up to {duration(age)}."
    if all([await agents.worker_count(store, name) == 0 for name in await agents.names(store)]):
        return [Check("prompts", "broken", message, f"Any worker forwards them. {_START_ONE}")]
    if age >= _SLOW_SECONDS:
        return [Check("prompts", "warning", message, "Intake is behind. Read the workers' logs.")]
    return [Check("prompts", "ok", message)]


async def _delayed(store: Store) -> list[Check]:
    count = await gauges.overdue_count(store, _SLOW_SECONDS)
    message = f"{counted(count, 'session')} with a delayed prompt that is over {_SLOW_SECONDS} s late."
    return [Check("delayed", "warning", message, f"Any worker queues them. {_START_ONE}")] if count else []


async def _dead(store: Store) -> list[Check]:
    if count := await streams.dead_count(store):
        message = f"{counted(count, 'entry', 'entries')} in the dead stream."
        advice = "`wakeline dead` shows why. Mend them and send them again."
        return [Check("dead", "warning", message, f"{advice} `wakeline resend` sends a webhook's.")]
    return [Check("dead", "ok", "The dead stream is empty.")]
