"""A model whose tokens and failures a test lays out."""

import asyncio
import contextlib

from wakeline import Text
from wakeline.kernel.types.messages import Reply, Thinking
from wakeline.workers.models.base import Connection, Model


class Streaming(Model):
    """Each attempt is a list of blocks to stream, events to wait for, and failures to raise."""

    name = "test:streaming"

    def __init__(self, *attempts):
        self._attempts = iter(attempts)

    @contextlib.asynccontextmanager
    async def _connect(self):
        yield Connection(self._complete, self.name)

    async def _complete(self, request, emit, options):
        blocks = []
        for step in next(self._attempts):
            if isinstance(step, Exception):
                raise step
            if isinstance(step, asyncio.Event):
                await step.wait()
                continue
            blocks.append(step)
            if isinstance(step, Text | Thinking):
                emit("text" if isinstance(step, Text) else "thinking", step.text)
        return Reply(tuple(blocks))
