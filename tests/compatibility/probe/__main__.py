"""`URL NAMESPACE TOKEN GATEWAY FAULTY_GATEWAY FOLDER`: plays the scenes, and prints the facts as JSON."""

import asyncio
import json
import sys
from pathlib import Path

import redis.asyncio

from tests.compatibility.probe import app
from tests.compatibility.probe.commands import Commands
from tests.compatibility.probe.facts import Facts
from tests.compatibility.probe.gateway import Gateway, connected
from wakeline import Client, Worker


async def damage(raw, namespace):
    """The only place that knows private keys: a log loses a commit, and a queued prompt is lost."""
    [log], [inbox] = await raw.keys(f"{namespace}:*:log:rich"), await raw.keys(f"{namespace}:*:inbox:queued")
    await raw.xdel(log, (await raw.xrange(log))[2][0])
    await raw.delete(inbox)
    await raw.set(f"{namespace}:dead", "no stream")


async def probe(url, namespace, token, address, faulty_address, folder):
    def worker(*, has_tool):
        views = [app.runs, app.Spare("spare"), app.Spare("unwanted")]
        agents = [*app.lasting(), app.changing(has_tool=has_tool)]
        return Worker(agents, url, namespace=namespace, projections=views, drain=0)

    facts = Facts()
    async with Client(url, namespace=namespace) as client, redis.asyncio.from_url(url) as raw:
        commands = Commands(facts, url, namespace, client)
        async with worker(has_tool=True), connected(address, token) as http:
            gateway = Gateway(facts, http, client)
            await gateway.begin()
            await commands.sending()
            await commands.resuming()
            await commands.deciding()
            await commands.choosing()
            await commands.reading()
            await commands.refused_entries(raw)
            await commands.timing()
            await gateway.run_streams()
            await gateway.session_streams()
            await gateway.ag_ui()
            await gateway.bad_requests()
            await gateway.conflicts()
            await gateway.access()
        async with worker(has_tool=False):
            await commands.stranding()
        await commands.with_no_worker()
        await commands.moving(Path(folder))
        await commands.archiving(Path(folder))
        await damage(raw, namespace)
        await commands.after_damage()
        async with connected(address, token) as http, connected(faulty_address) as faulty:
            gateway = Gateway(facts, http, client)
            await gateway.after_damage()
            await gateway.faulty(faulty)
            # The gateway would wait an outage out for 2 s, but not a refusal.
            await raw.execute_command("ACL", "SETUSER", "default", "-@all")
            await gateway.without_redis()
    return facts.by_owner()


if __name__ == "__main__":
    print(json.dumps(asyncio.run(probe(*sys.argv[1:]))))
