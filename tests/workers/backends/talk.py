"""Drives a connected backend as a worker would."""

import asyncio

import pytest

from tests.support.waiting import until
from wakeline import Message, ModelRequest, Text, ToolResult, ToolUse
from wakeline.workers.backends.base import RemoteTurn
from wakeline.workers.models.base import ModelFailure


class Talk:
    def __init__(self, remote):
        self.remote = remote
        self.messages, self.shown = [], []
        self.task = self.context = ""

    def prompt(self, *blocks):
        self.messages.append(Message("user", tuple(Text(b) if isinstance(b, str) else b for b in blocks)))
        return self

    def answer(self, text):
        self.messages.append(Message("tool", (ToolResult("", (Text(text),)),)))
        return self

    def turn(self, is_repeat=False):
        request = ModelRequest(tuple(self.messages))
        return RemoteTurn(request, f"m{len(self.messages)}", is_repeat, self.task, self.context, "own")

    async def reply(self, is_repeat=False):
        self.shown = []
        reply = await self.remote.call(self.turn(is_repeat), self._emit, self._remember)
        assert reply.text.startswith("".join(self.shown))
        self.messages.append(Message("assistant", reply.blocks, reply.provider))
        if not any(isinstance(block, ToolUse) for block in reply.blocks):
            self.task = ""
        return reply

    async def failure(self, is_repeat=False):
        with pytest.raises(ModelFailure) as raised:
            await self.reply(is_repeat)
        return raised.value

    async def crash_when(self, condition, *, forget=False):
        """With `forget`, the attempt crashes before its task and context ids reach the log."""
        before = self.task, self.context
        attempt = asyncio.create_task(self.reply())
        await until(condition)
        attempt.cancel()
        with pytest.raises(asyncio.CancelledError):
            await attempt
        if forget:
            self.task, self.context = before

    def _emit(self, kind, piece):
        self.shown.append(piece)

    def _remember(self, task, context):
        self.task, self.context = task, context
