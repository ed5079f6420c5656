"""The context that is passed to tools, hooks and instruction functions."""

import gc
import hashlib
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Protocol

import msgspec

from wakeline.kernel.admission.checks import check_name
from wakeline.kernel.log.commands import ToolWait
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.json_values import nests_deeper, storable
from wakeline.kernel.types.messages import JsonObject
from wakeline.kernel.types.times import duration_ms, ms_of
from wakeline.workers.common.logs import log

_SMALL_ITEMS = 1000
_PROGRESS_BYTES = 8 << 10
_CHECKPOINT_BYTES = 256 << 10
_MAX_DEPTH = 64


class _Writer(Protocol):
    def progress(self, value: bytes) -> None: ...

    def checkpoint(self, value: bytes) -> None: ...


class _CallState:
    """Not among the dataclass's fields, which tools and other libraries turn into dicts and schemas."""

    is_replay = False
    _has_made_wait = _has_warned = False
    _writer: _Writer | None = None


@dataclass(slots=True, kw_only=True)
class ToolContext(_CallState):
    """`context` is the sender's JSON, and `ctx["name"]` reads one of its values. `deps` is the worker's.

    `call` is empty outside a tool call. `cancelled` turns true when the result is no longer awaited.
    `purpose` is the current branch's purpose, such as `draft` or `skill`, and is empty outside a branch.
    `state_name` is None for an agent with no states, and `tenant` for a prompt with none.
    `last_checkpoint` is what an earlier attempt at this call last passed to `checkpoint`, or None.
    `is_replay` is true while a past run is replayed, when a hook should have no outside effect.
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
    last_checkpoint: Any = field(default=None, repr=False)

    @property
    def idempotency_key(self) -> str:
        """The same each time this call runs, on any worker, and different for every other call."""
        return hashlib.sha256(f"{self.call or self.run}:{self.session}".encode()).hexdigest()[:32]

    def progress(self, value: Any) -> None:
        """Show a JSON value of up to 8 kB to the run's viewers. It never waits, and never raises."""
        try:
            encoded = _json("progress", value, _PROGRESS_BYTES)
        except SetupError as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning("%s Such values are not shown (%s).", error, self.call)
        else:
            if self._writer:
                self._writer.progress(encoded)

    def checkpoint(self, value: Any) -> None:
        """Store a JSON value of up to 256 kB, which a rerun of this call finds in `last_checkpoint`.

        In a plain tool it returns once that is stored. In an async tool it only starts the write.
        """
        encoded = _json("checkpoint", value, _CHECKPOINT_BYTES)
        if self._writer:
            self._writer.checkpoint(encoded)

    def sleep(self, duration: float | timedelta | datetime) -> ToolWait:
        """Return this from a tool, to park its run for a duration or until a time with its zone."""
        return self._wait(ToolWait("sleep"), duration)

    def wait_for(self, name: str, *, timeout: float | timedelta | datetime | None = None) -> ToolWait:
        """Return this from a tool, to park its run until the signal `name`, whose data is the call's result.

        The default `timeout` is the limit `approval_seconds`, which is 7 days.
        """
        return self._wait(signal_wait(name), timeout)

    def _wait(self, wait: ToolWait, end: float | timedelta | datetime | None) -> ToolWait:
        self._has_made_wait = True
        return timed_wait("A tool", wait, end)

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


def signal_wait(name: str) -> ToolWait:
    return ToolWait("signal", str.__str__(check_name("name", name)))


def timed_wait(who: str, wait: ToolWait, end: float | timedelta | datetime | None) -> ToolWait:
    if isinstance(end, datetime) and end.utcoffset() is not None:
        return wait.replace(at_ms=ms_of(end) + bool(end.microsecond % 1000))
    if (after_ms := duration_ms(end)) is None and (end is not None or wait.kind == "sleep"):
        raise SetupError(
            f"{who} cannot wait for {end!r:.60}. Give seconds or a timedelta of up to ten years, "
            "or a datetime with its zone."
        )
    return wait.replace(after_ms=after_ms)


def _json(method: str, value: Any, max_bytes: int) -> bytes:
    try:
        try:
            encoded = msgspec.json.encode(value)
        except UnicodeEncodeError:
            encoded = msgspec.json.encode(storable(value))
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError) as error:
        raise SetupError(f"`ctx.{method}` takes a JSON value. {error}.") from None
    if len(encoded) > max_bytes or nests_deeper(value, _MAX_DEPTH):
        raise SetupError(
            f"`ctx.{method}` takes up to {max_bytes >> 10} kB of JSON, nested up to {_MAX_DEPTH} deep. "
            "Keep the data elsewhere, and pass its name or a count."
        )
    return encoded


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
