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
    """What a tool, a hook or an instructions function knows about the run that it serves.

    The worker fills in a parameter that is hinted as `ToolContext`, or is named `ctx` and has no hint. You
    may subclass it to narrow hints, such as that of `deps`. In a test, make one yourself:
    `ToolContext(session="s", run="r", last_checkpoint=2)`.

    Attributes:
        session: The session's id.
        run: The run's id.
        call: The tool call's id. It is empty outside a tool call.
        purpose: The purpose of the branch being served, such as `variant`. It is empty outside a branch.
        agent: The name of the agent that is running.
        tenant: The tenant that the prompt was sent for, or None.
        state_name: The session's current state, or None if the agent has no states.
        context: The sender's JSON. It is logged, and the model does not see it. Changes to it reach no other
            call. If it is large, prefer `ctx[name]` and `ctx.get(name)`, which copy only one value.
        deps: The worker's `deps`, such as a database pool. It is never stored.
        cancelled: Turns true when the result is no longer awaited. An async tool is also cancelled.
        last_checkpoint: What an earlier attempt at this call last passed to `checkpoint`, or None. It does
            not change while the tool runs. A `reconcile` function can read it too.
        is_replay: True while a past run is replayed as a test, when a hook should have no outside effect.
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
        """Send a `progress` item to the run's streams. It never waits, and never raises.

        A call's first 100 values are all sent, in order, before its result. After those, the latest is sent
        ten times a second and at the end. A late viewer gets the first 100 and the latest. A session keeps
        about 2,000 values, until at most a minute after its last reporting call has ended. Values can be lost
        while Redis is down or nearly full. A delegate's progress goes to its own session, and a call in a
        branch shows none.

        Args:
            value: JSON of up to 8 kB, nested up to 64 deep. Any other value is dropped with a warning.
        """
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
        """Store a value that a rerun of this call finds in `last_checkpoint`.

        In a plain tool it returns once the value is stored, and so waits through an outage of Redis. In an
        async tool the write starts at the next `await`. A stopping worker gives the tool its drain time, and
        then stores the latest value; an async tool can pass a last one in `finally`. The write does not wait
        for replicas, so after a failover a rerun may find an earlier value.

        The value is removed when the call has a result or starts to wait. Nothing is stored from a branch, a
        hook or `reconcile`, or by a worker that has lost the session.

        Args:
            value: JSON of up to 256 kB, nested up to 64 deep.

        Raises:
            SetupError: The value is too large, or is not JSON.
        """
        encoded = _json("checkpoint", value, _CHECKPOINT_BYTES)
        if self._writer:
            self._writer.checkpoint(encoded)

    def sleep(self, duration: float | timedelta | datetime) -> ToolWait:
        """Return this from a tool to make its run wait, without holding a worker.

        Args:
            duration: Seconds, a timedelta, or a datetime with its time zone.
        """
        return self._wait(ToolWait("sleep"), duration)

    def wait_for(self, name: str, *, timeout: float | timedelta | datetime | None = None) -> ToolWait:
        """Return this from a tool to make its run wait for a signal, whose data becomes the call's result.

        Args:
            name: The signal's name. A signal that arrived before the wait is taken at once.
            timeout: Seconds, a timedelta, or a datetime with its time zone. The default is the limit
                `approval_seconds`, which is 7 days.
        """
        return self._wait(signal_wait(name), timeout)

    def _wait(self, wait: ToolWait, end: float | timedelta | datetime | None) -> ToolWait:
        self._has_made_wait = True
        return timed_wait("A tool", wait, end)

    def __getitem__(self, name: str) -> Any:
        return self.context[name]

    def get(self, name: str, default: Any = None) -> Any:
        """Return the value called `name` in the sender's `context`, or `default` if there is none."""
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
