"""A link's connections, one for each master and purpose. They follow failovers and moved slots."""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from redis.asyncio.connection import AbstractConnection
from redis.crc import key_slot
from redis.exceptions import AuthenticationError, ConnectionError, RedisError, ResponseError

from wakeline.kernel.types.errors import SetupError, WakelineError
from wakeline.store.connection import layout
from wakeline.store.connection.channel import Argument, Channel
from wakeline.store.connection.endpoint import ONLY_SERVER, Address, Endpoint
from wakeline.store.connection.layout import Layout
from wakeline.store.connection.wakeup import Wakeup

BranchStep: TypeAlias = Literal["commands", "confirmed", "notices", "layout"]
"""`WAIT` holds up its connection, so commands that wait for replicas have their own."""

_LOOK_SECONDS = 1
_LEAST_PAUSE_SECONDS = 0.1
_SILENT_SECONDS = 10
# A Sentinel or node that hangs holds up the news of a failover.
_LAYOUT_SILENT_SECONDS = 2
_NO_LONGER_MASTER = "the server is no longer a master"


class Nodes:
    def __init__(self, endpoint: Endpoint) -> None:
        self.layout = None if endpoint.topology else Layout({ONLY_SERVER: 0})
        self._endpoint = endpoint
        self._channels: dict[tuple[Address, BranchStep], Channel] = {}
        self._opened: set[tuple[Address, BranchStep]] = set()
        self._is_closed = False
        self._finding = asyncio.Lock()
        self._doubt = Wakeup()
        self._watcher: asyncio.Task[None] | None = None
        self._turn = 0

    async def find(self) -> Layout:
        """The layout. It is looked up on first use, and watched from then on."""
        async with self._finding:
            if self.layout is None:
                self.layout = await self._look()
                self._watcher = None if self._is_closed else asyncio.create_task(self._watch())
        return self.layout

    def master_of(self, key: bytes | None) -> Address:
        assert self.layout is not None
        if key is None or not self.layout.slots:
            return next(iter(self.layout.masters))
        if master := self.layout.slots[key_slot(key)]:
            return master
        raise ConnectionError("no node of the Cluster serves this key's slot")

    def channel(
        self, address: Address, lane: BranchStep, on_push: Callable[[Any], None] | None = None
    ) -> Channel:
        channel = self._channels.get((address, lane))
        if channel is None or channel.fault:
            if self._is_closed:
                raise WakelineError("This connection to Redis was closed. Open a new client.")
            has_sentinels = self._endpoint.topology == "sentinel"
            connection = self._endpoint.connection(address, to_sentinel=has_sentinels and lane == "layout")
            if has_sentinels and lane != "layout":
                connection.redis_connect_func = functools.partial(self._log_in_to_master, address, lane)
            silent_seconds = _LAYOUT_SILENT_SECONDS if lane == "layout" else _SILENT_SECONDS
            channel = self._channels[address, lane] = Channel(connection, silent_seconds, on_push)
        return channel

    def moved(self, slot: int, address: Address) -> None:
        if self.layout and self.layout.slots:
            self.layout.slots[slot] = address
        self.doubt()

    def doubt(self) -> None:
        """A command has failed, so the layout may have changed."""
        self._doubt.set()

    def drop(self, reason: str, keep: Callable[[Address], bool] = lambda _: False) -> None:
        for (address, lane), channel in list(self._channels.items()):
            if channel.task.done():
                del self._channels[address, lane]
            elif lane != "layout" and not keep(address):
                channel.drop(ConnectionError(reason))

    async def close(self) -> None:
        self._is_closed = True
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        for channel in list(self._channels.values()):
            await channel.close()

    async def _log_in_to_master(
        self, address: Address, lane: BranchStep, connection: AbstractConnection
    ) -> None:
        """An old master may restart before we hear of the failover, and would answer reads from old data.

        So, as Redis's spec for Sentinel clients says, a reconnect asks again, and the role is checked.
        """
        await connection.on_connect()
        is_master = True
        if (address, lane) in self._opened:
            with contextlib.suppress(RedisError, OSError, WakelineError):
                is_master = address in (await self._look()).masters
        self._opened.add((address, lane))
        # Unlike `ROLE`, `HELLO` needs no permission. A server may still have it turned off.
        with contextlib.suppress(ResponseError):
            await connection.send_command("HELLO")
            facts: Any = await connection.read_response()
            is_master &= facts[facts.index(b"role") + 1] == b"master"
        if not is_master:
            raise ConnectionError(_NO_LONGER_MASTER)

    async def _watch(self) -> None:
        """An old master goes on taking writes for a while, so waiting for an error is not enough."""
        while True:
            await asyncio.sleep(_LEAST_PAUSE_SECONDS)
            if await self._doubt.wait(_LOOK_SECONDS - _LEAST_PAUSE_SECONDS):
                # A node that is cut off from the Cluster goes on telling the old layout.
                self._turn += 1
            with contextlib.suppress(RedisError, OSError, SetupError):
                self.layout = await self._look()
                self.drop(_NO_LONGER_MASTER, self.layout.masters.__contains__)

    async def _look(self) -> Layout:
        if self._endpoint.topology == "sentinel":
            epoch = self.layout.epoch if self.layout else 0
            return await layout.from_sentinels(self._endpoint, self._ask, epoch)
        known = list(dict.fromkeys([*self._endpoint.seeds, *(self.layout.members if self.layout else ())]))
        faults = []
        for _ in known:
            node = known[self._turn % len(known)]
            for (address, lane), channel in self._channels.items():
                if lane == "layout" and address != node:
                    channel.drop(ConnectionError("another node is asked"))
            try:
                return await layout.from_cluster(self._ask, node)
            except (RedisError, OSError) as fault:
                faults.append(fault)
                self._turn += 1
        # A refusal says more than a node that is away.
        raise next(
            (each for each in faults if isinstance(each, ResponseError | AuthenticationError)), faults[0]
        )

    async def _ask(self, address: Address, *commands: tuple[Argument, ...]) -> list[Any]:
        return await self.channel(address, "layout").ask_all(*commands)
