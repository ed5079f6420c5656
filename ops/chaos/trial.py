"""One trial: start the servers and a pool, send under faults, and gather what can be seen afterwards."""

import asyncio
import contextlib
import tempfile
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path

from ops.chaos.archive import Archive, an_archive
from ops.chaos.faults import LEASE_SECONDS, Faults
from ops.chaos.publisher import Publisher
from ops.chaos.record import Outcome, Record
from ops.chaos.senders import Senders
from tests.faults.crew import Crew
from tests.support.archive import files_in, segments_in
from tests.support.servers import RedisServer
from tests.support.topologies import Cluster, Sentinel
from wakeline import Client, NotFound, StorageError
from wakeline.admin.verify import verify
from wakeline.kernel.log.events import RunEnded
from wakeline.projections.results import status_of

TOPOLOGIES = {
    "single": lambda: RedisServer("--appendonly", "yes", "--appendfsync", "always"),
    "sentinel": Sentinel,
    "cluster": Cluster,
}
_REPLICAS = {"sentinel": 2, "cluster": 1}
_APP = Path(__file__).with_name("app.py")
NAMESPACE = "chaos"
_WORKERS = 3
_STALL_SECONDS = 90


@dataclass(frozen=True)
class Plan:
    topology: str = "single"
    durability: str = "master"
    runs: int = 5000
    faults: int = 50
    seed: int = 0


async def run_trial(plan: Plan, show: Callable[[int, int], None]) -> Record:
    """`show` is told, now and then, how many runs have ended and how many faults are over."""
    async with an_archive() as archive:
        record = await _run_with(archive, plan, show)
        record.archivings, record.files = len(segments_in(archive.url)), len(files_in(archive.url))
    return record


async def _run_with(archive: Archive, plan: Plan, show: Callable[[int, int], None]) -> Record:
    record, variables = Record(), {"WAKELINE_ARCHIVE": archive.url}
    with (
        tempfile.TemporaryDirectory(prefix="wakeline-chaos-") as folder,
        TOPOLOGIES[plan.topology]() as servers,
        Crew(Path(folder), servers.url, NAMESPACE, app=_APP, variables=variables) as crew,
    ):
        flags = ["--lease", LEASE_SECONDS, "--concurrency", 8, "--durability", plan.durability]
        await crew.start(_WORKERS, *flags)
        faults = Faults(servers, archive, crew, record, flags, plan.seed)
        ports = [server.port for server in getattr(servers, "servers", [servers])]
        replicas = _REPLICAS.get(plan.topology, 0) if plan.durability == "replicated" else 0
        client = Client(servers.url, namespace=NAMESPACE, patience=_STALL_SECONDS, durability=plan.durability)
        async with client, contextlib.aclosing(Publisher(ports, NAMESPACE, replicas)) as publisher:
            senders = Senders(client, publisher, record, is_mixed=True)
            injecting = faults.inject(plan.faults, plan.runs, senders.allow)
            await see_through(senders, plan.runs, injecting, record, show)
            await read_logs(client, record)
        await gather_evidence(servers.url, crew, record)
    return record


async def gather_evidence(url: str, crew: Crew, record: Record) -> None:
    record.findings = [f"{each.session}: {each.message}" async for each in verify(url, NAMESPACE)]
    record.effects = crew.effects()
    for worker in crew.workers.values():
        said = crew.log_of(worker)
        if "Traceback" in said or (worker.pid not in record.killed and worker.poll() is not None):
            end = said.index("Traceback") + 4000 if "Traceback" in said else len(said)
            record.surprises.append(f"A worker raised or exited. It said:\n{said[:end][-5000:]}")


async def see_through(
    senders: Senders,
    runs: int,
    driver: Coroutine[None, None, None],
    record: Record,
    show: Callable[[int, int], None] = lambda *_: None,
) -> None:
    """`driver` lets the runs through, and makes the faults."""
    async with asyncio.TaskGroup() as group:
        reading = group.create_task(senders.read_results())
        work = [group.create_task(senders.send_all(runs)), group.create_task(driver)]
        progress, moved_at = None, time.monotonic()
        while not all(task.done() for task in work):
            await asyncio.wait(work, timeout=0.5)
            if progress != (progress := (senders.ended, record.faults.total())):
                moved_at = time.monotonic()
                show(*progress)
            elif time.monotonic() - moved_at > _STALL_SECONDS:
                record.surprises.append(f"Nothing moved for {_STALL_SECONDS} s, so the trial was cut short.")
                break
        for task in (reading, *work):
            task.cancel()


async def read_logs(client: Client, record: Record) -> None:
    by_text = {sent.text: sent for sent in record.sent}
    retries = {sent.retry.run for sent in record.sent if sent.retry}
    for session in dict.fromkeys(sent.session for sent in record.sent):
        try:
            events = await client.events(session)
        except (NotFound, StorageError):
            continue  # Its prompts count as lost.
        prompts = [event for event in events if event.type == "user_message" and event.run not in retries]
        asked = {event.run: event.blocks[0].text for event in prompts}
        record.firings.update(f"The prompt {event.blocks[0].text}" for event in prompts)
        for event in events:
            record.events[event.type] += 1
            if event.type == "run_taken_over":
                record.taken_over.add(session)
            elif event.type == "wait_started":
                if (sent := by_text.get(asked.get(event.run))) and sent.wait_seconds:
                    sent.wakes = event.until.timestamp()
            elif event.type == "wait_ended":
                record.firings[f"The wait {event.call} of {session}"] += 1
            elif event.type == "signal_received":
                record.firings[f"The signal {event.name}"] += 1
            elif event.type == "tool_executed":
                if event.outcome == "unknown":
                    record.unknown.append(
                        (asked.get(event.run, ""), event.tool, session in record.taken_over)
                    )
                record.events.update(
                    unknown=int(event.outcome == "unknown"), reconciled=int(event.reconciled)
                )
            elif isinstance(event, RunEnded) and (sent := by_text.get(asked.get(event.run))):
                sent.logged.append(Outcome(event.run, status_of(event), event.text))
