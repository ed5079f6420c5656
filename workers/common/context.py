"""The context that is passed to tools, hooks and instruction functions."""

import gc
import hashlib
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import msgspec

from wakeline.kernel.admission.checks import check_name
from wakeline.kernel.log.commands import ToolWait
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import JsonObject
from wakeline.kernel.types.times import duration_ms, ms_of

_SMALL_ITEMS = 1000


@dataclass(slots=True, kw_only=True)
class ToolContext:
    """`context` is the sender's JSON, and `ctx["name"]` reads one of its values. `deps` is the worker's.

    `call` is empty outside a tool call. `cancelled` turns true when the result is no longer awaited.
    `purpose` is the current branch's purpose, such as `draft` or `skill`, and is empty outside a branch.
    `state_name` is None for an agent with no states, and `tenant` for a prompt with none.
    """

    session: str
    run: str
    call: str = ""
    purpose: str = ""
    agent: str = ""
    tenant: str | None = None
    state_name: str | None = None
    context: JsonObject = field(default_factory=dict)
    deps: Any = field(default=None, repr=False)
    cancelled: bool = False
    _has_made_wait: bool = field(default=False, init=False, repr=False, compare=False)

    @property
    def idempotency_key(self) -> str:
        """The same each time this call runs, on any worker, and different for every other call."""
        return hashlib.sha256(f"{self.call or self.run}:{self.session}".encode()).hexdigest()[:32]

    def sleep(self, duration: float | timedelta | datetime) -> ToolWait:
        """Return this from a tool, to park its run for a duration or until a time with its zone."""
        return self._wait(ToolWait("sleep"), duration)

    def wait_for(self, name: str, *, timeout: float | timedelta | datetime | None = None) -> ToolWait:
        """Return this from a tool, to park its run until the signal `name`, whose data is the call's result.

        The default `timeout` is the limit `approval_seconds`, which is 7 days.
        """
        return self._wait(ToolWait("signal", str.__str__(check_name("name", name))), timeout)

    def _wait(self, wait: ToolWait, end: float | timedelta | datetime | None) -> ToolWait:
        self._has_made_wait = True
        if isinstance(end, datetime) and end.utcoffset() is not None:
            return wait.replace(at_ms=ms_of(end) + bool(end.microsecond % 1000))
        if (after_ms := duration_ms(end)) is None and (end is not None or wait.kind == "sleep"):
            raise SetupError(
                f"A tool cannot wait for {end!r:.60}. Give seconds or a timedelta of up to ten years, "
                "or a datetime with its zone."
            )
        return wait.replace(after_ms=after_ms)

    def __getitem__(self, name: str) -> Any:
        return self.context[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.context.get(name, default)


class LargeToolContext(ToolContext):
    """Many calls may share a large `context`, so it is copied on first use. `ctx[name]` copies one value."""

    __slots__ = ("_copies", "_source")

    _source: JsonObject
    _copies: JsonObject

    @classmethod
    def sharing(cls, *, context: JsonObject, **fields: Any) -> ToolContext:
        ctx = cls(**fields)
        ctx._source, ctx._copies = context, {}
        del ctx.context
        return ctx

    def __getattr__(self, name: str) -> Any:
        if name != "context":
            raise AttributeError(f"'ToolContext' object has no attribute {name!r}")
        self.context = _copy(self._source | dict.fromkeys(self._copies)) | self._copies
        return self.context

    def __getitem__(self, name: str) -> Any:
        try:
            return object.__getattribute__(self, "context")[name]
        except AttributeError:
            if name in self._copies:
                return self._copies[name]
        return self._copies.setdefault(name, _copy(self._source[name]))

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


def _copy(value: Any) -> Any:
    """Plain dicts and lists that share the source's strings. Collecting meanwhile would be slow."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return msgspec.to_builtins(value)
    finally:
        if was_collecting:
            gc.enable()


def is_large(value: Any) -> bool:
    unseen, items = [value], 0
    while unseen:
        if isinstance(each := unseen.pop(), dict | list):
            if (items := items + len(each)) > _SMALL_ITEMS:
                return True
            unseen += each.values() if isinstance(each, dict) else each
    return False
