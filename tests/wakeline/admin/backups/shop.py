"""An app whose tools write to a ledger, and a namespace with sessions in every state that it can leave."""

import asyncio
import contextlib
import re
from datetime import UTC, datetime, timedelta

import redis.asyncio

from tests.support.waiting import outcome, until, until_logged
from wakeline import Agent, Client, Delegate, ToolContext, Worker, tool
from wakeline.store.keys import Keys
from wakeline.testing import FunctionModel, call

# Orders of keys and ways to write numbers that a JSON tool would not keep.
AWKWARD = {"z": 1.0, "a": [-0.0, 1e16, 1e-7, 0.1, 12], "é": {"y": "\u2028 ☃ 😀 </a>\x7f\x00", "b": None}}
HOUR = 3600


class Shop:
    """A prompt is the name of the tool to call. `hold` keeps the model from answering until `release`."""

    context, nap_seconds = AWKWARD, HOUR

    def __init__(self, url, instructions="Be brief."):
        self.url, self.ledger, self.release = url, [], asyncio.Event()

        @tool
        async def pay(ctx: ToolContext, note: dict):
            self.ledger.append(ctx.session)
            return "paid"

        @tool(approval=True)
        async def refund(ctx: ToolContext, note: dict):
            self.ledger.append(ctx.session)
            return "refunded"

        @tool
        async def charge(ctx: ToolContext, note: dict):
            self.ledger.append(ctx.session)
            return ctx.wait_for("paid", timeout=HOUR)

        @tool(effect="read")
        async def nap(ctx: ToolContext, note: dict):
            self.ledger.append(ctx.session)
            return ctx.sleep(self.nap_seconds)

        model, tools = FunctionModel(self._reply), [pay, refund, charge, nap]
        clerk = Agent("clerk", model=model, tools=tools)
        helpers = [clerk, Agent("temp", model=model, tools=tools, delegates=[clerk])]
        delegates = [helpers[0], Delegate(helpers[1], persistence="ephemeral")]
        self.agents = [
            Agent("shop", model=model, tools=tools, delegates=delegates, instructions=instructions),
            *helpers,
        ]

    async def _reply(self, request):
        last = request.messages[-1]
        first, _, rest = last.text.partition(" ")
        if first == "hold":
            await self.release.wait()
            first = rest
        if last.role == "user" and first in ("clerk", "temp"):
            return call(first, task=rest)
        is_call = last.role == "user" and first in ("pay", "refund", "charge", "nap")
        return call(first, note=AWKWARD) if is_call else last.text

    @contextlib.asynccontextmanager
    async def serving(self, namespace, **settings):
        async with (
            Worker(self.agents, self.url, namespace=namespace, drain=0, **settings),
            self.client(namespace) as client,
        ):
            yield client

    def client(self, namespace):
        return Client(self.url, namespace=namespace)

    async def erase(self, namespace, session):
        """As if it had been deleted long ago."""
        async with redis.asyncio.from_url(self.url) as raw:
            await raw.delete(*await raw.keys(f"{namespace}:*:{session}"))

    async def is_forgotten(self, namespace, child):
        async with redis.asyncio.from_url(self.url) as raw:
            return await raw.hexists(Keys(namespace, 16).of(child).head, "deleted")

    async def fill(self, namespace, raw, with_timers=False):
        """No worker is up afterwards."""
        async with self.serving(namespace) as client:
            if with_timers:
                await self._start_waits(client)
            await outcome(client, "shop", "pay", session="done", key="k", context=AWKWARD)
            await outcome(client, "shop", "clerk pay", session="done")
            await client.fork("done", to="fork")
            await client.create("empty")
            for session in ("parked", "decided", "cancelled", "interrupted"):
                await outcome(client, "shop", "refund", session=session)
            for helper in ("clerk", "temp"):
                await outcome(client, "shop", f"{helper} refund", session=f"via {helper}")
            await (await client.try_variants("shop", "hi", variants=[{}, {}], session="variants")).result(30)
            fields = {"agent": "shop", "text": "hold pay", "session": "running", "reply_to": "till"}
            await raw.xadd(f"{namespace}:prompts", fields)
            await until(lambda: client.sessions(prefix="running"))
            await until_logged(client, "running", "reasoning_started")
        async with self.client(namespace) as client:
            [waiting] = await client.approvals("decided")
            await client.approve("decided", waiting.call)
            await client.cancel("cancelled")
            await client.send("shop", "hello", session="interrupted", on_busy="interrupt")
            await client.send(
                "shop", "pay", session="queued", key="k", context=AWKWARD, tenant="acme", priority=3
            )
            await client.send("shop", "pay", session="parked")
            await client.create("supplied", history=SUPPLIED, open_calls="run")
            if with_timers:
                await self._send_for_later(client)
        self.ledger.clear()
        self.release.set()

    async def fill_with_timers(self, namespace):
        """Delayed prompts, waits and signals. Returns the delayed runs by text. No worker is up after."""
        async with self.serving(namespace) as client:
            await self._start_waits(client)
        self.ledger.clear()
        async with self.client(namespace) as client:
            return await self._send_for_later(client)

    async def _start_waits(self, client):
        for session, text in (("asleep", "nap"), ("waits", "charge"), ("below", "clerk charge")):
            await outcome(client, "shop", text, session=session, reply_to="crm")
        await outcome(client, "shop", "charge", session="signalled")
        await outcome(client, "shop", "hello", session="early")
        await client.signal("early", "paid", AWKWARD, key="first")
        await until_logged(client, "early", "signal_received")

    async def _send_for_later(self, client):
        await client.signal("early", "paid", "second", key="second")
        await client.signal("signalled", "paid", "just now")
        runs, at = {}, datetime.now(UTC) + timedelta(hours=1)
        for text in ("dropped", "c", "b", "a"):
            settings = {"at": at, "key": text, "reply_to": "later", "tenant": "beta", "priority": 2}
            runs[text] = await client.send("shop", text, session="delayed", **settings)
        await client.cancel("delayed", run=runs["dropped"])
        runs["pay"] = await client.send("shop", "pay", session="due", at=0.001, reply_to="later")
        return {text: run.id for text, run in runs.items()}


SUPPLIED = [
    {"role": "user", "content": "pay"},
    {
        "role": "assistant",
        "tool_calls": [
            {"id": "c", "type": "function", "function": {"name": "pay", "arguments": '{"note":{}}'}}
        ],
    },
]
SESSIONS, UNFINISHED = 16, 12


async def at_rest(client):
    """The status of each session but the children, once every run has ended."""

    async def statuses():
        rows = await client.sessions()
        found = {row.session: row.status for row in rows if not row.session.startswith("c_")}
        return not {"running", "queued", "waiting"} & {row.status for row in rows} and found

    return await until(statuses)


async def contents(raw, namespace, but_keys=(), but_fields=()):
    """What the partitions hold, by kind and name, whatever their number."""
    found, now_ms = {}, (await raw.time())[0] * 1000 + 1000

    def timeless(text):
        """Less a decision's nonce, and the time in a place in a line."""
        return re.sub(r"^posted .*|(?<=\x00.{7})\d{13}", "*", text)

    def when(score):
        """Times that are past count as one, in each band of a due set."""
        return score if score > now_ms else score // 1e13

    for key in await raw.keys(f"{namespace}:{{[0-9]*"):
        kind, _, name = key.partition("}:")[2].partition(":")
        if kind.replace("-", "_") in but_keys:
            continue
        match await raw.type(key):
            case "hash":
                stored = (await raw.hgetall(key)).items()
                kept = [each for each in stored if re.sub(":.*", ":", each[0]) not in but_fields]
                value = {field: timeless(text) for field, text in kept if text}
            case "stream":
                value = dict(await raw.xrange(key))
            case "zset":
                stored = await raw.zrange(key, 0, -1, withscores=True)
                value = {timeless(member): when(score) for member, score in stored}
            case _:
                value = dict.fromkeys(await raw.smembers(key))
        if value:
            found.setdefault((kind, name), {}).update(value)
    return found
