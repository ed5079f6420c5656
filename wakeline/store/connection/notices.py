"""Pub/sub wake-ups, on one connection for a whole process. A woken waiter then reads by cursor."""

import asyncio
import contextlib
import random
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from wakeline.store.connection.channel import Channel
from wakeline.store.connection.nodes import Nodes

Listener: TypeAlias = Callable[[bytes | None], None]
"""Gets each message, and None whenever the subscription starts, since messages may have been missed."""

_RECONNECT_SECONDS = 0.25


class Notices:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._listeners: dict[bytes, list[Listener]] = {}
        self._confirmed: set[bytes] = set()
        self._channel: Channel | None = None
        self._task: asyncio.Task[None] | None = None

    @contextlib.contextmanager
    def listening(self, topic: bytes, listener: Listener) -> Iterator[None]:
        self._task = self._task or asyncio.create_task(self._stay_connected())
        listeners = self._listeners.setdefault(topic, [])
        listeners.append(listener)
        if topic in self._confirmed:
            listener(None)
        elif len(listeners) == 1 and self._channel:
            self._channel.send((b"SUBSCRIBE", topic))
        try:
            yield
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[topic]
                self._confirmed.discard(topic)
                if self._channel:
                    self._channel.send((b"UNSUBSCRIBE", topic))

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _stay_connected(self) -> None:
        while True:
            # A Cluster passes each message to all its nodes, so any master will do.
            master = random.choice(list((await self._nodes.find()).masters))
            channel = self._channel = self._nodes.channel(master, "notices", self._on_push)
            try:
                for topic in self._listeners:
                    channel.send((b"SUBSCRIBE", topic))
                await asyncio.wait([channel.task])
            finally:
                self._channel = None
                self._confirmed.clear()
                await channel.close()
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _on_push(self, push: Any) -> None:
        # A refused subscription costs only speed: every waiter also polls.
        if not isinstance(push, list) or len(push) != 3 or push[1] not in self._listeners:
            return
        kind, topic, payload = push
        if kind == b"subscribe":
            self._confirmed.add(topic)
            payload = None
        elif kind != b"message":
            return
        for listener in self._listeners[topic]:
            listener(payload)
