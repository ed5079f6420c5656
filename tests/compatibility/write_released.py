"""What the released code stores for test_released.py, in two steps: `STEP URL NAMESPACE [EXPORT]`."""

import asyncio
import json
import sys

import redis.asyncio

from tests.compatibility.portable import WAIT_SECONDS, command, outcome, readings, until
from wakeline import Client


async def with_a_worker(url, namespace):
    async with Client(url, namespace=namespace) as client, redis.asyncio.from_url(url) as raw:
        await outcome(client, "shop", "pay", session="finished", key="k", context={"brief": True, "é": [1.0]})
        await client.fork("finished", to="fork")
        await outcome(client, "shop", "pay", key="with no session")
        await outcome(client, "shop", "clerk Hello", session="delegated")
        for day in ("Monday", "Tuesday"):
            await outcome(client, "diary", f"{day} was long. " * 25, session="compacted")
        for session in ("parked", "decided"):
            await outcome(client, "shop", "refund", session=session)
        await outcome(client, "shop", "clerk refund", session="parent")
        run = await client.try_variants("shop", "pay", variants=[{}, {"temperature": 1}], session="variants")
        await run.result(WAIT_SECONDS)
        await raw.xadd(f"{namespace}:prompts", {"agent": "shop", "session": "bad"})
        await until(lambda: raw.xlen(f"{namespace}:dead"))


async def with_no_worker(url, namespace, export):
    """It prints what is read at the end."""
    async with Client(url, namespace=namespace) as client, redis.asyncio.from_url(url) as raw:
        [waiting] = await client.approvals("decided")
        await client.approve("decided", waiting.call)
        await client.send("shop", "pay", session="queued", key="k", tenant="acme", priority=3)
        await client.send("shop", "Next", session="parked")
        await command(url, namespace, "export", export)
        await raw.xadd(f"{namespace}:prompts", {"agent": "shop", "text": "pay", "session": "unread"})
    print(json.dumps(await readings(url, namespace)))


if __name__ == "__main__":
    steps = {step.__name__: step for step in (with_a_worker, with_no_worker)}
    asyncio.run(steps[sys.argv[1]](*sys.argv[2:]))
