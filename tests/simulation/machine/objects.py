"""An object store in memory, in the place of obstore's. The real `Bucket` stands on it."""

import asyncio
import contextvars
from functools import partial

from tests.simulation.machine.loop import current

URL = "s3://simulated"
_PAGE = 2


class Objects:
    """What was asked of it may be done after the asker has died or given up.

    `outage` is "refuses" or "hangs". A call that fails by `fail_rate` may have been done all the same.
    """

    def __init__(self, loop, random, watch):
        self.stored = {}
        self.outage = None
        self.fail_rate = self.late_rate = 0
        self._loop, self._random, self._watch = loop, random, watch

    async def get(self, path):
        return await self._call(lambda _: self.stored.get(path))

    async def has(self, path):
        return await self.get(path) is not None

    async def put(self, objects):
        process = current.get()

        def put(path, data, is_told):
            self.stored[path] = data
            self._watch.landed(path, process, is_told)

        await asyncio.gather(*(self._call(partial(put, *each)) for each in objects.items()))

    async def delete(self, path):
        def delete(_):
            if self.stored.pop(path, None) is not None:
                self._watch.look_at_all(f"after {path} is removed")

        await self._call(delete)

    async def pages(self, prefix):
        def page_after(last):
            return sorted(path for path in self.stored if path.startswith(prefix) and path > last)[:_PAGE]

        page = [""]
        while page := await self._call(lambda _: page_after(page[-1])):
            yield page

    async def _call(self, act):
        random, answer = self._random, self._loop.create_future()

        def serve():
            if self.outage == "hangs":
                later(0.25, serve)
                return
            fails = self.outage or random.random() < self.fail_rate
            is_done = not fails or (not self.outage and random.random() < 0.5)
            found = act(not (fails or answer.done())) if is_done else None
            later(self._delay(), lambda: answer.done() or answer.set_result((fails, found)))

        def later(seconds, callback):
            self._loop.call_later(seconds, callback, context=contextvars.Context())

        later(self._delay(), serve)
        fails, found = await answer
        if fails:
            raise OSError("Server returned non-2xx status code: 503 Service Unavailable")
        return found

    def _delay(self):
        is_late = self._random.random() < self.late_rate
        return self._random.uniform(0, 1.5) if is_late else self._random.uniform(0.001, 0.02)
