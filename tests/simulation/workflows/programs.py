"""Programs that a seed generates, and the one function that runs them on any `flow`.

Each step has a number of its own, which is in its word or in its milliseconds. So the log's steps can be told
apart without the names that the product gives them. A word also has a checksum of the values before it.
"""

import asyncio
import zlib
from itertools import count
from random import Random
from typing import NamedTuple

_TOOLS = ["look"] * 3 + ["book", "refund", "transfer"] * 2 + ["wire", "reject"]
_AGENTS = ("scout", "plain", "typed", "passing")
_STEPS = ["call"] * 9 + ["agent", "child", "sleep", "wait_for"] * 2 + ["approval"]
_BLOCKS = ("sequence", "loop", "branch", "map", "gather", "group", "race", "catch", "saga", "finally")
_MOST_NODES = 16
MAX_DEPTH = 2
"""The workers' `max_delegation_depth`, at which a step that runs an agent fails."""


class Node(NamedTuple):
    """`option` says which tool or agent, or which form of the block."""

    kind: str
    number: int
    option: int
    parts: list

    def __repr__(self):
        return f"{self.kind}{self.number}/{self.option}{self.parts or ''}"


def generate(seed, text):
    """The text of a child's prompt has a `>` for each of its ancestors."""
    random, numbers, depth = Random(f"{seed} {text}"), count(1), text.count(">")
    steps = [each for each in _STEPS if each != "child" or depth < MAX_DEPTH]

    def node(levels, kinds=_BLOCKS):
        number, option = next(numbers), random.randrange(60)
        if not levels or number > _MOST_NODES or (number > 1 and random.random() < 0.3):
            return Node(random.choice(steps), number, option, [])
        kind = random.choice(kinds)
        size = random.randint(2, 4 if kind == "map" else 3)
        return Node(kind, number, option, [node(levels - 1) for _ in range(size)])

    return node(2 if depth else 3, (*_BLOCKS, "sequence", "saga", "finally"))


async def run_program(flow, parts, seed, text):
    """`parts` has the tools and agents by name."""
    return [await _Program(flow, parts, text).run(generate(seed, text), None), str(flow.now())]


def first_cause(error):
    return first_cause(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _shown(value):
    if not isinstance(value, BaseException):
        return value
    cause = first_cause(value)
    return "timeout" if isinstance(cause, TimeoutError) else getattr(cause, "outcome", type(cause).__name__)


def _checksum(value):
    return zlib.crc32(repr(value).encode()) % 1000


class _Program:
    def __init__(self, flow, parts, text):
        self._flow, self._parts, self._text = flow, parts, text

    def run(self, node, before):
        """A step is returned as `flow` makes it, so that `gather` and tasks get it with nothing around it."""
        return getattr(self, f"_{node.kind}")(node, before)

    def _word(self, node, before):
        return f"{self._text}.{node.number}={_checksum([before, str(self._flow.now()) * (node.option % 2)])}"

    def _call(self, node, before):
        return self._flow.call(self._parts[_TOOLS[node.option % len(_TOOLS)]], word=self._word(node, before))

    def _agent(self, node, before):
        return self._flow.run(self._parts[_AGENTS[node.option % len(_AGENTS)]], self._word(node, before))

    def _child(self, node, _):
        return self._flow.run(self._parts["program"], f"{self._text}>{node.number}")

    def _sleep(self, node, _):
        return self._flow.sleep((0, 0.25, 1)[node.option % 3] + node.number / 1000)

    def _wait_for(self, node, _):
        timeout = (0.25, 0.5, 1)[node.option % 3] + node.number / 1000
        return self._flow.wait_for(("paid", "replied")[node.option % 2], timeout=timeout)

    def _approval(self, node, before):
        return self._flow.approval(self._word(node, before))

    async def _sequence(self, node, before):
        for part in node.parts:
            before = [before, await self.run(part, before)]
        return before

    async def _loop(self, node, before):
        """It goes round until a value passes a check."""
        for part in node.parts:
            before = [before, await self.run(part, before)]
            if _checksum(before) % 3 == 0:
                return before
        if node.option % 4 == 0:
            raise LookupError
        return before

    async def _branch(self, node, before):
        first, *others = node.parts
        value = await self.run(first, before)
        return [value, await self.run(others[_checksum(value) % len(others)], value)]

    async def _map(self, node, before):
        settings = {"limit": 1 + node.option % 3, "return_exceptions": node.option % 2 == 0}
        values = await self._flow.map(lambda part: self.run(part, before), node.parts, **settings)
        return [_shown(each) for each in values]

    async def _gather(self, node, before):
        started = [self.run(part, before) for part in node.parts]
        return [_shown(each) for each in await asyncio.gather(*started, return_exceptions=node.option % 2)]

    async def _group(self, node, before):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.run(part, before)) for part in node.parts]
        return [task.result() for task in tasks]

    async def _race(self, node, before):
        tasks = [asyncio.create_task(self.run(part, before)) for part in node.parts]
        ended = asyncio.gather(*tasks, return_exceptions=True)
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            winner = next(task for task in tasks if task.done())
        finally:
            for task in tasks:
                task.cancel()
        if node.option % 2:
            await ended
        return [tasks.index(winner), winner.result()]

    async def _catch(self, node, before):
        caught = (Exception, asyncio.CancelledError) if node.option % 3 == 0 else Exception
        try:
            return await self.run(node.parts[0], before)
        except caught as error:
            return await self._sequence(node._replace(parts=node.parts[1:]), _shown(error))

    async def _saga(self, node, before):
        try:
            return await self._sequence(node._replace(parts=node.parts[:-1]), before)
        except (Exception, asyncio.CancelledError) as error:
            await self.run(node.parts[-1], _shown(error))
            raise

    async def _finally(self, node, before):
        try:
            return await self._sequence(node._replace(parts=node.parts[:-1]), before)
        finally:
            await self.run(node.parts[-1], before)
