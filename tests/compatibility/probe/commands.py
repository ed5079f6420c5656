"""Every command that has `--json`, brought to each kind of row that it prints."""

import json
from importlib.util import find_spec

import msgspec

from tests.compatibility import portable
from tests.compatibility.portable import outcome, until
from tests.compatibility.probe import app
from tests.compatibility.probe.facts import envelope

FAILED, CANCELLED, WAITING, TIMED_OUT = 1, 3, 4, 124
_VARIANTS = [
    f"--variant={json.dumps(each)}"
    for each in (
        {},
        {"model": "test:function", "instructions": "Hi.", "temperature": 0.5},
        {"instructions": "fail"},
    )
]


class Commands:
    """Each public method is a scene. __main__.py has their order."""

    def __init__(self, facts, url, namespace, client):
        self._facts, self._url, self._namespace, self._client = facts, url, namespace, client

    async def _run(self, name, *arguments, code=0, namespace=None):
        rows = await self._unseen(name, *arguments, code=code, namespace=namespace)
        assert rows, f"`{name}` printed nothing for {arguments}."
        for row in rows:
            if name == "events":
                self._facts.see("json events", envelope(row))
                continue
            # A choice that no worker has acted on is a row of its own shape, with no type.
            shape = row.get("type", "queued" if name.startswith("branch ") and "run" not in row else "")
            self._facts.see(f"json {name}, {shape}" if shape else f"json {name}", row)
        return rows

    async def _unseen(self, name, *arguments, code=0, namespace=None):
        words = (*name.split(), *arguments, "--json")
        return await portable.command(self._url, namespace or self._namespace, *words, code=code)

    async def _parked(self, session, text="refund", agent="desk", **settings):
        [wait] = (await outcome(self._client, agent, text, session=session, **settings)).waiting_for
        return session, wait.call

    async def sending(self):
        await self._run("send", "desk", "Hi", "--session=plain", "--temperature=1", "--max-output-tokens=99")
        await self._run("send", "judge", "Hi")
        await self._run("send", "desk", "fail", "--session=failed", code=FAILED)
        await self._run("send", "desk", "refund", "--session=parked", code=WAITING)
        await self._run("send", "desk", "ask", "--session=asking", code=WAITING)
        await self._run("send", "desk", "clerk", "--session=parent", code=WAITING)
        await self._run("send", "nobody", "Hi", "--session=queued", "--timeout=0", code=TIMED_OUT)
        for session, status, code in (("held", "running", TIMED_OUT), ("cancelled", "cancelled", CANCELLED)):
            await self._client.send("desk", "hold", session=session, key="k")
            await until(lambda session=session: self._logged(session, "reasoning_started"))
            if status == "cancelled":
                await (await self._client.cancel(session)).result(portable.WAIT_SECONDS)
            timeout = ["--timeout=0"] * (status == "running")
            await self._run("send", "desk", "hold", f"--session={session}", "--key=k", *timeout, code=code)

    async def resuming(self):
        await self._run("resume", "failed", code=FAILED)
        for text, code in (("Hi", 0), ("refund", WAITING)):
            await self._client.create(f"resumed {text}", history=[{"role": "user", "content": text}])
            await self._run("resume", f"resumed {text}", "--agent=desk", code=code)

    async def deciding(self):
        for name, text, rest in (("approve", "refund", []), ("deny", "refund", []), ("answer", "ask", ["A"])):
            call = await self._parked(name, text)
            await self._run(name, *call, *rest, "--by=ann", "--wait")
            await self._run(name, *call, *rest, "--by=ann")
        await self._parked("locating", "locate", client_tools=[{"name": "locate", "description": "Where?"}])
        await self._parked("stranded", agent="changing")
        await self._run("approvals")

    async def choosing(self):
        await self._run("send", "desk", "refund", "--session=variants", *_VARIANTS, code=WAITING)
        await self._run("branch discard", "variants", "b2")
        await self._run("branch commit", "variants", "b1", code=WAITING)
        for session in ("chosen", "undecided"):
            await self._run("send", "desk", "Hi", f"--session={session}", *_VARIANTS, code=WAITING)
        await self._run("branch discard", "chosen", "b1")
        await self._run("branch commit", "chosen", "b2")
        await self._client.try_variants("desk", "hold", variants=[{}, {}], session="open")
        await until(lambda: self._logged("open", "reasoning_started", 2))
        for session in ("variants", "chosen", "undecided", "open"):
            await self._run("branches", session)

    async def reading(self):
        await outcome(self._client, "desk", [app.PICTURE, "rich"], session="rich")
        await outcome(self._client, "desk", "cut", session="rich")
        await outcome(self._client, "desk", "Hi", session="rich")
        await self._run("transcript", "rich")
        for session in ("plain", "rich"):
            await self._run("request", session, (await self._logged(session, "reasoning_started"))[-1].seq)
        for session in ("rich", "chosen"):
            events = json.loads(msgspec.json.encode(await self._client.events(session)))
            for flags in ([], ["--follow", f"--limit={len(events)}"]):
                is_same = await self._run("events", session, *flags) == events
                self._facts.note("json events", "each row is an event's JSON" if is_same else "other rows")
        await self._run("sessions")
        await self._run("fork", "plain", "--to=fork")
        await self._client.fork("plain", to="deleted")
        await self._run("delete", "deleted")

    async def refused_entries(self, raw):
        await raw.xadd(f"{self._namespace}:prompts", {"agent": "desk"})
        await until(lambda: raw.xlen(f"{self._namespace}:dead"))
        await self._run("dead")

    async def timing(self):
        if not find_spec("wakeline.admin.schedules"):  # The release has none of these.
            return
        await self._run("send", "desk", "Hi", "--session=later", "--at=1h", "--key=k")
        await self._run("delayed")
        for session in ("variants", "chosen", "parent", "failed"):
            await self._run("timeline", session)
        await self._run("signal", "later", "paid", "{}")
        await self._run("schedules add", "yearly", "desk", "Hi", "--cron=0 0 1 6 *")
        for name in ("fire", "pause", "resume"):
            await self._run(f"schedules {name}", "yearly")
        await self._run("schedules")
        await self._run("resend", "--webhook=crm")
        await self._client.unschedule("yearly")
        await self._client.delete("later")
        await self._going_back()

    async def _going_back(self):
        call = await self._parked("back", tenant="back")
        await self._run("approve", *call, "--wait")
        await self._run("runs", "--session", "back")
        await self._run("replay", "tests.compatibility.probe.app", "--session=back")
        await self._run("retry", "back")
        await self._run("retry", "--tenant=back", "--yes")
        await until(lambda: self._logged("back", "run_succeeded", 3))
        await self._run("rewind", "back", "--at=0")
        await self._client.delete("back")

    async def stranding(self):
        """The worker is of a later deploy."""

        async def is_stranded():
            return any(row["version"] and row["stranded_sessions"] for row in await self._unseen("agents"))

        [waiting] = await self._client.approvals("stranded")
        await self._client.approve("stranded", waiting.call)
        await until(is_stranded)
        await self._run("agents")
        await self._run("doctor", code=FAILED)
        if find_spec("wakeline.admin.rollouts"):  # The release has no such command.
            version = next(row["version"] for row in await self._unseen("agents") if row["agent"] == "desk")
            await self._run("rollout", "desk", version)
            await self._run("doctor", code=FAILED)
            await self._run("rollout", "desk", "--auto")

    async def with_no_worker(self):
        await self._run("branch discard", "undecided", "b1", "--timeout=0", code=TIMED_OUT)
        await self._run("branch commit", "undecided", "b2", "--timeout=0", code=TIMED_OUT)
        await self._run("agents")
        await self._run("rebuild", app.__name__, "--drop=unwanted")
        await self._run("usage")
        await self._run("verify")
        await self._run("doctor", namespace="unused")

    async def moving(self, folder):
        whole, cut = folder / "whole.jsonl", folder / "cut.jsonl"
        await portable.command(self._url, self._namespace, "export", whole, "--prefix=p")
        await self._run("import", whole, code=FAILED, namespace="moved")
        await self._run("import", whole, "--unfinished=cancel", namespace="moved")
        lines = whole.read_text().splitlines(keepends=True)
        cut.write_text("".join(lines[:-2]))
        await self._run("import", cut, "--unfinished=cancel", code=FAILED, namespace="cut")
        cut.write_text("".join(lines[:-1]))
        await self._run("import", cut, "--unfinished=cancel", code=FAILED, namespace="cut")

    async def archiving(self, folder):
        if find_spec("wakeline.admin.archive"):  # The release has no archive.
            await self._run("archive", "--idle=0", f"--archive={folder.as_uri()}/archive", namespace="moved")

    async def after_damage(self):
        await self._run("verify", code=FAILED)
        await self._unseen("rebuild")
        await self._run("sessions")

    async def _logged(self, session, kind, count=1):
        found = [event for event in await self._client.events(session) if event.type == kind]
        return found if len(found) >= count else None
