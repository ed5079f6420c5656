"""The hostile tenant, a process of its own: `python -m ops.chaos.neighbour.hostile URL NAMESPACE [gil]`.

It loops, floods, hogs and fills until its input closes, and then prints what it did as JSON. Whenever it has
stored all that it may, it deletes its sessions and begins again.
"""

import asyncio
import contextlib
import itertools
import json
import sys
from collections import Counter

import redis.asyncio

from wakeline import Client, NotFound, Refused

TENANT = "hostile"
FLOOD, LOOP, HOG, FILL, GIL = "Prompts flooded", "Loops", "Thread hogs", "Large prompts", "Holds of the GIL"
REFUSED, DELETED = "Sends refused", "Sessions deleted"
_FLOOD_BURST = 1000
_POLL_SECONDS = 0.02


class Hostile:
    def __init__(self, client: Client, raw: redis.asyncio.Redis, namespace: str) -> None:
        self._client, self._raw, self._stream = client, raw, f"{namespace}:prompts"
        self._names = (f"{TENANT}-{number}" for number in itertools.count())
        self._is_over = asyncio.Event()
        self.did = Counter[str]()

    async def send_every(self, seconds: float, kind: str, agent: str, text: str = "go") -> None:
        """Its priority takes it past the tenant's own flood."""
        while True:
            try:
                await self._client.send(agent, text, session=next(self._names), tenant=TENANT, priority=1)
                self.did[kind] += 1
                await asyncio.sleep(seconds)
            except Refused:
                self.did[REFUSED] += 1
                self._is_over.set()
                while self._is_over.is_set():
                    await asyncio.sleep(_POLL_SECONDS)

    async def flood(self) -> None:
        """In turn: new sessions of the quiet tenant's agent, one session, and an agent that nobody serves."""
        for agent, session in itertools.cycle([("shop", ""), ("shop", f"{TENANT}-busy"), ("nobody", "")]):
            fields = {"agent": agent, "text": TENANT, "tenant": TENANT, "reply_to": TENANT}
            async with self._raw.pipeline(transaction=False) as pipeline:
                for _ in range(_FLOOD_BURST):
                    pipeline.xadd(self._stream, {**fields, "session": session or next(self._names)})
                await pipeline.execute()
            self.did[FLOOD] += _FLOOD_BURST
            # redis-py sends with `wait_for`, which in Python 3.11 can swallow a cancel.
            if asyncio.current_task().cancelling():
                return
            await asyncio.sleep(1)

    async def make_room(self) -> None:
        while await self._is_over.wait():
            for session in await self._client.sessions(prefix=TENANT, limit=10_000):
                if session.agent not in ("shop", "nobody") or session.session.endswith("busy"):
                    with contextlib.suppress(NotFound):
                        await self._client.delete(session.session)
                        self.did[DELETED] += 1
            self._is_over.clear()


async def main(url: str, namespace: str, *more: str) -> None:
    async with Client(url, namespace=namespace) as client, redis.asyncio.from_url(url) as raw:
        hostile = Hostile(client, raw, namespace)
        work = [hostile.flood(), hostile.make_room()]
        work += [hostile.send_every(5, LOOP, "loop"), hostile.send_every(5, HOG, "hog")]
        work += [hostile.send_every(1, FILL, "fill", "x" * 2_000_000)]
        work += [hostile.send_every(5, GIL, "gil")] if more else []
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
            print("Started", flush=True)
            await asyncio.to_thread(sys.stdin.read)
            for task in tasks:
                task.cancel()
    print(json.dumps(hostile.did))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
